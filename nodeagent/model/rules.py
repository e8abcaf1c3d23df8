"""Whose rules image collection and eviction follow. Only a simulation takes any but nodeagent's."""

from msgspec import Struct


class Rules(Struct, frozen=True):
    name: str
    title: str  # for output


RULES = {
    rules.name: rules
    for rules in (Rules("nodeagent", "nodeagent's rules"), Rules("kubelet", "kubelet 1.34's rules"))
}
