"""Scenarios: what happens to a node over days or weeks, played to the real agent on virtual time."""
