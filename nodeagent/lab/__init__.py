"""A throw-away node in private namespaces."""
