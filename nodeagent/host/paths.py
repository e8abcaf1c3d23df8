"""Comparing paths as text."""

from collections.abc import Iterable


def is_within(path: str, directory: str) -> bool:
    """True for the directory itself too. Both must be normalised."""
    return f"{path}/".startswith(f"{directory.rstrip('/')}/")


def outermost(paths: Iterable[str]) -> list[str]:
    """Those that lie within no other, sorted."""
    kept: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not kept or not is_within(path, kept[-1]):
            kept.append(path)
    return kept
