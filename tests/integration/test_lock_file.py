"""--lock-file and --exit-on-lock-contention, beside the real kubelet."""

from nodeagent.lab.blueprint import DROP_INS
from nodeagent.testing import LabAgent, wait_until
from tests.support.parity.side import KUBELET, started

LOCK = "--lock-file=/run/kubelet.lock"
GIVE_WAY = "--exit-on-lock-contention"


def test_the_agent_and_the_kubelet_take_the_node_from_each_other():
    with started(KUBELET, cluster=False) as side:
        side.start(LOCK, GIVE_WAY)
        agent = LabAgent(side.lab).start(LOCK, GIVE_WAY)
        assert side.process.wait(30) == 0
        side.spawn(LOCK)
        assert agent.process.wait(30) == 0 and "Another program has opened" in agent.log
        wait_until(lambda: side.get("/healthz"), "the kubelet to serve", 90)


def test_it_waits_for_the_lock_and_an_observer_does_not_touch_it(lab, agent):
    agent.start(LOCK, GIVE_WAY)
    observer = LabAgent(lab, "observer").start("--observe-only", "--kubeconfig=/absent", LOCK, GIVE_WAY)
    assert observer.stop() == 0 and agent.get("/healthz").status == 200
    agent.stop()

    agent.start(LOCK)
    second = LabAgent(lab, "second")
    for is_stopped in (True, False):
        second.spawn(LOCK)
        second.wait_for_log("Waiting for the lock")
        if is_stopped:
            assert second.stop() == 0
    assert agent.get("/healthz").status == 200
    agent.stop()
    wait_until(lambda: second.get("/healthz"), "the second agent to answer")
    second.stop()


def test_a_lock_file_that_cannot_be_made_stops_the_start(lab, agent):
    done = lab.run(*agent.program, "--config-dir", DROP_INS, "--lock-file=/absent/lock", check=False)
    assert done.returncode == 1 and "/absent/lock: --lock-file: cannot be locked" in done.stderr
