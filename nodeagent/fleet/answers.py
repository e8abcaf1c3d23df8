"""The JSON of a fleet's own API. The client imports this too, so it stays light."""

from typing import Literal

from nodeagent.model.problem import Problem
from nodeagent.server.answers import API, Answer

FLEET = f"{API}/fleet"

Action = Literal["scale", "stop", "start", "reboot", "partition", "pressure"]
NodeState = Literal["running", "partitioned", "stopped", "failed"]


class FleetNodeAnswer(Answer, frozen=True):
    name: str
    group: str
    zone: str
    state: NodeState  # what has been done to it
    until: str  # when that is undone; empty: not by itself
    ready: bool  # this and the next are as the API server has them
    pressure: tuple[str, ...]
    pods: int  # that have not finished; 0 while its agent is not running
    ready_pods: int
    url: str
    problem: str


class FleetStatus(Answer, frozen=True):
    name: str
    version: str
    shard: str  # I/N; empty if this process has the whole fleet
    kubeconfig: str
    groups: dict[str, int]  # the count of each, over all shards
    nodes: tuple[FleetNodeAnswer, ...]  # this shard's
    warnings: tuple[Problem, ...]


class FleetOrder(Answer, frozen=True, forbid_unknown_fields=True):
    """The body of a POST to FLEET/<action>. It concerns the nodes that are named, and those selected."""

    names: tuple[str, ...] = ()
    selector: str = ""
    all: bool = False
    duration: str | None = None  # after which it is undone, as in 90s
    count: int | None = None  # scale: of the groups of those nodes, or else of the whole fleet
    figures: tuple[str, ...] = ()  # pressure: each is SIGNAL=VALUE
    clear: bool = False  # partition and pressure: end it


class FleetOutcome(Answer, frozen=True):
    nodes: tuple[str, ...]  # that it was done to; for scale, those that came or went
    groups: dict[str, int]
    problems: tuple[Problem, ...] = ()  # of the nodes that it could not be done to
