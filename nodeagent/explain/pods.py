"""Why a pod is as it is."""

import posixpath

from msgspec import structs

from nodeagent.cri.view import PodListing
from nodeagent.explain import failures
from nodeagent.explain.backoffs import backoff_finding
from nodeagent.explain.containers import (
    RESTARTED,
    container_findings,
    ephemeral_findings,
    ignored_stop_signals,
    title_of,
)
from nodeagent.explain.endings import ending_of
from nodeagent.explain.explanation import Evidence, Finding, sentence, shown
from nodeagent.explain.facts import Facts
from nodeagent.explain.outlook import next_step, outlook, when
from nodeagent.explain.restarts import deciding_rule
from nodeagent.explain.volumes import volume_findings
from nodeagent.model.causes import Quoting
from nodeagent.model.event import Event
from nodeagent.model.node_problems import NodeCause, NodeProblem
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.model.times import format_age
from nodeagent.pods.errors import NETWORK_NOT_READY
from nodeagent.pods.lifecycle import rules, steps
from nodeagent.pods.lifecycle.state import RESIZING, WHOLE_POD, PodState

EVENTS_SHOWN = 4
WORTH_A_RETRY_SECONDS = 5
_API_DOWN: tuple[NodeCause, ...] = ("ApiServerUnreachable", "CredentialsRefused")
COMPARED = 40  # characters of a warning's detail, by which it is known to have been said
# What these say is in the findings, and they would crowd out the rest.
_TOLD_OTHERWISE = ("BackOff", "Exited", "ErrImageNeverPull", "FieldIgnored")


def explain_pod(view: PodView, facts: Facts) -> Finding:
    pod = view.pod
    first, *others = _findings(view, facts)
    if doubt := _doubt(view, first, facts):
        evidence = doubt.evidence + shown("Ignored", *pod.ignored) + _manifest(pod, facts)
        return structs.replace(doubt, evidence=evidence)
    evidence = first.evidence + shown("Also", *(other.summary for other in others))
    now = facts.states.get(pod.uid, PodState())
    evidence += shown("Ignored", *pod.ignored, *ignored_stop_signals(pod, now))
    known_reasons: tuple[str, ...] = _TOLD_OTHERWISE
    if view.is_held_back:
        known_reasons += ("FailedMount",)
    if facts.runtime and facts.runtime.network_ready:
        known_reasons += (NETWORK_NOT_READY,)
    evidence += _warnings(pod, first.summary, evidence, known_reasons, facts) + _manifest(pod, facts)
    coming = first.next
    if first.can_retry and (first.next_in or 0) >= WORTH_A_RETRY_SECONDS:
        coming += f" To end the wait: nodeagent retry {pod.metadata.namespace}/{pod.metadata.name}"
        if facts.is_asked_by_name:
            coming += f" --node {facts.config.settings.node_name}"
    return structs.replace(first, evidence=evidence, next=coming)


def main_finding(view: PodView, facts: Facts) -> Finding:
    """The cause and the summary of `explain_pod`, for less work."""
    first = _findings(view, facts)[0]
    return _doubt(view, first, facts) or first


def _doubt(view: PodView, known: Finding, facts: Facts) -> Finding | None:
    """If the source of what is known has stopped answering, that is the cause."""
    if facts.runtime_error and not (view.status.finished and not view.terminating):
        now = facts.states.get(view.pod.uid)
        # What a step failed for may have been mended since, and nothing would show it.
        last = f"The pod was {view.status.phase}." if now and now.backoffs else known.summary
        return Finding(
            "RuntimeDown",
            "The agent cannot reach the runtime, so it can neither see nor change this pod.",
            "The agent keeps trying, and carries on once the runtime answers. See 'nodeagent doctor'.",
            shown("Error", facts.runtime_error)
            + shown("Setting", facts.setting("containerRuntimeEndpoint"))
            + shown("Last known", last),
        )
    outages = [
        str(each) for each in facts.problems if isinstance(each, NodeProblem) and each.cause in _API_DOWN
    ]
    if outages and known.rests_on_api:
        return Finding(
            "ApiServerDown",
            "The pod waits for something in the cluster, and the agent cannot learn whether that has come.",
            "The agent keeps trying, and carries on once the API server answers. See 'nodeagent why node'.",
            shown("Error", outages[0]) + shown("Last known", known.summary),
        )
    return None


