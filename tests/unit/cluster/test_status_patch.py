from msgspec import convert

from nodeagent.cluster.pods.status_patch import status_patch
from nodeagent.model.pod_status import Address, Condition, ContainerStatus, PodStatus


def stored(name, status="True", since="then", **more):
    return {"type": name, "status": status, "lastProbeTime": None, "lastTransitionTime": since, **more}


def test_a_final_phase_is_never_taken_back():
    assert status_patch(PodStatus("Running"), {"phase": "Failed"}) == {}
    assert status_patch(PodStatus("Failed"), {"phase": "Succeeded"}) == {}


def test_what_was_written_first_stays():
    ours = PodStatus("Running", (Condition("PodScheduled", "True", None, "now"),), start_time="now")
    theirs = {"phase": "Running", "startTime": "then", "conditions": [stored("PodScheduled")]}
    assert status_patch(ours, theirs) == {}


def test_only_our_own_conditions_are_changed_or_removed():
    theirs = [stored("Ready", "False", reason="Old"), stored("DisruptionTarget"), stored("PodResizePending")]
    ours = PodStatus("Running", (Condition("Ready", "True", None, "now"),))
    assert status_patch(ours, {"phase": "Running", "conditions": theirs})["conditions"] == [
        stored("Ready", since="now", reason=None),
        {"type": "PodResizePending", "$patch": "delete"},
    ]


def test_a_new_address_replaces_the_old_and_a_past_message_goes():
    ours = PodStatus("Running", pod_ip="10.0.0.2", pod_ips=(Address("10.0.0.2"),))
    theirs = {"phase": "Running", "message": "Waiting", "podIP": "10.0.0.1", "podIPs": [{"ip": "10.0.0.1"}]}
    assert status_patch(ours, theirs) == {
        "message": None,
        "podIP": "10.0.0.2",
        "podIPs": [{"ip": "10.0.0.2"}, {"$patch": "replace"}],
    }


def test_an_ended_pod_keeps_a_later_run_than_the_one_that_we_remember():
    run = convert(
        {"name": "main", "containerID": "x://old", "restartCount": 0, "image": "i", "imageID": ""}
        | {"state": {}, "lastState": {}, "ready": False, "started": False},
        ContainerStatus,
    )
    ours = PodStatus("Failed", (Condition("Ready", "False", None, "now"),), container_statuses=(run,))
    theirs = {"phase": "Failed", "containerStatuses": [{"name": "main", "restartCount": 1}]}
    assert status_patch(ours, theirs) == {}
    assert "containerStatuses" in status_patch(ours, theirs | {"containerStatuses": [{"name": "main"}]})
