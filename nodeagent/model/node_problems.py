"""What can be wrong with a node. `why node` ranks and words its answer by these causes."""

from collections.abc import Callable, Iterable
from typing import Literal

from nodeagent.model.problem import Problem

NodeCause = Literal[
    "ShuttingDown",
    "RuntimeDown",
    "RuntimeNotReady",
    "PodSyncStuck",
    "RootDirUnusable",
    "CertificateExpired",
    "CredentialsRefused",
    "ApiServerUnreachable",
    "ApiServerLate",
    "NotRegistered",
    "NetworkNotReady",
    "NodeUninitialized",
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "PathHung",
    "CertificateProblem",
    "ClusterCallFailing",
    "RuntimeProblem",
    "FolderProblem",
    "ImageGCFailing",
    "EvictionBlind",
    "NodeAddressProblem",
    "ServingProblem",
    "VolumeProblem",
    "PluginProblem",
    "CredentialProviderProblem",
    "ResourceManagerProblem",
    "PodSyncProblem",
    "ReloadRefused",
    "ManifestRejected",
    "PodsInTrouble",
    # With these, the node still does all that it is asked to.
    "PressureRelieved",
    "PressureOverride",
    "RestartNeeded",
    "PodsInTransition",
    "ImageGCWarning",
    "StorageUnmeasured",
    "ShutdownUnprepared",
    "CgroupProblem",
    "RuntimeWarning",
    "MachineWarning",
    "ConfigWarning",
]


class NodeProblem(Problem, frozen=True, kw_only=True):
    cause: NodeCause


def with_cause(cause: NodeCause, problems: Iterable[Problem]) -> list[Problem]:
    return [NodeProblem(p.message, p.remedy, p.source, p.line, p.field, cause=cause) for p in problems]


def typed_as(cause: NodeCause, source: Callable[[], Iterable[Problem]]) -> Callable[[], list[Problem]]:
    """For a part whose problems are all of one kind."""
    return lambda: with_cause(cause, source())
