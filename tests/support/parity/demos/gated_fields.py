"""The differences in the pod fields that are behind feature gates."""

from nodeagent.testing import is_ready, pod
from tests.support.parity.demos import Shared
from tests.support.parity.demos.looking import happens, static_pod
from tests.support.parity.demos.pod_states import kill, phase, restarts, state_of, status_of, until
from tests.support.parity.demos.running_pods import IN_SCRATCH, SCRATCH, helper, shell
from tests.support.parity.pod_view import has_ended

GATES = ("ContainerRestartRules", "EnvFiles")
gates_on = Shared(
    settings={"featureGates": dict.fromkeys(GATES, True)},
    api_server_flags=("--feature-gates=" + ",".join(f"{gate}=true" for gate in GATES),),
)
gates_off = Shared(cluster=False)


def _within(side, name, condition, seconds=30):
    def found():
        return until(side, name, bool)

    happens(lambda: condition(found()), seconds)
    return found()


@gates_on
def never_in_a_new_sandbox(side):
    manifest = pod("once")
    manifest["spec"]["containers"].append(helper("once", "true", restartPolicy="Never"))
    side.cluster.run_pod(manifest)
    kill(side, until(side, "once", lambda p: state_of(p, "once") == "terminated"), "sandbox")
    until(side, "once", restarts)
    return {"runs again": bool(restarts(_within(side, "once", lambda p: restarts(p, "once"), 10), "once"))}


@gates_on
def restartable_under_never(side):
    rule = {"action": "Restart", "exitCodes": {"operator": "In", "values": [0]}}
    sick = shell("false") | {"periodSeconds": 2, "failureThreshold": 1, "timeoutSeconds": 9}
    ruled = {"restartPolicy": "Never", "restartPolicyRules": [rule], "livenessProbe": sick}
    side.cluster.run_pod(pod("probe", container=ruled, restartPolicy="Never"))
    side.cluster.run_pod(pod("sandbox", container={"restartPolicy": "Always"}, restartPolicy="Never"))
    kill(side, until(side, "sandbox", is_ready), "sandbox")
    seen = {}
    for name in ("probe", "sandbox"):
        found = _within(side, name, lambda p: has_ended(p) or restarts(p))
        seen[name] = "runs again" if restarts(found) else f"{phase(found)}, {state_of(found)}"
    return seen


@gates_on
def large_env_file(side):
    writer = helper("write", "yes A=1 | head -n 300000 >/v/env; echo KEY=1 >>/v/env", **IN_SCRATCH)
    source = {"fileKeyRef": {"volumeName": "v", "path": "env", "key": "KEY"}}
    variable = {"env": [{"name": "KEY", "valueFrom": source}]}
    side.cluster.run_pod(pod("large", container=variable, initContainers=[writer], **SCRATCH))
    return state_of(until(side, "large", lambda p: status_of(p) and state_of(p) != "PodInitializing"))


@gates_off
def invalid_while_off(side):
    side.lab.add_manifest("no-os", pod("no-os", container={"lifecycle": {"stopSignal": "SIGUSR1"}}))
    return {"runs": happens(lambda: is_ready(static_pod(side, "no-os") or {}), 30)}
