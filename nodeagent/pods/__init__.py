"""Running pods."""
