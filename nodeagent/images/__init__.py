"""Pulling, holding and collecting images."""
