"""A pod with shareProcessNamespace, whose containers end with its sandbox."""

from nodeagent.testing import pod, wait_until
from tests.support.parity.demos.looking import events, join, run_pods
from tests.support.parity.demos.pod_states import container_id, kill, restarts, state_of, until
from tests.support.parity.history import History
from tests.support.parity.pod_view import conditions
from tests.support.parity.side import OURS, started


def test_both_ends_are_shown_at_once_when_the_runtime_reports_the_sandboxs_first():
    with started(OURS) as side:
        join(side)
        history = History(side.cluster)
        (found,) = run_pods(side, pod("shared", shareProcessNamespace=True))
        pid = side.lab.ask(lambda runtime: runtime.container_status(container_id(found))).pid
        with side.lab.path(f"/proc/{pid}/fd/1").open("wb"):  # its exit is reported once its output is closed
            kill(side, found, "sandbox")
            wait_until(lambda: not side.lab.ask(lambda runtime: runtime.sandboxes())[0].ready, "its end")
        until(side, "shared", restarts)

        def shown():
            return {
                (state_of(each), conditions(each)["PodReadyToStartContainers"]["status"])
                for each in history.pods["default"]
                if "containerStatuses" in each["status"]
            }

        assert ("terminated", "False") in shown()
        assert not shown() & {("running", "False"), ("terminated", "True")}
        assert not events(side, "shared", "Killing")

        # The second end is followed by a back-off, which the status with the new sandbox shows.
        kill(side, until(side, "shared", lambda found: state_of(found) == "running"), "sandbox")
        wait_until(lambda: ("CrashLoopBackOff", "True") in shown(), "the back-off")
        assert ("terminated", "True") not in shown()


def test_behind_an_init_container_the_end_is_still_shown_with_the_new_sandbox():
    with started(OURS) as side:
        join(side)
        history = History(side.cluster)
        init = pod("init", "true")["spec"]["containers"][0] | {"name": "init"}
        (found,) = run_pods(side, pod("shared", shareProcessNamespace=True, initContainers=[init]))
        kill(side, found, "sandbox")
        kill(
            side,
            until(side, "shared", lambda each: restarts(each) and state_of(each) == "running"),
            "sandbox",
        )

        def states_in_the_third_sandbox():
            versions = (each for each in history.pods["default"] if "containerStatuses" in each["status"])
            return [state_of(each) for each in versions if restarts(each, "init") == 2]

        assert wait_until(states_in_the_third_sandbox, "a third sandbox")[0] == "terminated"
