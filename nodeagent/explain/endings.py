"""Why one run of a container ended."""

import signal

from msgspec import Struct

from nodeagent.explain.explanation import Evidence, shown
from nodeagent.explain.facts import Facts
from nodeagent.model.causes import HookFailed, PostStartFailed, ProbeFailed, ProbeTryFailed, Quoting
from nodeagent.model.pod import Container, Probe
from nodeagent.model.quantity import format_bytes
from nodeagent.model.times import format_age
from nodeagent.pods.lifecycle.state import Instance, PodState
from nodeagent.pods.resources import container_limits

_SIGNALS = {128 + number: f" ({number.name})" for number in signal.Signals}
_EXIT_CODES = {126: " (not executable)", 127: " (command not found)"} | _SIGNALS


class Ending(Struct, frozen=True):
    cause: str
    phrase: str  # follows the container's name
    evidence: tuple[Evidence, ...]
    remedy: str = ""


def ending_of(container: Container, run: Instance, now: PodState, facts: Facts) -> Ending:
    """`run` has exited, or is being stopped for a failure."""
    cause, phrase, evidence, remedy = _reason(container, run, now, facts)
    if not run.is_alive:
        lasted = f" after {format_age((run.finished_at - run.started_at) / 1e9)}" if run.started_at else ""
        ended = f"{facts.ago(run.finished_at / 1e9)}{lasted}, with code {run.exit_code}"
        evidence += shown("Ended", ended) + shown("Message", *run.message.splitlines()[-5:])
    return Ending(cause, phrase, evidence + log_of(run, facts), remedy)


def _reason(
    container: Container, run: Instance, now: PodState, facts: Facts
) -> tuple[str, str, tuple[Evidence, ...], str]:
    if run.reason == "OOMKilled":
        return "OOMKilled", *_out_of_memory(container, run, now)
    if failure := now.health_of(run).failure:
        because = failure.headline if isinstance(failure, Quoting) else failure
        phrase = f"{'is being' if run.is_alive else 'was'} stopped because {because}"
        if isinstance(failure, PostStartFailed):
            return "HookFailed", phrase, shown("Hook said", *_in_full(failure.output, now, run, facts)), ""
        if isinstance(failure, ProbeFailed):
            probe = container.liveness_probe if failure.probe == "Liveness" else container.startup_probe
            if probe:
                said = shown("Probe said", *_in_full(failure.output, now, run, facts))
                return "ProbeFailed", phrase, shown("Probe", describe_probe(probe)) + said, ""
        return "Stopped", phrase, (), ""
    if run.reason == "ContainerStatusUnknown":
        return "ContainerLost", "was removed from the runtime, and not by the agent", (), ""
    if not run.started_at:
        return "StartFailed", "could not be started by the runtime", (), "Check its command and mounts."
    return "Exited", f"exited with code {run.exit_code}{_EXIT_CODES.get(run.exit_code, '')}", (), ""


def _in_full(kept: str, now: PodState, run: Instance, facts: Facts) -> list[str]:
    """A pod's record keeps the start of what a probe or hook said. The journal may still have more."""
    uid = now.sandboxes[0].uid if now.sandboxes else ""
    said = (
        e.cause.output
        for e in reversed(facts.events_of(uid))
        if e.subject.container == run.name and isinstance(e.cause, ProbeTryFailed | HookFailed)
    )
    return next((text for text in said if kept and text.startswith(kept)), kept).splitlines()[-10:]


def _out_of_memory(
    container: Container, run: Instance, now: PodState
) -> tuple[str, tuple[Evidence, ...], str]:
    as_it_ran = Container(container.name, container.image, resources=now.resources_of(run))
    if limit := container_limits(as_it_ran).get("memory"):
        phrase = f"ran out of memory and was killed by the kernel (its limit is {format_bytes(limit)})"
        return phrase, (), "Raise resources.limits.memory, or have it use less."
    phrase = "was killed by the kernel for lack of memory (it has no limit, so its pod or the node ran out)"
    return phrase, (), "See 'nodeagent top' for what uses the memory."


def log_of(run: Instance, facts: Facts) -> tuple[Evidence, ...]:
    if not run.started_at:
        return ()
    lines = facts.logs.get(run.id)
    return shown("Last output", *(lines or ("(none)" if lines == () else "(its log is gone)",)))


def describe_probe(probe: Probe) -> str:
    if probe.exec:
        action = f"exec {' '.join(probe.exec.command)}"
    elif probe.http_get:
        action = f"GET {probe.http_get.path} on port {probe.http_get.port}"
    elif probe.tcp_socket:
        action = f"connect to port {probe.tcp_socket.port}"
    else:
        action = f"gRPC health check on port {probe.grpc.port if probe.grpc else '?'}"
    timing = f"every {probe.period_seconds}s, timeout {probe.timeout_seconds}s"
    timing += f", initial delay {probe.initial_delay_seconds}s" if probe.initial_delay_seconds else ""
    return f"{action} ({timing}, failureThreshold {probe.failure_threshold})"
