"""What becomes of the answers that probes and hooks get over the network."""

import asyncio

import pytest

from nodeagent.host.network import BadHost, HttpAnswer, PlainAnswer
from nodeagent.sim.network import SimNetwork
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import join

PROBE = {"httpGet": {"port": 80}, "periodSeconds": 1, "failureThreshold": 1}
HEADERS = [{"name": "authorization", "value": "secret"}, {"name": "Cookie", "value": "c"}]
HOOK = {"httpGet": {"scheme": "HTTPS", "host": "127.0.0.1", "port": 80, "httpHeaders": HEADERS}}


@pytest.fixture
def serve(monkeypatch):
    def serve(answer):
        async def http_get(_, request, timeout):
            asked.append(request)
            if isinstance(outcome := answer(request), Exception):
                raise outcome
            return outcome

        asked = []
        monkeypatch.setattr(SimNetwork, "http_get", http_get)
        return asked

    return serve


@pytest.mark.parametrize(
    ("outcome", "reason", "words"),
    [
        (HttpAnswer(500, flaw="cut"), "Unhealthy", "Liveness probe errored: the status is 500"),
        (BadHost("no name"), "Unhealthy", "Liveness probe errored: no name"),
        (
            HttpAnswer(302, b"Found"),
            "ProbeWarning",
            "Liveness probe warning: Probe terminated redirects, Response body: Found",
        ),
    ],
)
@simulated
async def test_a_doubtful_result_is_reported_and_kills_nothing(world, serve, outcome, reason, words):
    serve(lambda _: outcome)
    agent = await SimAgent(world).start()
    agent.add("web", containers=[{"livenessProbe": PROBE}])
    await agent.until("web")
    await asyncio.sleep(5)
    assert agent.messages(reason)[0].startswith(words)
    assert not agent.messages("Killing")


@simulated
async def test_a_body_that_breaks_off_is_asked_for_again_at_once(world, serve):
    asked = serve(lambda _: HttpAnswer(200, flaw="cut" if len(asked) % 3 else ""))
    agent = await SimAgent(world).start()
    agent.add("web", containers=[{"readinessProbe": PROBE}])
    await agent.until("web")
    assert not agent.messages("Unhealthy")


@simulated
async def test_an_https_hook_falls_back_to_http_without_its_authorization(world, serve):
    asked = serve(lambda request: PlainAnswer("plain") if request.tls else HttpAnswer(500, flaw="cut"))
    agent = await SimAgent(world).start()
    agent.add("web", containers=[{"lifecycle": {"postStart": HOOK, "preStop": HOOK}}])
    await agent.until("web")
    agent.remove("web")
    await until(lambda: not agent.core.manager.pods())
    assert [(request.tls, len(request.headers)) for request in asked] == [(True, 2), (False, 1)] * 2
    assert asked[1].headers == (("Cookie", "c"),)
    assert agent.messages("LifecycleHTTPFallback", "FailedPreStopHook")[0].startswith(
        "request to HTTPS lifecycle hook 127.0.0.1:80 got HTTP response, retry with HTTP succeeded"
    )
    assert agent.registry.get_sample_value("kubelet_lifecycle_handler_http_fallbacks_total") == 2


@simulated
async def test_a_probe_never_falls_back_nor_a_hook_after_another_failure(world, serve):
    asked = serve(lambda request: OSError("bad handshake") if request.hook else PlainAnswer("plain"))
    agent = await SimAgent(world).start()
    agent.add("probed", containers=[{"readinessProbe": PROBE | HOOK}])
    agent.add("hooked", containers=[{"lifecycle": {"postStart": HOOK}}])
    await until(lambda: agent.messages("Unhealthy") and agent.messages("FailedPostStartHook"))
    assert all(request.tls for request in asked)


@simulated
async def test_without_a_cluster_a_pod_on_the_nodes_network_may_listen_on_loopback_only(world, serve):
    serve(lambda request: HttpAnswer(200) if request.host == "127.0.0.1" else ConnectionRefusedError("no"))
    agent = await SimAgent(world).start()
    agent.add("host", hostNetwork=True, containers=[{"readinessProbe": PROBE}])
    agent.add("own", containers=[{"readinessProbe": PROBE}])
    await agent.until("host")
    await until(lambda: agent.messages("Unhealthy"))
    assert not agent.status("own").holds("Ready")


@simulated
async def test_in_a_cluster_even_without_a_kubeconfig_it_is_probed_on_the_nodes_address_only(world, serve):
    asked = serve(lambda request: ConnectionRefusedError("no"))
    agent, _ = await join(world)
    agent.add("host", hostNetwork=True, containers=[{"readinessProbe": PROBE}])
    await until(lambda: agent.messages("Unhealthy"))
    assert {request.host for request in asked} == {agent.core.node.value.ips[0]}


@pytest.mark.parametrize("has_status", [True, False])
@simulated
async def test_a_pre_stop_hook_that_outlasts_the_grace_period_fails_only_without_a_status(
    world, monkeypatch, has_status
):
    async def http_get(_, request, timeout):
        if request.tls:
            await asyncio.sleep(10)
            raise PlainAnswer("plain")
        await asyncio.sleep(timeout)
        if has_status:
            return HttpAnswer(200, flaw="late")
        raise TimeoutError("silent")

    monkeypatch.setattr(SimNetwork, "http_get", http_get)
    agent = await SimAgent(world).start()
    agent.add("web", terminationGracePeriodSeconds=30, containers=[{"lifecycle": {"preStop": HOOK}}])
    await agent.until("web")
    began = asyncio.get_running_loop().time()
    agent.remove("web")
    await until(lambda: not agent.core.manager.pods())
    assert 30 <= asyncio.get_running_loop().time() - began < 39
    assert len(agent.messages("FailedPreStopHook")) == (0 if has_status else 1)


@pytest.mark.parametrize(("fails", "left"), [("", {"Startup"}), ("/live", {"Startup", "Liveness"})])
@simulated
async def test_a_container_that_is_over_keeps_the_series_of_probes_that_gave_a_verdict(
    world, serve, fails, left
):
    serve(lambda request: HttpAnswer(500 if fails and request.path == fails else 200))
    live = PROBE | {"httpGet": {"port": 80, "path": "/live"}, "initialDelaySeconds": 5}
    probes = {"startupProbe": PROBE, "readinessProbe": PROBE, "livenessProbe": live}
    agent = await SimAgent(world).start()
    agent.add(
        "web",
        restartPolicy="Never",
        containers=[{"command": ["sleep", "20"]} | probes, {"name": "other", "readinessProbe": PROBE}],
    )
    await agent.until("web", lambda _: agent.container("web").state.terminated)
    counted = (sample.labels for each in agent.core.probe_registry.collect() for sample in each.samples)
    assert {(labels["container"], labels["probe_type"]) for labels in counted} == {
        ("other", "Readiness"),
        *(("main", kind) for kind in left),
    }
