"""Being a Node of a Kubernetes cluster."""
