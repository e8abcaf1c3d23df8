"""Containers' log files: rotating, reading and removing them."""
