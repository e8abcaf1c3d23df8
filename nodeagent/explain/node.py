"""What is wrong with the node, worst first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from nodeagent.explain.explanation import Evidence, Finding, NodeFinding, sentence, shown
from nodeagent.explain.facts import Facts
from nodeagent.explain.images import THRESHOLDS
from nodeagent.explain.outlook import when
from nodeagent.explain.troubled_pods import has_restarted, is_unready, troubled_pods
from nodeagent.images.remover import REFUSAL_RETRY_SECONDS
from nodeagent.model.node_problems import NodeCause, NodeProblem

MOST_LINES = 10  # of one finding
_RANKS: dict[NodeCause, int] = {cause: rank for rank, cause in enumerate(get_args(NodeCause))}
_FIRST_WARNING = _RANKS["PressureRelieved"]
_RETRYING = "The agent keeps trying, and running pods go on."
_EVICTING = "The agent reclaims what it can, evicts pods if that is not enough, and refuses new ones."
_OBSERVING = "This agent only observes, so reclaiming and evicting are left to the kubelet."

# For each cause, what it means and what comes next. The evidence has the particulars, with their remedies.
_WORDS: dict[NodeCause, tuple[str, str]] = {
    "ShuttingDown": ("The node is shutting down.", "The agent stops its pods, and refuses new ones."),
    "RuntimeDown": (
        "The runtime does not answer, so nothing current is known of pods, images or the pod network.",
        "The agent keeps trying, and carries on once the runtime answers. See 'nodeagent doctor'.",
    ),
    "RuntimeNotReady": ("The runtime answers, but is not ready.", "See its log."),
    "PodSyncStuck": ("The agent cannot sync any pod.", "If that lasts, restart it, which stops no pod."),
    "RootDirUnusable": (
        "The root directory cannot be written, so no container can start.",
        "Repair that disk; running containers go on.",
    ),
    "CertificateExpired": (
        "A certificate of the node's has expired.",
        "Check the clock, and that the node's certificate requests are approved (kubectl get csr).",
    ),
    "CredentialsRefused": (
        "The API server refuses the node's credentials.",
        f"{_RETRYING} Renew those in the kubeconfig.",
    ),
    "ApiServerUnreachable": ("The API server cannot be reached.", _RETRYING),
    "ApiServerLate": ("The API server is late with its answers.", _RETRYING),
    "NotRegistered": ("The API server has not shown this node's Node yet.", "The agent keeps trying."),
    "NetworkNotReady": (
        "The pod network is not ready, so only hostNetwork pods can start.",
        "The others start once the runtime has a CNI configuration.",
    ),
    "NodeUninitialized": (
        "The Node waits for a cloud controller manager.",
        "Its taint goes once that has run.",
    ),
    "MemoryPressure": ("The node is short of memory.", "See 'nodeagent top'."),
    "DiskPressure": ("The node is short of disk space or inodes.", "See 'nodeagent images'."),
    "PIDPressure": ("The node is short of process IDs.", "See 'nodeagent pressure'."),
    "PathHung": ("A call on a path is stuck.", "What needs that path goes on once it answers."),
    "CertificateProblem": ("The node's certificates or credentials cannot be kept current.", _RETRYING),
    "ClusterCallFailing": ("Calls to the API server fail.", _RETRYING),
    "RuntimeProblem": ("The runtime is set up so that no pod can start.", "See 'nodeagent doctor'."),
    "FolderProblem": ("A directory that pods need cannot be used.", "The agent keeps checking it."),
    "ImageGCFailing": (
        "Image garbage collection cannot do its work.",
        "The agent keeps trying. 'nodeagent images' says why each image stays.",
    ),
    "EvictionBlind": ("An eviction threshold cannot be watched.", "The agent keeps trying."),
    "NodeAddressProblem": ("The node's address or resources are in doubt.", "The agent keeps looking."),
    "ServingProblem": ("A port or its certificate is not as configured.", "See 'nodeagent doctor'."),
    "VolumeProblem": ("Work on a CSI volume is late or fails.", _RETRYING),
    "PluginProblem": ("Plugins cannot reach the agent.", _RETRYING),
    "CredentialProviderProblem": (
        "An image credential provider is late, is set up wrongly, or failed when it was last used.",
        "Pulls go on without a provider that fails.",
    ),
    "ResourceManagerProblem": (
        "Some pods' CPUs or memory are not as the settings would have them.",
        "The pods run on. See 'nodeagent topology'.",
    ),
    "PodSyncProblem": ("There are pods that the agent cannot manage.", "The others are not affected."),
    "ReloadRefused": (
        "The last reload of the settings was refused.",
        "The files are read again only at the next SIGHUP, even if they have been corrected since.",
    ),
    "ManifestRejected": ("Manifests are rejected.", "Each is read again when it changes."),
    "PodsInTrouble": (
        "Pods are in trouble.",
        "'nodeagent why POD' explains one, and 'nodeagent pods' lists all.",
    ),
    "PressureRelieved": (
        "Pressure has been relieved, and its condition has yet to clear.",
        "Until it does, the node may refuse new pods.",
    ),
    "PressureOverride": ("An eviction signal is overridden for a test.", "The agent takes it as real."),
    "RestartNeeded": ("Changed settings are not in force.", "They are once the agent is restarted."),
    "PodsInTransition": ("Pods are starting or stopping.", "'nodeagent why POD' explains one."),
    "ImageGCWarning": ("Image garbage collection has warnings.", "See 'nodeagent images'."),
    "StorageUnmeasured": ("The disk use of pods cannot be measured.", "The agent keeps trying."),
    "ShutdownUnprepared": ("A graceful shutdown would fall short.", "The agent keeps asking logind."),
    "CgroupProblem": ("A daemon's cgroup is not as the settings ask.", "The agent keeps trying."),
    "RuntimeWarning": ("The runtime's set-up has warnings.", "See 'nodeagent doctor'."),
    "MachineWarning": ("The checks of the machine have warnings.", "See 'nodeagent doctor'."),
    "ConfigWarning": ("The settings have warnings.", "See 'nodeagent config check'."),
}
_PRESSURES: dict[str, NodeCause] = {
    cause: cause for cause in ("MemoryPressure", "DiskPressure", "PIDPressure")
}
# Where the first of a pair is found, the second only says the same again.
_IMPLIED: tuple[tuple[NodeCause, NodeCause], ...] = (
    ("ApiServerUnreachable", "ApiServerLate"),
    ("ApiServerUnreachable", "ClusterCallFailing"),
    ("ApiServerUnreachable", "NotRegistered"),
    ("CredentialsRefused", "ClusterCallFailing"),
    ("CredentialsRefused", "NotRegistered"),
    ("RootDirUnusable", "FolderProblem"),
)

Clue = tuple[NodeCause, str, str]  # with the label and the line of its evidence


def explain_node(facts: Facts) -> Finding:
    findings = node_findings(facts)
    also = [f"{each.cause}: {each.summary}" for each in findings]
    if not findings or findings[0].severity == "warning":
        ready = sum(view.status.holds("Ready") for view in facts.pods)
        evidence = shown("Pods", f"{ready} of {len(facts.pods)} ready" if facts.pods else "")
        summary, evidence = "Nothing is wrong with the node.", evidence + shown("Warnings", *also)
        if _observes(facts):
            summary += " This agent only observes, so it has not judged the kubelet or its pods."
        return Finding("Healthy", summary, "Nothing needs to be done.", evidence, parts=findings)
    worst = findings[0]
    evidence = worst.evidence + shown("Also", *also[1:])
    return Finding(worst.cause, worst.summary, worst.next, evidence, parts=findings)


def node_findings(facts: Facts) -> tuple[NodeFinding, ...]:
    clues: dict[NodeCause, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for source in (_agent, _runtime, _cluster, _pressure, _manifests, _reported):
        for cause, label, line in source(facts):
            clues[cause][label].append(line)
    if not facts.runtime_error:  # what is known of these may have changed since it last answered
        for cause, label, line in (*_images(facts), *_pods(facts)):
            clues[cause][label].append(line)
    for cause, implied in _IMPLIED:
        if cause in clues and implied in clues:
            for label, lines in clues.pop(implied).items():
                clues[cause][label] += lines
    return tuple(_finding(cause, clues[cause], facts) for cause in sorted(clues, key=_RANKS.__getitem__))


def _observes(facts: Facts) -> bool:
    return facts.config.settings.mode == "observe"


def _finding(cause: NodeCause, lines: dict[str, list[str]], facts: Facts) -> NodeFinding:
    evidence: tuple[Evidence, ...] = ()
    for label, its in lines.items():
        evidence += shown(label, *_bounded(its))
    summary, coming = _WORDS[cause]
    if cause in _PRESSURES:
        coming = f"{_OBSERVING if _observes(facts) else _EVICTING} {coming}"
    return NodeFinding(
        cause, "error" if _RANKS[cause] < _FIRST_WARNING else "warning", summary, evidence, coming
    )


def _bounded(lines: Sequence[str]) -> Sequence[str]:
    return lines if len(lines) <= MOST_LINES else (*lines[:MOST_LINES], f"and {len(lines) - MOST_LINES} more")


def _agent(facts: Facts) -> Iterator[Clue]:
    node = facts.node
    if node.is_shutting_down:
        yield "ShuttingDown", "Still running", f"{sum(not view.status.finished for view in facts.pods)} pods"
    if node.pod_sync_fault:
        yield "PodSyncStuck", "Error", node.pod_sync_fault
    if node.root_dir_fault:
        yield "RootDirUnusable", "Error", node.root_dir_fault
    for problem in facts.config.refused:
        yield "ReloadRefused", "Details", str(problem)
    if pending := facts.config.pending:
        yield "RestartNeeded", "Details", str(pending.problem)


def _runtime(facts: Facts) -> Iterator[Clue]:
    if facts.runtime_error or facts.runtime is None:
        yield "RuntimeDown", "Error", facts.runtime_error
        yield "RuntimeDown", "Setting", facts.setting("containerRuntimeEndpoint")
    elif not facts.runtime.ready:
        yield "RuntimeNotReady", "Runtime", f"{facts.runtime.name} {facts.runtime.version}"
    elif not facts.runtime.network_ready:
        yield "NetworkNotReady", "Runtime says", facts.runtime.network_message


def _cluster(facts: Facts) -> Iterator[Clue]:
    if facts.node.is_unregistered:
        yield "NotRegistered", "Setting", facts.setting("registerNode")
    for kind, ends in facts.node.certificate_ends.items():
        if ends is not None and ends <= facts.wall:
            yield "CertificateExpired", "Details", f"The {kind} certificate expired {facts.ago(ends)}."
        elif ends is None and kind == "serving":
            waits = "The serving certificate has not been issued yet. Approve its request (kubectl get csr)."
            yield "CertificateProblem", "Details", waits


def _pressure(facts: Facts) -> Iterator[Clue]:
    for each in facts.node.conditions:
        if each.clears_at:
            clears = when(-facts.seconds_since(each.clears_at))
            yield "PressureRelieved", "Details", f"{each.type} clears {clears}. Earlier, {each.message}."
        else:
            yield _PRESSURES[each.type], "Threshold", each.message


def _manifests(facts: Facts) -> Iterator[Clue]:
    for report in facts.manifests:
        if report.rejected and not report.is_url:  # its source reports that itself
            yield "ManifestRejected", "Details", str(report.problems[0])


def _reported(facts: Facts) -> Iterator[Clue]:
    """All that `status` warns of."""
    config = facts.config
    told = (*config.refused, config.pending and config.pending.problem)
    for problem in facts.problems:
        if problem not in told:
            yield (
                problem.cause if isinstance(problem, NodeProblem) else "ConfigWarning",
                "Details",
                str(problem),
            )


def _images(facts: Facts) -> Iterator[Clue]:
    """From a survey made for this answer, so a round that failed earlier counts only if one would now."""
    if (report := facts.images) is None:
        yield "ImageGCFailing", "Error", sentence(f"the images cannot be listed: {facts.images_error}")
        return
    over = [disk for disk in report.disks if disk.over_high_mark]
    falls_short = bool(over and report.warnings) and not report.observe_only
    for warning in report.warnings:
        yield "ImageGCFailing" if falls_short else "ImageGCWarning", "Details", warning
    if falls_short:
        yield "ImageGCFailing", "Setting", facts.setting(THRESHOLDS[0])
    due = {each.id for each in report.images if each.state == "Expired" or (over and each.state == "Unused")}
    refusals = {
        event.subject.uid: event
        for event in facts.events
        if event.reason == "ImageGCFailed" and event.subject.uid in due
        if facts.seconds_since(event.last_time) <= 2 * REFUSAL_RETRY_SECONDS
    }
    for event in refusals.values():
        yield "ImageGCFailing", "Refused", facts.told(event)


def _pods(facts: Facts) -> Iterator[Clue]:
    views = [view for view in facts.pods if is_unready(view) or has_restarted(view) or view.terminating]
    for pod in troubled_pods(views, facts):
        line = f"{pod.namespace}/{pod.name} ({pod.cause}): {pod.summary}"
        yield "PodsInTransition" if pod.is_passing else "PodsInTrouble", "Pods", line
