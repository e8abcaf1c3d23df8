"""Which of the things on a node a name means. The commands import this too."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Generic, TypeVar

from msgspec import Struct

from nodeagent.model.image_reference import normalise

T = TypeVar("T")

MOST_LISTED = 8
THE_NODE = "node"
_ID_PREFIX = re.compile(r"(?:sha256:)?([0-9a-f]{4,64})")


class Fit(IntEnum):
    """The first that anything reaches decides."""

    RESERVED = -1  # the word "node"
    FULL = 0
    SHORT = 1  # a pod without the node's name, a manifest without its folder
    STEM = 2  # a manifest without its suffix
    NODE = 3  # its own name
    IMAGE = 4
    GONE = 5  # any name of a pod that is no longer here
    IMAGE_GONE = 6
    IMAGE_PART = 7  # no registry or no tag, or the start of an ID
    IMAGE_GONE_PART = 8


class NamedThing(Struct, Generic[T], frozen=True):
    title: str  # a name that means nothing else
    names: dict[str, Fit]
    thing: T
    id: str = ""  # only an image has one; its start is a name too


class UnknownName(Exception):
    def __init__(self, suggestions: Sequence[str]) -> None:
        self.hint = f"Did you mean {' or '.join(suggestions)}?" if suggestions else ""


class AmbiguousName(Exception):
    def __init__(self, titles: Sequence[str]) -> None:
        more = f" and {len(titles) - MOST_LISTED} more" if len(titles) > MOST_LISTED else ""
        self.hint = f"Name one of: {', '.join(titles[:MOST_LISTED])}{more}."


def pod_names(namespace: str, name: str, uid: str, node: str, manifest: str = "") -> dict[str, Fit]:
    names = file_names(manifest) if manifest else {}
    for own, fit in ((name.removesuffix(f"-{node}"), Fit.SHORT), (name, Fit.FULL)):
        names |= dict.fromkeys((own, f"{namespace}/{own}", f"pod/{own}", f"pod/{namespace}/{own}"), fit)
    return names | {uid: Fit.FULL}


def node_names(node: str) -> dict[str, Fit]:
    return {node: Fit.NODE, f"node/{node}": Fit.NODE, THE_NODE: Fit.RESERVED}


def file_names(path: str) -> dict[str, Fit]:
    base = posixpath.basename(path)
    return {posixpath.splitext(base)[0]: Fit.STEM, base: Fit.SHORT, path: Fit.FULL}


def image_names(references: Iterable[str], whole: Fit, part: Fit) -> dict[str, Fit]:
    names: dict[str, Fit] = {}
    for reference in references:
        steps = reference.split("/")
        for tail in ("/".join(steps[start:]) for start in range(len(steps))):
            names |= dict.fromkeys((tail, re.sub(r"(:[^/@]*)?(@.*)?$", "", tail)), part)
    return names | dict.fromkeys(references, whole)


def choose(name: str, candidates: Sequence[NamedThing[T]]) -> NamedThing[T]:
    """Of several with one title, the first. Raises Unknown or Ambiguous."""
    bare = name.removeprefix("image/")
    as_image = (bare, listed_name(bare))
    fits = [(fit, each) for each in candidates if (fit := _fit(name, as_image, each)) is not None]
    if not fits:
        raise UnknownName(_suggestions(name, candidates))
    best = min(fit for fit, _ in fits)
    chosen = [each for fit, each in fits if fit == best]
    if len(titles := sorted({each.title for each in chosen})) > 1:
        raise AmbiguousName(titles)
    return chosen[0]


def listed_name(reference: str) -> str:
    """As a runtime would list it, if it is an image's name at all."""
    try:
        return normalise(reference)
    except ValueError:
        return reference


def _fit(name: str, as_image: tuple[str, ...], candidate: NamedThing[T]) -> Fit | None:
    if not candidate.id:
        return candidate.names.get(name)
    fits = [candidate.names[each] for each in as_image if each in candidate.names]
    prefix = _ID_PREFIX.fullmatch(as_image[0])
    if prefix and candidate.id.startswith(f"sha256:{prefix[1]}"):
        fits.append(Fit.IMAGE_PART)
    return min(fits, default=None)


def _suggestions(name: str, candidates: Sequence[NamedThing[T]]) -> list[str]:
    import difflib  # late: most names are found

    titles = {known: each.title for each in reversed(candidates) for known in each.names}
    wanted = name.lower()
    close = difflib.get_close_matches(wanted, titles, n=3, cutoff=0.65)
    begun = sorted(known for known in titles if known.startswith(wanted))
    return list(dict.fromkeys(titles[known] for known in (*close, *begun)))[:3]
