"""What is amiss with each container of a pod that is meant to run."""

from collections.abc import Iterator

from msgspec import structs

from nodeagent.explain.backoffs import backoff_finding
from nodeagent.explain.endings import describe_probe, ending_of, log_of
from nodeagent.explain.explanation import Evidence, Finding, shown
from nodeagent.explain.facts import Facts
from nodeagent.explain.outlook import outlook
from nodeagent.explain.restarts import deciding_rule, restart_evidence
from nodeagent.model.causes import ProbeKind, ProbeTryFailed
from nodeagent.model.pod import Container, EphemeralContainer, Pod, Probe
from nodeagent.model.signals import StopSignalIgnored
from nodeagent.model.times import format_age
from nodeagent.pods.lifecycle import rules
from nodeagent.pods.lifecycle.state import Instance, PodState

RESTARTED = "Restarted"
PASSING = ("Starting", "Pulling", "HookRunning", "StartupProbePending", "InitRunning")


def container_findings(pod: Pod, now: PodState, facts: Facts) -> list[Finding]:
    """The one that matters most comes first."""
    found = list(_findings(pod, now, facts))
    return sorted(found, key=lambda finding: (finding.cause == RESTARTED, finding.cause in PASSING))


def ephemeral_findings(pod: Pod, now: PodState, facts: Facts) -> list[Finding]:
    """They have no part in the pod's health, so these only ever come after the cause."""
    cases = (ContainerCase(pod, container, now, facts) for container in pod.spec.ephemeral_containers)
    return [finding for case in cases if (finding := case.finding())]


def _findings(pod: Pod, now: PodState, facts: Facts) -> Iterator[Finding]:
    spec = pod.spec
    passed = rules.init_progress(spec, now)
    blocker = spec.init_containers[passed] if passed < len(spec.init_containers) else None
    sidecars = [container for container in spec.init_containers[:passed] if container.is_sidecar]
    for container in (blocker, *sidecars) if blocker else (*spec.containers, *sidecars):
        finding = ContainerCase(pod, container, now, facts).finding()
        if finding and container is blocker:
            waiting = ", ".join(c.name for c in (*spec.init_containers[passed + 1 :], *spec.containers))
            cause = "WaitingForSidecar" if blocker.is_sidecar and finding.cause in PASSING else finding.cause
            summary = f"{finding.summary} It holds up {waiting}."
            finding = structs.replace(finding, cause=cause, summary=summary)
        if finding:
            yield finding


def ignored_stop_signals(pod: Pod, now: PodState) -> Iterator[str]:
    for container in pod.spec.all_containers():
        run = now.latest(container.name)
        if container.lifecycle.stop_signal and run and run.image_ref and not run.stop_signal:
            yield str(StopSignalIgnored(container.name, container.lifecycle.stop_signal))


def title_of(pod: Pod, container: Container) -> str:
    if isinstance(container, EphemeralContainer):
        return f"Ephemeral container {container.name}"
    is_init = container in pod.spec.init_containers
    role = "Sidecar" if container.is_sidecar else "Init container" if is_init else "Container"
    return f"{role} {container.name}"


