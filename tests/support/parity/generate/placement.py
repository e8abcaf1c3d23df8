"""What a pod asks of its node. The lab's node meets all of it; flaws.py has what it does not."""

from nodeagent.lab.blueprint import HOSTNAME
from tests.support.parity.generate.node import TAINT

_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_MET = (
    {"key": "kubernetes.io/os", "operator": "In", "values": ["plan9", "linux"]},
    {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["other"]},
    {"key": "example.com/absent", "operator": "NotIn", "values": ["x"]},
    {"key": "kubernetes.io/arch", "operator": "Exists"},
    {"key": "example.com/absent", "operator": "DoesNotExist"},
)
UNMET = (
    {"key": "kubernetes.io/os", "operator": "Gt", "values": ["1"]},
    {"key": "example.com/absent", "operator": "Lt", "values": ["5"]},
    {"key": "example.com/absent", "operator": "Exists"},
)
_TOLERATIONS = (
    {"operator": "Exists"},
    {"key": TAINT["key"], "operator": "Exists"},
    TAINT | {"operator": "Equal"},
    TAINT,
)


def fields(draft):
    drawn = draft.maybe(
        0.1,
        nodeSelector=({"kubernetes.io/os": "linux"}, {"kubernetes.io/hostname": HOSTNAME}),
        affinity=lambda: affinity(_terms(draft)),
        os={"name": "linux"},
        priorityClassName=tuple(_PRIORITIES),
    )
    if "priorityClassName" in drawn:
        drawn["priority"] = _PRIORITIES[drawn["priorityClassName"]]
    if "registerWithTaints" in draft.settings or draft.wants(0.1):
        drawn["tolerations"] = draft.few(_TOLERATIONS, 2)
    return drawn


def affinity(terms):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def _terms(draft):
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [HOSTNAME]}]}
    by_label = {"matchExpressions": draft.few(_MET)}
    unmet = draft.pick([], [{}], [{"matchExpressions": [draft.choice(UNMET)]}])
    return [*unmet, draft.pick(by_name, by_label, by_name | by_label)]
