"""The one list of the differences that are allowed: tests/cases/differences/<section>.yaml.

    - id: unready-at-once
      case: A container that failed its liveness probe    the cells of the row in docs/differences.md
      kubelet: stays ready while it is stopped
      nodeagent: is unready at once
      reason: what it buys the user
      remedy: what to do instead                only in not-built.yaml
      shown_by: running_pods.unready_at_once    a function in demos/; or, for a few, `not_run: why`
      sees: {kubelet: ..., nodeagent: ...}      what that gave on each side
      allows:                                   the mismatches of random cases that this entry explains
        - path: statuses/*/ready                a glob, whose * also matches "/"
          kubelet: regex                        searched in the value as JSON without spaces; `nodeagent` too
          when: regex                           searched in the case, its node and its course, as such JSON
          container: regex                      searched in the spec of a container that the path names
          lower: true                           both values are numbers, and ours is the lower
          adds_up: true                         ours is the sum of the shares of our Burstable pods
          outliving: true                       ours is higher, by at most those of pods that only we run

One demo can show several entries: `shown_by: images.rounds.ages` takes the key "ages" of what it returns.
"""

import functools
import re
from collections import Counter
from fnmatch import fnmatchcase
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from tests.support.machine import ROOT

FOLDER = ROOT / "tests" / "cases" / "differences"


class Allowance(Struct, frozen=True, forbid_unknown_fields=True):
    path: str
    kubelet: str = ""
    nodeagent: str = ""
    when: str = ""
    container: str = ""
    lower: bool = False
    adds_up: bool = False
    outliving: bool = False

    def covers(self, mismatch, case, named=(), shares=(), outliving=0):
        searches = (self.kubelet, mismatch.kubelet), (self.nodeagent, mismatch.nodeagent), (self.when, case)
        return (
            fnmatchcase(mismatch.path, self.path)
            and all(_is_found(text, value) for text, value in searches if text)
            and (not self.container or any(_is_found(self.container, one) for one in named))
            and (not self.lower or _is_lower(mismatch.nodeagent, mismatch.kubelet))
            and (not self.adds_up or _adds_up(mismatch.nodeagent, shares))
            and (not self.outliving or _is_higher_by(mismatch.nodeagent, mismatch.kubelet, outliving))
        )


def _is_found(pattern, value):
    return re.search(pattern, msgspec.json.encode(value).decode())


def _adds_up(total, shares):
    """Each pod's number is rounded down, and is at least 2."""
    return str(total).isdigit() and abs(int(total) - sum(shares)) <= 2 * max(1, len(shares))


def _is_lower(ours, kubelets):
    return str(ours).isdigit() and str(kubelets).isdigit() and int(ours) < int(kubelets)


def _is_higher_by(ours, kubelets, most):
    return _is_lower(kubelets, ours) and int(ours) - int(kubelets) <= most


class Sees(Struct, frozen=True, forbid_unknown_fields=True):
    kubelet: Any
    nodeagent: Any


class Difference(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    case: str
    kubelet: str
    nodeagent: str
    reason: str
    shown_by: str = ""
    not_run: str = ""
    sees: Sees | None = None
    allows: tuple[Allowance, ...] = ()
    remedy: str = ""


@functools.cache
def sections(folder=FOLDER):
    """The name of each file, without its suffix -> its entries."""
    return {path.stem: _read(path) for path in sorted(folder.glob("*.yaml"))}


def _read(path):
    try:
        return msgspec.convert(yaml.load(path.read_text(), yaml.CSafeLoader) or [], tuple[Difference, ...])
    except (msgspec.ValidationError, yaml.YAMLError) as error:
        raise ValueError(f"{path}: {error}") from None


def entries(folder=FOLDER):
    return [entry for section in sections(folder).values() for entry in section]


def listed(mismatch, case, folder=FOLDER, **known):
    """The ID of the entry that allows this mismatch in this case, or None."""
    rules = ((entry.id, rule) for entry in entries(folder) for rule in entry.allows)
    allowing = (name for name, rule in rules if rule.covers(mismatch, case, **known))
    return next(allowing, None)


def problems(found, exists):
    """Where entries break the list's rules. `exists(shown_by)` tells whether there is such a case."""
    counts = Counter(entry.id for entry in found)
    repeated = [f"{name}: the ID is used {count} times" for name, count in counts.items() if count > 1]
    return repeated + [f"{entry.id}: {problem}" for entry in found for problem in _problems(entry, exists)]


def _problems(entry, exists):
    for field in ("case", "kubelet", "nodeagent", "reason"):
        if not getattr(entry, field).strip():
            yield f"`{field}` is empty"
    if bool(entry.shown_by) == bool(entry.not_run):
        yield "needs either `shown_by` or `not_run`"
    elif entry.not_run:
        if entry.sees or entry.allows:
            yield "was not run, so it can have neither `sees` nor `allows`"
    elif not exists(entry.shown_by):
        yield f"there is no {entry.shown_by}"
    elif entry.sees is None:
        yield "needs `sees`"
    elif entry.sees.kubelet == entry.sees.nodeagent:
        yield "both agents give the same result"


def record(name, sees, folder=FOLDER):
    """Rewrites one entry's `sees`, and leaves the rest of its file as it was written."""
    section = next(key for key, found in sections(folder).items() if any(e.id == name for e in found))
    path = folder / f"{section}.yaml"
    blocks = re.split(r"(?m)^(?=- )", path.read_text())
    index = next(i for i, block in enumerate(blocks) if block.split()[:3] == ["-", "id:", name])
    lines = "".join(f"    {agent}: {_flow(getattr(sees, agent))}\n" for agent in sees.__struct_fields__)
    without = re.sub(r"(?m)^  sees:.*\n(?:   .*\n)*", "", blocks[index])
    blocks[index] = re.sub(r"(?m)^  shown_by:.*\n", lambda line: f"{line[0]}  sees:\n{lines}", without)
    path.write_text("".join(blocks))
    sections.cache_clear()


def _flow(value):
    """On one line. A list is dumped, since a bare scalar would get a document's end mark."""
    style = '"' if "\\n" in msgspec.json.encode(value).decode() else None
    options = {"default_flow_style": True, "default_style": style, "sort_keys": False, "width": 1 << 20}
    return yaml.safe_dump([value], **options).strip()[1:-1]