class ContainerCase:
    def __init__(self, pod: Pod, container: Container, now: PodState, facts: Facts) -> None:
        self._pod, self._container, self._now, self._facts = pod, container, now, facts
        self._who = title_of(pod, container)
        self._runs = [run for run in now.instances.get(container.name, ()) if run.has_run]
        self._events = [e for e in facts.events_of(pod.uid) if e.subject.container == container.name]

    def finding(self) -> Finding | None:
        """None if all is well with it."""
        name, last = self._container.name, self._runs[0] if self._runs else None
        if name in self._now.backoffs:
            who = f"{self._who} cannot {'be stopped' if last and last.is_alive else 'start'}"
            return backoff_finding(self._pod, self._now, name, who, self._facts)
        if last and last.is_alive:
            return self._alive(last)
        starts_over = self._container in self._pod.spec.init_containers
        if last is None or (starts_over and last.sandbox_id != self._now.sandbox_id):
            return self._starting()
        return self._exited(last)

    def _planned(self, cause: str, summary: str, evidence: tuple[Evidence, ...], remedy: str = "") -> Finding:
        coming, wait = outlook(self._pod, self._now, self._container.name, self._facts)
        return Finding(cause, summary, f"{coming} {remedy}".strip(), evidence, wait, can_retry=True)

    def _starting(self) -> Finding | None:
        if self._events and self._events[-1].reason == "Pulling":
            since = self._facts.ago(self._events[-1].last_time)
            summary = f"{self._who} waits for its image {self._container.image}; the pull began {since}."
            queue = shown("Setting", self._facts.setting("serializeImagePulls"))
            return Finding("Pulling", summary, "It starts as soon as the pull ends.", queue)
        coming = "It starts as soon as it has its image and the containers before it have started."
        return Finding("Starting", f"{self._who} has not started yet.", coming)

    def _exited(self, run: Instance) -> Finding | None:
        spec, ending = self._pod.spec, ending_of(self._container, run, self._now, self._facts)
        summary = f"{self._who} {ending.phrase}."
        if not rules.runs_again(spec, self._container, run, self._now):
            rule = deciding_rule(spec, self._container, run)
            coming = f"It is not started again, as {rule}. The others go on."
            return Finding(
                "ContainerEnded" if run.succeeded else ending.cause, summary, coming, ending.evidence
            )
        cause, remedy, evidence = ending.cause, ending.remedy, ending.evidence
        evidence += restart_evidence(spec, self._container, run)
        settings = self._facts.config.settings.pods
        delay = rules.back_off(spec, run, self._now, settings)
        if delay:
            cause = "CrashLoop" if cause == "Exited" else cause
            summary += f" It has been restarted {_times(run.attempt)}, and now waits {format_age(delay)}."
        if delay >= settings.max_restart_delay:
            evidence += shown(
                "Longest wait", self._facts.setting("crashLoopBackOff.maxContainerRestartPeriod")
            )
        is_meant = self._container.is_sidecar or self._container.restarts_by_rule(run.exit_code)
        if run.succeeded and ending.cause == "Exited" and not is_meant:
            remedy = "For work that is meant to end, set restartPolicy to OnFailure or Never."
        return self._planned(cause, summary, evidence, remedy)

    def _alive(self, run: Instance) -> Finding | None:
        container, health = self._container, self._now.health_of(run)
        began = self._facts.ago(run.started_at / 1e9)
        if health.failure:
            ending = ending_of(container, run, self._now, self._facts)
            grace = self._pod.spec.termination_grace_period_seconds if health.grace is None else health.grace
            again = rules.runs_again(self._pod.spec, container, run, self._now)
            coming = f"It is killed if it outlasts its grace period of {format_age(grace)}, and is"
            coming += " then started again" if again else " not started again"
            coming += (
                "." if again or not container.restart_policy_rules else ", unless a restart rule matches."
            )
            summary = f"{self._who} {ending.phrase}."
            return Finding(ending.cause, summary, coming, ending.evidence)
        if run.state == "unknown":
            return self._planned("StateUnknown", f"{self._who} is in a state the runtime does not know.", ())
        if container.lifecycle.post_start and not health.hook_done:
            summary = f"{self._who} started {began}, and its postStart hook has not returned yet."
            coming = "The agent waits for the hook, which has no time limit."
            return Finding("HookRunning", summary, coming, self._so_far(run))
        if (probe := container.startup_probe) and not health.started:
            summary = f"{self._who} started {began}, and has not passed its startup probe yet."
            coming = f"It is stopped if that fails {_times(probe.failure_threshold)} in a row."
            return self._probing("StartupProbePending", summary, "Startup", probe, run, coming)
        if container in self._pod.spec.init_containers and not container.is_sidecar:
            summary = f"{self._who} started {began}, and is still running."
            return Finding("InitRunning", summary, "The pod goes on once it exits with 0.", self._so_far(run))
        if (probe := container.readiness_probe) and not health.ready:
            summary = f"{self._who} runs, but is not ready: it has not passed its readiness probe."
            coming = "It is ready once that passes; a readiness probe never restarts it."
            return self._probing("NotReady", summary, "Readiness", probe, run, coming)
        return self._restarted(run)

    def _probing(
        self, cause: str, summary: str, kind: ProbeKind, probe: Probe, run: Instance, then: str
    ) -> Finding:
        said = ["(no failure is on record: it has yet to run, or that event is no longer kept)"]
        for event in self._events:
            if isinstance(event.cause, ProbeTryFailed) and event.cause.probe == kind:
                said = [*event.cause.output.splitlines()[:5], f"({self._facts.ago(event.last_time)})"]
        evidence = shown("Probe", describe_probe(probe)) + shown("Probe said", *said) + self._so_far(run)
        return Finding(cause, summary, f"The probe runs every {probe.period_seconds}s. {then}", evidence)

    def _so_far(self, run: Instance) -> tuple[Evidence, ...]:
        before = ""
        if len(self._runs) > 1:
            earlier = self._runs[1]
            phrase = ending_of(self._container, earlier, self._now, self._facts).phrase
            before = f"{phrase}, {self._facts.ago(earlier.finished_at / 1e9)}"
        return shown("Run before", before) + log_of(run, self._facts)

    def _restarted(self, run: Instance) -> Finding | None:
        """A crash loop is often caught between two crashes."""
        steady_in = rules.STEADY_SECONDS - (self._facts.wall - run.started_at / 1e9)
        if len(self._runs) < 2 or steady_in <= 0:
            return None
        ending = ending_of(self._container, self._runs[1], self._now, self._facts)
        summary = (
            f"{self._who} runs, but has been restarted {_times(run.attempt)}, last"
            f" {self._facts.ago(run.started_at / 1e9)}. Before that it {ending.phrase}."
        )
        coming = f"Its back-off is forgotten if it keeps running for another {format_age(steady_in)}."
        evidence = ending.evidence
        if not self._now.health_of(self._runs[1]).is_replaced:
            evidence += restart_evidence(self._pod.spec, self._container, self._runs[1])
        return Finding(RESTARTED, summary, f"{coming} {ending.remedy}".strip(), evidence)


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
