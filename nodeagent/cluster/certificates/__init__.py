"""Certificates that the cluster signs, and their rotation."""