def _findings(view: PodView, facts: Facts) -> list[Finding]:
    """At least one."""
    pod, now = view.pod, facts.states.get(view.pod.uid)
    if view.is_held_back:
        return [failures.held_back(view, facts)]
    if now is None:
        summary = f"The pod is admitted, and was {view.status.phase}; the agent has yet to look at it."
        return [Finding("Starting", summary, "The agent does so in a moment.")]
    stuck = volumes = volume_findings(pod.uid, facts)
    is_ending = now.is_leaving or now.finished or now.has_final_phase or rules.outcome(pod.spec, now)
    if now.alive and not is_ending:
        stuck = []  # it runs on, whatever its volumes wait for
    if WHOLE_POD in now.backoffs and not stuck:
        who = "The pod cannot be stopped or cleaned up" if is_ending or now.alive else "The pod cannot start"
        stuck = [backoff_finding(pod, now, WHOLE_POD, who, facts)]
    if now.is_leaving:
        return [*stuck, _terminating(pod, now, facts)]
    if is_ending:
        return [_ended(view, now, facts), *stuck]
    if stuck:
        return stuck
    planned = next_step(pod, now, WHOLE_POD, facts)
    if planned and isinstance(planned[0], steps.CreateSandbox | steps.StopPod):
        summary = f"The pod is being set up{' anew' if now.sandboxes else ''}: {planned[0].cause}."
        return [Finding("Starting", summary, outlook(pod, now, WHOLE_POD, facts)[0])]
    found = [*container_findings(pod, now, facts), *_resizing(pod, now, facts), *_gates(view)]
    found = sorted(found, key=lambda finding: finding.cause == RESTARTED) or [_healthy(view, now, facts)]
    return [*found, *volumes, *ephemeral_findings(pod, now, facts)]


def _terminating(pod: Pod, now: PodState, facts: Facts) -> Finding:
    why = (
        "its manifest has been moved, removed or changed"
        if pod.is_static
        else "it was deleted from the cluster"
    )
    summary = f"The pod is being stopped, because {why}."
    if not now.alive:
        return Finding("Terminating", summary, "Its containers have stopped. The agent removes what is left.")
    grace = rules.grace_period(pod.spec, now)
    alive = {run.name for run in now.alive}
    hooked = {c.name for c in pod.spec.all_containers() if c.lifecycle.pre_stop}
    running = [name + (" (has a preStop hook)" if name in hooked else "") for name in sorted(alive)]
    stops = [e for e in facts.events_of(pod.uid) if e.reason == "Killing" and e.subject.container in alive]
    evidence = shown("Still running", ", ".join(running)) + shown(
        "Asked to stop", *map(facts.told, stops[-1:])
    )
    left = max(0.0, grace - facts.seconds_since(stops[-1].last_time)) if stops else None
    coming = f"What outlasts the grace period of {format_age(grace)} is killed"
    coming += "." if left is None else f" {when(left)}."
    return Finding("Terminating", summary, f"{coming} Then the pod is removed.", evidence, left)


def _ended(view: PodView, now: PodState, facts: Facts) -> Finding:
    pod = view.pod
    finding = (
        failures.failed_by_us(pod, now.failure.cause, facts) if now.failure else _work_done(pod, now, facts)
    )
    if now.alive:
        names = ", ".join(sorted(run.name for run in now.alive))
        return structs.replace(finding, next=f"The agent is still stopping {names}. {finding.next}")
    return finding


def _work_done(pod: Pod, now: PodState, facts: Facts) -> Finding:
    workers = [container for container in pod.spec.all_containers() if not container.is_sidecar]
    runs = [(container, run) for container in workers if (run := now.latest(container.name))]
    if not runs:
        return Finding("Failed", "The pod has ended, and none of its containers ran.", failures.for_good(pod))
    container, run = next((pair for pair in runs if not pair[1].succeeded), runs[-1])
    ending = ending_of(container, run, now, facts)
    policy = deciding_rule(pod.spec, container, run)
    if run.succeeded and ending.cause == "Exited":
        summary = f"The pod has completed: every container exited with code 0, and {policy}."
        return Finding("Completed", summary, failures.for_good(pod), ending.evidence)
    summary = f"{title_of(pod, container)} {ending.phrase}. As {policy}, that ended the pod."
    cause = "Failed" if ending.cause == "Exited" else ending.cause
    return Finding(cause, summary, f"{failures.for_good(pod)} {ending.remedy}".strip(), ending.evidence)


