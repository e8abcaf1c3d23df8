import pytest

from nodeagent.model.pod_status import (
    Condition,
    ContainerStatus,
    PodStatus,
    Running,
    State,
    Terminated,
    Waiting,
)
from nodeagent.model.pod_view import PodView
from nodeagent.server.pod_rows import pod_rows
from tests.support.pods import make_pod

POD = make_pod("web", initContainers=[{"name": "proxy", "restartPolicy": "Always"}, {"name": "prepare"}])
RUNNING = State(running=Running(""))
DONE = State(terminated=Terminated(0, "", "", "Completed"))
KILLED = State(terminated=Terminated(137, "", "", "OOMKilled"))
QUEUED = State(waiting=Waiting("PodInitializing"))
CRASHING = State(waiting=Waiting("CrashLoopBackOff", "back-off 10s"))


def row(phase, proxy, prepare, main, reason="", terminating=False):
    def container(name, state):
        return ContainerStatus(name, state, State(), state is RUNNING, state is RUNNING, 1, "", "")

    status = PodStatus(
        phase,
        (Condition("Initialized", "True" if prepare is DONE else "False", None, ""),),
        reason,
        init_container_statuses=(container("proxy", proxy), container("prepare", prepare)),
        container_statuses=(container("main", main),),
    )
    return pod_rows([PodView(POD, status, terminating)], None)[0]


@pytest.mark.parametrize(
    ("facts", "word"),
    [
        (("Pending", QUEUED, QUEUED, QUEUED), "Init:0/2"),
        (("Pending", RUNNING, RUNNING, QUEUED), "Init:1/2"),
        (("Pending", RUNNING, CRASHING, QUEUED), "Init:CrashLoopBackOff"),
        (("Running", RUNNING, DONE, RUNNING), "Running"),
        (("Running", RUNNING, DONE, CRASHING), "CrashLoopBackOff"),
        (("Failed", KILLED, DONE, KILLED), "OOMKilled"),
        (("Succeeded", KILLED, DONE, DONE), "Completed"),
        (("Failed", QUEUED, QUEUED, QUEUED, "OutOfcpu"), "OutOfcpu"),
        (("Running", RUNNING, DONE, RUNNING, "", True), "Terminating"),
    ],
)
def test_the_status_word_is_kubectls(facts, word):
    assert row(*facts).status == word


def test_sidecars_count_as_containers_and_the_cause_is_given():
    found = row("Running", RUNNING, DONE, CRASHING)
    assert (found.ready_containers, found.containers, found.message) == (1, 2, "back-off 10s")
