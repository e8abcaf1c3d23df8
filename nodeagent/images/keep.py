"""The list in nodeagent.keepImages: names, patterns and IDs."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from nodeagent.cri.state import Image
from nodeagent.model.image_reference import normalise, repository_of, split_registry

_ID = re.compile(r"(?:sha256:)?([a-f0-9]{12,64})")


class KeepList:
    def __init__(self, entries: Iterable[str]) -> None:
        self._names: dict[str, str] = {}  # each of these maps to the entry as it was written
        self._id_prefixes: dict[str, str] = {}
        self._patterns: dict[str, str] = {}
        self.entries = tuple(entries)
        for entry in self.entries:
            text = entry.strip()
            if digits := _ID.fullmatch(text.lower()):
                self._id_prefixes[f"sha256:{digits[1]}"] = entry
            try:
                self._names[normalise(text)] = entry
            except ValueError:
                self._patterns[text] = self._patterns["/".join(split_registry(text))] = entry

    def matches(self, image: Image) -> list[str]:
        """The entries that keep this image."""
        names = (*image.tags, *image.digests)
        ids = (*image.ids, *(digest.rpartition("@")[2] for digest in image.digests))
        found = [self._names[name] for name in names if name in self._names]
        found += [e for prefix, e in self._id_prefixes.items() if any(i.startswith(prefix) for i in ids)]
        if self._patterns:
            texts = (*image.ids, *names, *map(repository_of, names))
            found += [
                e for pattern, e in self._patterns.items() if any(fnmatchcase(t, pattern) for t in texts)
            ]
        return found
