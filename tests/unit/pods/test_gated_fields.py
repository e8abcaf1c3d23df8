"""The pod fields behind feature gates. The results are those that kubelet 1.34.3 gave in a lab."""

import asyncio

import pytest

from nodeagent.config.gates import enabled_gates
from nodeagent.documents import Document
from nodeagent.model.problem import Refusal
from nodeagent.pods.manifests.decode import accepted_pod, read_static_pod
from nodeagent.pods.setup.env_files import MAX_FILE, MAX_LINE, MAX_VALUE, look_up
from nodeagent.pods.setup.hosts import host_names
from tests.support import sim_cluster
from tests.support.asking import questions, told
from tests.support.pods import NODE_NAME, SEEN, container, manifest
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent, is_finished
from tests.support.sim_cluster import api_pod, stored

ON = enabled_gates(
    dict.fromkeys(("ContainerRestartRules", "ContainerStopSignals", "EnvFiles", "HostnameOverride"), True)
)
LINUX = {"name": "linux"}
SCRATCH = [{"name": "v", "emptyDir": {}}]


def own(policy, operator=None, *codes, action="Restart"):
    rule = {"action": action, "exitCodes": {"operator": operator, "values": list(codes)}}
    return {"restartPolicy": policy} | ({"restartPolicyRules": [rule]} if operator else {})


def from_file(name="A", **fields):
    source = {"volumeName": "v", "path": "env", "key": name} | fields
    return {"name": name, "valueFrom": {"fileKeyRef": source}}


async def join(world, **spec):
    world.configure(gates=ON)
    return await sim_cluster.join(world, api_pod("job", **spec))


async def running(agent, attempt, name="main"):
    def is_that_run(_):
        status = agent.container("job", name)
        return status.state.running and status.restart_count == attempt

    await agent.until("job", is_that_run)
    return agent.process("job", name)


# Restart rules


@pytest.mark.parametrize(
    ("pod_policy", "fields", "codes", "phase"),
    [
        ("Never", own("Never", "In", 42), (42, 42, 0), "Succeeded"),
        ("Always", own("Never", "NotIn", 3), (0, 3), "Failed"),
        ("Always", own("OnFailure"), (1, 0), "Succeeded"),
        ("OnFailure", own("Never"), (1,), "Failed"),
    ],
)
@simulated
async def test_a_container_follows_its_own_rules_across_restarts_of_the_agent(
    world, pod_policy, fields, codes, phase
):
    agent, api = await join(world, restartPolicy=pod_policy, containers=[fields])
    for attempt, code in enumerate(codes):
        process = await running(agent, attempt)
        await stored(api, "job", lambda status: status["phase"] == "Running")
        await agent.stop()
        process.exit(code)
        await agent.start()
    status = await stored(api, "job", lambda status: status["phase"] == phase)
    assert status["containerStatuses"][0]["restartCount"] == len(codes) - 1
    assert [call for call in api.trace if call.status == 422] == []


