"""Things by path, indexed as the kernel has them: what is below a folder is found without a search."""

from collections.abc import Iterator, MutableMapping
from typing import TypeVar

V = TypeVar("V")


class PathMap(MutableMapping[str, V]):
    """Paths must be normalised."""

    def __init__(self) -> None:
        self._values: dict[str, V] = {}
        self._within: dict[str, dict[str, None]] = {}

    def within(self, folder: str) -> list[str]:
        """With the folder itself, the oldest first."""
        return list(self._within.get(folder.rstrip("/"), ()))

    def __getitem__(self, path: str) -> V:
        return self._values[path]

    def __setitem__(self, path: str, value: V) -> None:
        if path not in self._values:
            for folder in _with_folders_above(path):
                self._within.setdefault(folder, {})[path] = None
        self._values[path] = value

    def __delitem__(self, path: str) -> None:
        del self._values[path]
        for folder in _with_folders_above(path):
            del self._within[folder][path]
            if not self._within[folder]:
                del self._within[folder]

    def __contains__(self, path: object) -> bool:
        return path in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _with_folders_above(path: str) -> Iterator[str]:
    path = path.rstrip("/")
    yield path
    while path:
        yield (path := path.rpartition("/")[0])
