"""Comparing paths as text."""


def is_within(path: str, directory: str) -> bool:
    """True for the directory itself too. Both must be normalised."""
    return f"{path}/".startswith(f"{directory.rstrip('/')}/")