@simulated
async def test_a_rule_keeps_the_back_off_and_why_names_it(world):
    agent, api = await join(world, restartPolicy="Never", containers=[own("Never", "In", 42)])
    why, _ = questions(agent)
    (await running(agent, 0)).exit(42)
    (await running(agent, 1)).exit(42)
    await asyncio.sleep(5)
    status = api.get(f"{sim_cluster.PODS}/job")["status"]
    assert status["phase"] == "Running"
    assert status["containerStatuses"][0]["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    assert "Restarts as: code 42 matches restartPolicyRules[0]: In [42]" in told(await why("job"))
    (await running(agent, 2)).exit(7)
    await agent.until("job", is_finished)
    assert "restartPolicy of main is Never and no restart rule matches code 7" in told(await why("job"))


@simulated
async def test_a_container_under_always_is_no_sidecar_and_keeps_its_pod_running(world):
    done = container("done", command=["true"])
    agent, _ = await join(world, restartPolicy="Never", containers=[own("Always"), done])
    (await running(agent, 0)).exit(0)
    await running(agent, 1)
    assert (agent.status("job").phase, agent.container("job", "done").restart_count) == ("Running", 0)


@pytest.mark.parametrize(
    ("pod_policy", "codes", "phase"), [("Never", (42, 0), "Running"), ("Always", (42, 1), "Failed")]
)
@simulated
async def test_an_init_container_is_restarted_by_a_rule_only_if_it_failed(world, pod_policy, codes, phase):
    init = container("init", **own("Never", "In", 0, 42))
    agent, api = await join(world, restartPolicy=pod_policy, initContainers=[init])
    for attempt, code in enumerate(codes):
        (await running(agent, attempt, "init")).exit(code)
    status = await stored(api, "job", lambda status: status["phase"] == phase)
    assert status["initContainerStatuses"][0]["restartCount"] == 1


@simulated
async def test_a_container_under_never_does_not_run_again_in_a_new_sandbox(world):
    agent, api = await join(world, containers=[container(), container("once", **own("Never"))])
    (await running(agent, 0, "once")).sandbox.die()
    await running(agent, 1)
    await asyncio.sleep(60)
    main, once = api.get(f"{sim_cluster.PODS}/job")["status"]["containerStatuses"]
    assert (list(main["state"]), list(once["state"]), once["restartCount"]) == (
        ["running"],
        ["terminated"],
        0,
    )


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        (own("Never", "In", 1, action="RestartAllContainers"), "action: Kubernetes 1.34 has no"),
        (own("Never", "Above", 1), "operator: Kubernetes 1.34 has no"),
        ({"restartPolicyRules": own("Never", "In", 1)["restartPolicyRules"]}, "Rules have no effect"),
        ({"lifecycle": {"stopSignal": "SIGNEW"}}, "so the image's stop signal applies"),
    ],
)
def test_what_a_gate_that_is_on_still_passes_over_is_named(fields, note):
    given = api_pod("job", restartPolicy="Never", containers=[fields])
    given["metadata"]["annotations"] = {"kubernetes.io/config.source": "api"}
    pod = accepted_pod(given, gates=ON)
    (said,) = pod.ignored
    assert note in said and not pod.spec.restarts(pod.spec.containers[0], 1)


# Env files


@pytest.mark.parametrize(
    ("content", "value"),
    [
        (b'# c\r\n  A=1\r\n K = "a b" #x \r\nK=2\nbad\n', b'"a b" #x'),
        (b"K=a \\\n   b\\\n\\\n c $(A)\n", b"a b  c $(A)"),
        (b"A=" + b"x" * (MAX_LINE - 2) + b"\nK=a=b", b"a=b"),
        (b"export K=1\n", None),
    ],
    ids=range(4),
)
def test_an_env_file_is_read_as_by_the_kubelet(content, value):
    assert look_up(content, {b"K"}).get(b"K") == value


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"A=1\nsecret\nK=1", "line 2 is not NAME=value"),
        (b"=secret", "line 1 is not NAME=value"),
        (b"K=secret\\\n\nmore", "line 2 is blank or a comment"),
        (b"K=secret\\\n", "ends in a backslash"),
        (b"A=" + b"x" * (MAX_LINE - 1) + b"\nK=1", "line 1 has 64 KiB"),
        ((b"A=" + b"x" * 1021 + b"\n") * (MAX_FILE >> 10) + b"K=1", "only its first 1 MiB"),
    ],
    ids=range(6),
)
def test_a_fault_in_an_env_file_is_named_without_its_content(content, fault):
    with pytest.raises(ValueError, match=fault) as caught:
        look_up(content, {b"K"})
    assert "secret" not in str(caught.value)


@simulated
async def test_a_container_waits_until_its_env_file_is_mended(world):
    variables = [from_file("A"), {"name": "B", "value": "kept"}, from_file("B", optional=True)]
    main = container(env=variables, args=["$(A)"], volumeMounts=[{"name": "v", "mountPath": "/v"}])
    agent, api = await join(world, containers=[main], volumes=SCRATCH)
    uid = api.get(f"{sim_cluster.PODS}/job")["metadata"]["uid"]
    path = f"{world.settings.value.root_dir}/pods/{uid}/volumes/kubernetes.io~empty-dir/v/env"

    async def waits_for(cause):
        def message():
            return agent.status("job") and agent.container("job").state.waiting.message

        await until(lambda: cause in (message() or ""))
        assert "secret" not in message() + str(agent.core.journal.events())

    await waits_for("couldn't parse env file: env in volume v: No such file")
    for content, cause in (
        (b"A=\n", "an empty value counts as missing"),
        (b"\xef\xbb\xbfA=secret\n", "byte order mark"),
        (b"\xef\xbb\xbf# note\r\nA=secret\r\n", "with #. The file starts with a byte order mark"),
        ("A=secret".encode("utf-16"), "or set optional. The file starts with a byte order mark"),
        (b"A=secret\xff\n", "is not text"),
        (b"A=secret" + b"x" * MAX_VALUE, "exceeds maximum size of 32KB"),
    ):
        world.files.write(path, content)
        await waits_for(cause)
    world.files.write(path, b"A=$(B)\n")
    config = (await running(agent, 0)).config
    assert (config.env["A"], config.env["B"], config.args) == ("$(B)", "kept", ("$(B)",))


