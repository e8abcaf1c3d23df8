"""Sampling resource use, and the documents made from a sample."""
