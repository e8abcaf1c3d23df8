"""The host IDs that pods may have: those that /etc/subuid and /etc/subgid give the user "kubelet"."""

import re
from collections.abc import Iterable

from msgspec import Struct

from nodeagent.cri.requests import IdRange
from nodeagent.host.seam import Files

USER = "kubelet"
SUBUID, SUBGID = "/etc/subuid", "/etc/subgid"
_END = 2**32 - 1  # the kernel keeps this ID for "none"


class IdPool(Struct, frozen=True):
    ids: IdRange
    per_pod: int
    warning: str = ""

    def offers(self, wanted: IdRange) -> bool:
        return wanted.length == self.per_pod and wanted.first in self._starts()

    def first_free(self, taken: Iterable[IdRange]) -> IdRange:
        """Raises ValueError. Ranges in use may have any length: idsPerPod can have changed."""
        first = self.ids.first
        for other in sorted(taken, key=lambda each: each.first):
            if overlap(IdRange(first, self.per_pod), other):
                first = -(-(other.first + other.length) // self.per_pod) * self.per_pod
        if first not in self._starts():
            raise ValueError(
                f"all {len(self._starts())} ranges of {self.per_pod} IDs are taken; remove a pod, give {USER}"
                f" more in {SUBUID} and {SUBGID}, or lower userNamespaces.idsPerPod"
            )
        return IdRange(first, self.per_pod)

    def _starts(self) -> range:
        end = min(self.ids.first + self.ids.length, _END)
        return range(self.ids.first, end - self.per_pod + 1, self.per_pod)


def overlap(one: IdRange, other: IdRange) -> bool:
    return one.first < other.first + other.length and other.first < one.first + one.length


def read_pool(files: Files, per_pod: int) -> IdPool:
    """Blocks. Raises ValueError and OSError."""
    everything = IdRange(per_pod, _END - per_pod)
    numbers = [row[2] for _, row in _rows(files, "/etc/passwd") if row[0] == USER and len(row) > 2]
    if not numbers:
        is_named = any(row[0] == USER for _, row in _rows(files, SUBUID))
        warning = f"its line for {USER} is ignored, as by the kubelet: there is no such user. Add the user."
        return IdPool(everything, per_pod, warning if is_named else "")
    users, groups = (_entry(files, path, (USER, numbers[0]), per_pod) for path in (SUBUID, SUBGID))
    if users != groups:
        raise ValueError(f"{SUBUID} and {SUBGID} differ for {USER}; write the same line in both")
    if users is None:
        return IdPool(everything, per_pod, f"it has no line for {USER}, so pods get IDs from {per_pod} up.")
    return IdPool(users, per_pod)


def _entry(files: Files, path: str, names: tuple[str, str], per_pod: int) -> IdRange | None:
    found = None
    for line, row in _rows(files, path):
        if row[0] not in names:
            continue
        where = f"{path}:{line}"
        if found:
            raise ValueError(f"{where}: a second range for {USER}; keep only one")
        if len(row) != 3 or not all(re.fullmatch("[1-9][0-9]{0,9}|0", number) for number in row[1:]):
            raise ValueError(f"{where}: write {USER}:FIRST:COUNT, such as {USER}:{per_pod}:{110 * per_pod}")
        found = IdRange(int(row[1]), int(row[2]))
        if any(number == 0 or number % per_pod for number in (found.first, found.length)):
            raise ValueError(
                f"{where}: the first ID and the count must be multiples of userNamespaces.idsPerPod"
                f" ({per_pod}), and above 0"
            )
        if found.first + found.length > _END + 1:
            raise ValueError(f"{where}: the range passes the last ID, {_END}; shorten it")
    return found


def _rows(files: Files, path: str) -> list[tuple[int, list[str]]]:
    """With their line numbers."""
    try:
        lines = files.read(path).decode("utf-8-sig", errors="replace").split("\n")
    except FileNotFoundError:
        return []
    return [(number, line.strip().split(":")) for number, line in enumerate(lines, 1)]
