"""The Host, Network and Clock seams, and their Linux implementations."""
