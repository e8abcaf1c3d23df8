"""What happens next to a pod, and when: the planner's own answer, with the clock moved on."""

import math

from msgspec import structs

from nodeagent.explain.facts import Facts
from nodeagent.model.pod import Pod
from nodeagent.model.times import format_age
from nodeagent.pods.lifecycle import steps
from nodeagent.pods.lifecycle.pod_actions import compute_pod_actions
from nodeagent.pods.lifecycle.state import PodState

_DOINGS: dict[type[steps.Step], str] = {
    steps.CreateSandbox: "sets up the pod's volumes and sandbox",
    steps.StopPod: "stops the pod",
    steps.FinishPod: "releases the pod's volumes and cgroup",
    steps.RemovePod: "removes the pod and its files",
    steps.StartContainer: "starts the container",
    steps.RunPostStart: "runs the postStart hook",
    steps.StopContainer: "stops the container",
    steps.Prune: "removes old containers",
    steps.Resize: "applies the new resources",
}


def next_step(pod: Pod, now: PodState, slot: str, facts: Facts) -> tuple[steps.Step, float] | None:
    """The first that is planned for this slot if nothing else changes, and in how many seconds."""
    idle = structs.replace(now, busy=frozenset())
    time: float | None = facts.monotonic
    while time is not None:
        plan = compute_pod_actions(pod.spec, idle, facts.config.settings.pods, time)
        if step := next((step for step in plan.steps if step.slot == slot), None):
            return step, time - facts.monotonic
        if any(isinstance(step, steps.FailPod) for step in plan.steps):
            return plan.steps[0], time - facts.monotonic
        time = plan.wake_at
    return None


def outlook(pod: Pod, now: PodState, slot: str, facts: Facts) -> tuple[str, float | None]:
    """A sentence, and the seconds until it comes true."""
    found = next_step(pod, now, slot, facts)
    if found is None:
        return "Nothing is planned.", None
    step, wait = found
    if isinstance(step, steps.FailPod):
        return f"The agent fails the pod {when(wait)}: {step.cause}.", wait
    if slot in now.backoffs:
        return f"The agent tries again {when(wait)}.", wait
    text = f"The agent {_DOINGS[type(step)]} {when(wait)}."
    if isinstance(step, steps.StartContainer) and step.attempt and step.restart_delay:
        text += f" If that run ends early too, the next wait is {format_age(step.restart_delay)}."
    return text, wait


def when(seconds: float) -> str:
    return f"in {format_age(math.ceil(seconds))}" if seconds > 0 else "now"
