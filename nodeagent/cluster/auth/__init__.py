"""How the node proves who it is to the real API server."""
