"""Whether labels meet a selector. Pure."""

import re
from collections.abc import Mapping

from nodeagent.model.node import Node
from nodeagent.model.pod import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement


def selects(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    return selector.match_labels.items() <= labels.items() and all(
        _meets(requirement, labels) for requirement in selector.match_expressions
    )


def why_not_selected(selector: NodeSelector | None, node: Node) -> str:
    """Empty if the node meets one of the terms, or nothing is required."""
    misses = [_first_miss(term, node) for term in selector.node_selector_terms] if selector else []
    return "; ".join(misses) if all(misses) else ""


def _first_miss(term: NodeSelectorTerm, node: Node) -> str:
    """Empty if the node meets the term."""
    checks = [(each, node.labels) for each in term.match_expressions]
    checks += [(each, {"metadata.name": node.name}) for each in term.match_fields]
    for requirement, facts in checks:
        if not _meets(requirement, facts):
            return f"{requirement.key} {requirement.operator} {', '.join(requirement.values)}".strip()
    return "" if checks else "an empty term matches no node"


def _meets(requirement: Requirement, facts: Mapping[str, str]) -> bool:
    value, operator = facts.get(requirement.key), requirement.operator
    if operator in ("In", "NotIn"):
        return (value in requirement.values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    if operator not in ("Gt", "Lt"):
        return False  # a newer API server's
    numbers = [
        int(text) for text in (value or "", *requirement.values) if re.fullmatch(r"[-+]?[0-9]{1,19}", text)
    ]
    return len(numbers) == 2 and (numbers[0] > numbers[1] if operator == "Gt" else numbers[0] < numbers[1])
