"""Turns a Pod into requests to the runtime, through the hooks."""
