"""Decides which pods run here: admission, and the loop that gives each pod its worker."""
