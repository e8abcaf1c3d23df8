"""Dynamic resource allocation: drivers, and the ResourceClaims that they prepare for pods."""
