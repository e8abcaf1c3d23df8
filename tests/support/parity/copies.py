"""Copies of cases that can share a lab: each has a name and host ports of its own. See steering.py."""

import hashlib
import re

import msgspec

from tests.support.parity.case import PodCase
from tests.support.parity.steering import HOST_PORTS

_NUMBER = re.compile(rb"(?<![\w.])\d{5}(?!\w)")


class Copier:
    """One for each lab."""

    def __init__(self):
        self._ports = iter(HOST_PORTS)
        self._originals = {}

    def copy(self, case):
        # As long as the original, since names are cut to a length here and there.
        name = "k" + hashlib.sha256(b"%d" % len(self._originals)).hexdigest()[: max(len(case.name) - 1, 5)]
        text = msgspec.json.encode(case).replace(case.name.encode(), name.encode())
        used = sorted({number for number in _NUMBER.findall(text) if int(number) in HOST_PORTS})
        ports = {number: b"%d" % next(self._ports) for number in used}
        self._originals[name] = case.name, {new: old for old, new in ports.items()}
        return msgspec.json.decode(_renumbered(text, ports), type=PodCase)

    def as_original(self, copy, seen):
        name, ports = self._originals[copy.name]
        text = msgspec.json.encode(seen).replace(copy.name.encode(), name.encode())
        return msgspec.json.decode(_renumbered(text, ports))


def _renumbered(text, numbers):
    return _NUMBER.sub(lambda found: numbers.get(found[0], found[0]), text)
