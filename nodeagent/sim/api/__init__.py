"""A simulated Kubernetes API server, with just what a node uses."""