def _resizing(pod: Pod, now: PodState, facts: Facts) -> list[Finding]:
    if refusal := now.resize_refusal:
        coming = {"Deferred": "It is resized as soon as other pods leave room."}.get(
            refusal.reason, "It keeps its old resources. Ask for something else."
        )
        summary = f"The pod runs with its old resources: its resize is {refusal.reason.lower()}."
        return [Finding("ResizePending", f"{summary} {sentence(refusal.message)}", coming)]
    if RESIZING in now.backoffs:
        return [backoff_finding(pod, now, RESIZING, "The pod's resize is not complete", facts)]
    return []


def _gates(view: PodView) -> list[Finding]:
    return [
        Finding(
            "ReadinessGate",
            sentence(f"The containers are ready, but the pod is not: {condition.message}"),
            "It is ready once something in the cluster sets that condition to True.",
            rests_on_api=True,
        )
        for condition in view.status.conditions
        if condition.reason == "ReadinessGatesNotReady"
    ]


def _healthy(view: PodView, now: PodState, facts: Facts) -> Finding:
    runs = [
        f"{run.name} started {facts.ago(run.started_at / 1e9)}"
        + (f" (restart {run.attempt})" if run.attempt else "")
        for run in sorted(now.alive, key=lambda run: run.name)
    ]
    coming, wait = outlook(view.pod, now, WHOLE_POD, facts)
    evidence = shown("Containers", *runs) + shown("Address", view.status.pod_ip)
    return Finding("Healthy", "The pod is running and ready.", coming, evidence, wait)


def _warnings(
    pod: Pod, summary: str, told: tuple[Evidence, ...], known_reasons: tuple[str, ...], facts: Facts
) -> tuple[Evidence, ...]:
    """Those that add to what has been said."""
    said = "\n".join((summary, *(line for each in told for line in each.lines)))
    events = [
        event
        for event in facts.events_of(pod.uid)
        if event.type == "Warning" and event.reason not in known_reasons
        if _detail(event)[:COMPARED].partition("\n")[0] not in said
    ]
    # That the cluster shows something else than we do matters most.
    events.sort(key=lambda event: event.reason == "FailedReport")
    return shown("Warnings", *map(facts.told, events[-EVENTS_SHOWN:]))


def _detail(event: Event) -> str:
    return event.cause.output if isinstance(event.cause, Quoting) else event.message


def _manifest(pod: Pod, facts: Facts) -> tuple[Evidence, ...]:
    by_path = {report.file: report for report in facts.manifests}
    report = by_path.get(pod.source) or by_path.get(posixpath.dirname(pod.source))
    if report is None:
        return shown("Manifest", pod.source)
    fault = "is rejected now" if report.file == pod.source else "is out of reach"
    note = f"{fault}, so the pod goes on as it was last described:" if report.rejected else ""
    return shown("Manifest", note, *map(str, report.problems))


def explain_foreign(listing: PodListing, facts: Facts) -> Finding:
    sandbox, settings = listing.sandboxes[0], facts.config.settings
    newest = {container.name: container for container in reversed(listing.containers)}
    states = [
        f"{c.name} is {c.state}" + (f" (restart {c.attempt})" if c.attempt else "") for c in newest.values()
    ]
    state = "ready" if sandbox.ready else "stopped"
    made = f"{sandbox.id[:13]}, {state}, made {facts.ago(sandbox.created_at / 1e9)}"
    evidence = shown("Sandbox", made) + shown("Containers", *states)
    if settings.mode != "observe" and sandbox.owner == settings.root_dir:
        summary = "The pod is a leftover of this agent's, and has neither a manifest nor a record."
        coming = "It is removed once its source has reported and no manifest is rejected."
        return Finding("Leftover", summary, coming, evidence)
    owner = (
        f"the nodeagent with --root-dir {sandbox.owner}"
        if sandbox.owner
        else "something else, such as a kubelet"
    )
    summary = f"This agent does not run the pod: it was made by {owner}. Only the runtime's view is known."
    can_adopt = sandbox.is_kubelets and settings.mode == "act"
    remedy = " To adopt it as it runs, start the agent with --take-over." if can_adopt else ""
    return Finding("Foreign", summary, f"The agent reports it and leaves it alone.{remedy}", evidence)


def explain_gone(uid: str, facts: Facts) -> Finding:
    events = facts.events_of(uid)
    summary = (
        "The pod is no longer on the node: its manifest was removed or changed, or it was deleted from the"
        f" cluster. It was last heard of {facts.ago(events[-1].last_time)}."
    )
    evidence = shown("Last events", *map(facts.told, events[-EVENTS_SHOWN - 2 :]))
    return Finding("Removed", summary, "Nothing is planned. Its logs went with it.", evidence)
