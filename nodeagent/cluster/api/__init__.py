"""Calls and watches: the API server seam, what lies above it, and the real one over HTTP."""
