"""Device plugins: finding them, what they offer, and who holds which device."""
