"""Label selectors, as kubectl's -l takes them. Pure."""

import re

from nodeagent.config.spelling import quoted
from nodeagent.config.syntax import is_label_key, is_label_value
from nodeagent.model.pod import LabelSelector, Requirement

_LONGEST = 4096
_TERM = re.compile(
    r"\s*(?:!\s*(?P<absent>[^\s,()=!]+)|(?P<key>[^\s,()=!]+)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[^\s,()=!]*)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,(?!\s*$)|$)"
)


def parse_selector(text: str) -> LabelSelector:
    """Raises ValueError. An empty one would select everything, and so is refused."""
    requirements: list[Requirement] = []
    position = 0
    while position < len(text) or not requirements:
        term = _TERM.match(text, position) if len(text) <= _LONGEST else None
        requirement = term and _requirement(term)
        if not (term and requirement and is_valid(requirement)):
            example = "app=web, or 'zone in (a,b),!gpu'"
            raise ValueError(f"{quoted(text)} is not a label selector; write one such as {example}")
        requirements.append(requirement)
        position = term.end()
    return LabelSelector(match_expressions=tuple(requirements))


def is_valid(requirement: Requirement) -> bool:
    return is_label_key(requirement.key) and all(map(is_label_value, requirement.values))


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["sign"]:
        return Requirement(term["key"], "NotIn" if term["sign"] == "!=" else "In", (term["value"],))
    if term["set"]:
        values = tuple(value.strip() for value in term["values"].split(","))
        return Requirement(term["key"], "In" if term["set"] == "in" else "NotIn", values)
    return Requirement(term["key"], "Exists")
