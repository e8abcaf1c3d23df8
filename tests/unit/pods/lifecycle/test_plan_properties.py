"""What holds of the plan for any state, likely or not."""

import random
from collections import Counter

import pytest

from nodeagent.config.settings import PodSettings
from nodeagent.cri.state import Sandbox
from nodeagent.model.causes import ProbeFailed, StepFailed, StopCause, StorageLimitEviction
from nodeagent.pods.lifecycle import steps
from nodeagent.pods.lifecycle.pod_actions import compute_pod_actions
from nodeagent.pods.lifecycle.state import WHOLE_POD, Health, Instance, PodFailure, PodState, StepBackoff
from tests.support.pods import make_pod

NOW = 1000
INITS = [{"name": "init"}, {"name": "sidecar", "restartPolicy": "Always"}]
MAINS = [{"name": "main"}, {"name": "hooked", "lifecycle": {"postStart": {"exec": {"command": ["true"]}}}}]
SPECS = [
    make_pod("pod", restartPolicy=policy, initContainers=inits, containers=MAINS, **deadline).spec
    for policy in ("Always", "OnFailure", "Never")
    for inits in ([], INITS)
    for deadline in ({}, {}, {"activeDeadlineSeconds": 100})
]


def any_runs(chance, name, sandboxes):
    runs = []
    for attempt in reversed(range(chance.choice([0, 1, 1, 1, 2, 3]) if sandboxes else 0)):
        states = ["exited"] if runs else ["running"] * 3 + ["exited"] * 3 + ["created", "aborted", "unknown"]
        home, state = sandboxes[-1 if chance.random() < 0.2 else 0], chance.choice(states)
        code, delay = chance.choice([0, 0, 1]), chance.choice([0, 10, 300])
        runs.append(
            Instance(f"{name}-{attempt}", name, attempt, home.id, state, exit_code=code, restart_delay=delay)
        )
    return tuple(runs)


def any_state(chance, spec):
    def rarely(share=0.08):
        return chance.random() < share

    count = chance.choice([0, 1, 1, 1, 1, 2])
    sandboxes = tuple(
        Sandbox(f"s{n}", "pod", "default", "uid", n, rarely(0.75 if n == count - 1 else 0.1), 0)
        for n in reversed(range(count))
    )
    names = [container.name for container in spec.all_containers()]
    instances = {name: runs for name in names if (runs := any_runs(chance, name, sandboxes))}
    ids = [run.id for runs in instances.values() for run in runs]
    return PodState(
        sandboxes,
        () if rarely() else ("10.0.0.2",),
        instances,
        ended={key: NOW - chance.choice([0, 5, 500]) for key in ids},
        health={
            key: Health(rarely(0.7), rarely(0.7), failure=ProbeFailed("no", "Liveness") if rarely() else None)
            for key in ids
        },
        backoffs={
            slot: StepBackoff(StepFailed("no", "Failed"), 1, NOW + 1)
            for slot in (WHOLE_POD, *names)
            if rarely()
        },
        busy=frozenset(slot for slot in (WHOLE_POD, *names) if rarely(0.05)),
        stopped_sandboxes=frozenset(each.id for each in sandboxes if not each.ready and rarely(0.8)),
        admitted_at=NOW - chance.choice([0, 50, 200]),
        failure=PodFailure(StorageLimitEviction("no room")) if rarely() else None,
        finished=rarely(0.15),
        unwanted=rarely(0.15),
        deleted=rarely(),
        purge=rarely(0.3),
    )


def check_start(step, spec, now):
    last, sandbox = now.latest(step.slot), now.sandboxes[0]
    assert sandbox.ready and not any(other.ready for other in now.sandboxes[1:])
    assert not (last and last.is_alive)
    assert step.attempt == (0 if last is None else last.attempt + last.has_run)
    if last and last.has_run and step.container in spec.containers:
        assert spec.restart_policy != "Never"
        assert spec.restart_policy == "Always" or last.exit_code or now.health_of(last).failure
        assert now.ended[last.id] + last.restart_delay <= NOW
    is_first_here = not any(
        (run := now.latest(other.name)) and run.sandbox_id == sandbox.id for other in spec.containers
    )
    if step.container in spec.containers and spec.init_containers and is_first_here:
        sidecar = now.latest("sidecar")
        assert sidecar.state == "running" and now.health_of(sidecar).started


def check(step, spec, now):
    is_ending = now.finished or now.is_leaving or now.failure
    assert str(step.cause)
    assert not step.cuts_short or isinstance(step.cause, StopCause), "a record must be able to keep it"
    if not isinstance(step, steps.FailPod):
        assert step.slot not in now.busy and step.slot not in now.backoffs
    match step:
        case steps.StartContainer():
            assert not is_ending
            check_start(step, spec, now)
        case steps.CreateSandbox():
            assert not is_ending and now.is_quiet and not now.busy
            assert all(sandbox.attempt < step.attempt for sandbox in now.sandboxes)
        case steps.StopContainer():
            assert now.health_of(step.instance).failure or step.instance.state == "unknown"
        case steps.StopPod():
            assert not now.busy and set(step.instances) == set(now.alive)
            assert step.for_good or not (
                now.ips and [s.ready for s in now.sandboxes] in ([True], [True, False])
            )
        case steps.FinishPod():
            assert now.is_quiet and not now.busy
        case steps.RemovePod():
            assert now.unwanted and now.finished and now.is_quiet and not now.busy
        case steps.Prune():
            assert not any(run.is_alive for run in step.instances)
            assert not any(run.sandbox_id in step.sandbox_ids for run in now.alive)
            assert (now.is_quiet and now.purge) or not any(
                run == now.latest(run.name) for run in step.instances
            )


def test_no_plan_doubles_revives_or_removes_what_runs():
    chance, kinds = random.Random(8), Counter()
    for _ in range(3000):
        spec = chance.choice(SPECS)
        now = any_state(chance, spec)
        plan = compute_pod_actions(spec, now, PodSettings(), NOW)
        assert plan.wake_at is None or plan.wake_at > NOW
        assert len({step.slot for step in plan.steps}) == len(plan.steps)
        if now.unwanted and not now.busy:
            assert plan.steps or plan.wake_at, "a removal must never stall"
        for step in plan.steps:
            kinds[type(step)] += 1
            check(step, spec, now)
    assert len(kinds) == 9, "every kind of step but Resize"


@pytest.mark.parametrize(
    ("home", "busy", "expected"),
    [("s1", (), [steps.Prune]), ("s1", ("main",), []), ("s0", (), [steps.StopPod])],
)
def test_of_two_ready_sandboxes_the_older_is_pruned_only_if_it_is_sure_to_be_empty(home, busy, expected):
    sandboxes = tuple(Sandbox(f"s{n}", "pod", "default", "uid", n, True, 0) for n in (1, 0))
    runs = {"main": (Instance("main-0", "main", 0, home, "running"),)}
    now = PodState(sandboxes, ("10.0.0.2",), runs, busy=frozenset(busy))
    plan = compute_pod_actions(make_pod("pod").spec, now, PodSettings(), NOW)
    assert [type(step) for step in plan.steps] == expected