# Host names and stop signals


@pytest.mark.parametrize(("name", "wanted"), [("a.example", "a.example"), ("a" * 62 + ".b", "a" * 62)])
def test_an_override_takes_the_place_of_hostname_and_subdomain(name, wanted):
    pod = accepted_pod(api_pod("web", hostname="h", subdomain="s", hostnameOverride=name), gates=ON)
    assert host_names(pod, "cluster.local") == (wanted,)


@simulated
async def test_a_runtime_that_knows_the_stop_signal_has_it_shown(world):
    agent, api = await join(world, os=LINUX, containers=[{"lifecycle": {"stopSignal": "SIGRTMIN+3"}}])
    status = await stored(api, "job", lambda status: status["phase"] == "Running")
    assert status["containerStatuses"][0]["stopSignal"] == "SIGRTMIN+3"
    assert "FieldIgnored" not in {event.reason for event in agent.core.journal.events()}


# Static pods


def read(gates, **spec):
    return read_static_pod(Document(manifest("web", **spec)), "web.yaml", NODE_NAME, SEEN, gates=gates)


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"hostnameOverride": "Upper"}, "hostnameOverride: 'Upper' is not valid"),
        ({"hostnameOverride": "a" * 32 + "." + "b" * 32}, "Write up to 64"),
        ({"hostnameOverride": "a", "hostNetwork": True}, "cannot go with hostNetwork"),
        ({"hostnameOverride": "a", "setHostnameAsFQDN": True}, "cannot go with setHostnameAsFQDN"),
        ({"containers": [{"lifecycle": {"stopSignal": "SIGINT"}}]}, "stopSignal: needs spec.os.name"),
        ({"containers": [{"lifecycle": {"stopSignal": "INT"}}], "os": LINUX}, "'INT' is not valid"),
        ({"containers": [{"env": [from_file()]}]}, "volumeName: there is no emptyDir volume 'v'"),
        ({"containers": [{"env": [from_file(path="../a")]}], "volumes": SCRATCH}, "path: '../a' is not"),
        ({"containers": [{"env": [from_file(key="a=b")]}], "volumes": SCRATCH}, "key: 'a=b' is not valid"),
    ],
)
def test_an_invalid_field_rejects_a_manifest_only_while_its_gate_is_on(spec, fault):
    with pytest.raises(Refusal, match=fault):
        read(ON, **spec)
    assert any(fault in str(warning) for warning in read(frozenset(), **spec)[1])


def test_a_static_pod_has_no_restart_rules_even_with_the_gate():
    with pytest.raises(Refusal, match="not for static pods"):
        read(ON, containers=[own("Never")])
    rules = own("Never", "In", 1)["restartPolicyRules"]
    pod, (warning,) = read(ON, restartPolicy="Never", containers=[{"restartPolicyRules": rules}])
    assert "has no effect in a static pod" in str(warning)
    assert not pod.spec.restarts(pod.spec.containers[0], 1)


@simulated
async def test_turning_the_gates_on_restarts_no_static_pod_and_holds_for_its_next_run(world):
    agent = await SimAgent(world).start()
    agent.add("job", os=LINUX, hostnameOverride="other", containers=[{"lifecycle": {"stopSignal": "SIGINT"}}])
    before = await running(agent, 0)
    assert (before.sandbox.config.hostname, before.config.stop_signal) == (f"job-{NODE_NAME}", "")
    world.configure(gates=ON)
    await agent.restart()
    await asyncio.sleep(60)
    assert agent.process("job") is before and before.state == "running"
    before.sandbox.die()
    after = await running(agent, 1)
    assert (after.sandbox.config.hostname, after.config.stop_signal) == ("other", "SIGINT")
