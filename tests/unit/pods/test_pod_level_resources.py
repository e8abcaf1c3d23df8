"""spec.resources: CPU and memory for a pod as a whole."""

import pytest

from nodeagent.config.settings import CgroupSettings
from nodeagent.host.seam import MachineFacts
from nodeagent.model.problem import Refusal
from nodeagent.pods import resources
from tests.support.pods import make_pod
from tests.support.sim import GIB, MIB

MACHINE = MachineFacts(2, GIB, 0, 1000, 0, 1, "amd64", "6.1")
LIMITS = {"limits": {"cpu": "200m", "memory": "50Mi"}}


def applied(pod, index=0):
    return resources.container_resources(pod, pod.spec.containers[index], CgroupSettings(), MACHINE, False)


def test_a_container_without_resources_gets_what_the_kubelet_gave_it():
    pod = make_pod("web", resources=LIMITS)
    own = applied(pod)
    assert (own.memory_limit, own.cpu_quota, own.cpu_shares) == (50 * MIB, 20000, 204)
    assert resources.qos_class(pod.spec) == "Guaranteed"


def test_containers_share_the_pods_limit_and_their_requests_become_its_own():
    asks = {"name": "a", "resources": {"requests": {"cpu": "50m"}, "limits": {"memory": "20Mi"}}}
    pod = make_pod("web", resources=LIMITS, containers=[asks, {"name": "b"}])
    cgroup = resources.pod_cgroup_limits(pod.spec, CgroupSettings(), MACHINE)
    assert (cgroup.memory, cgroup.cpu_quota, cgroup.cpu_shares) == (50 * MIB, 20000, 51)
    assert [applied(pod, index).memory_limit for index in (0, 1)] == [20 * MIB, 50 * MIB]
    assert resources.qos_class(pod.spec) == "Burstable"


def test_memory_that_no_container_claims_is_shared_out_in_the_oom_scores():
    pod = make_pod(
        "web", resources={"requests": {"memory": "512Mi"}}, containers=[{"name": "a"}, {"name": "b"}]
    )
    assert (applied(pod).oom_score_adj, resources.pod_requests(pod.spec)) == (750, {"memory": 512 * MIB})


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"limits": {"ephemeral-storage": "1Gi"}}, "only cpu, memory and huge pages"),
        ({"requests": {"memory": "5Mi"}}, "less than the containers request"),
        ({"limits": {"memory": "15Mi"}}, "less than the limit of a container"),
    ],
)
def test_resources_that_leave_no_room_for_the_containers_are_rejected(own, words):
    main = {"resources": {"requests": {"memory": "10Mi"}, "limits": {"memory": "20Mi"}}}
    with pytest.raises(Refusal, match=words):
        make_pod("web", resources=own, containers=[main])
