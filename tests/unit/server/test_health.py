import asyncio

from aiohttp.test_utils import make_mocked_request
from msgspec.structs import replace

from nodeagent.server.health import health_routes
from tests.support.sim import simulated


async def healthz(world, pod_loop_fault=str, root_dir_fault=str):
    handler = health_routes(world.view, world.host, pod_loop_fault, root_dir_fault)[0].handler
    await world.view.connected()

    async def ask(query=""):
        response = await handler(make_mocked_request("GET", f"/healthz{query}"))
        return response.status, response.text

    return ask


@simulated
async def test_a_healthy_node_answers_as_the_kubelet_does(world):
    ask = await healthz(world)
    assert await ask() == (200, "ok")
    checks = "[+]ping ok\n[+]runtime ok\n[+]syncloop ok\n[+]root-dir ok\n"
    assert await ask("?verbose") == (200, f"{checks}healthz check passed\n")


@simulated
async def test_a_runtime_that_is_down_fails_the_check_until_it_returns(world):
    ask = await healthz(world)
    world.runtime.stop()
    status, text = await ask()
    assert status == 500
    assert "[-]runtime failed: cannot reach" in text
    assert await ask("?exclude=runtime") == (200, "ok")
    world.runtime.start()
    await asyncio.sleep(2)
    assert await ask() == (200, "ok")


@simulated
async def test_a_runtime_that_hangs_fails_every_waiting_check_after_one_call(world):
    ask = await healthz(world)
    world.runtime.info = asyncio.Event().wait
    began = world.clock.monotonic()
    for status, text in await asyncio.gather(*(ask() for _ in range(5))):
        assert status == 500
        assert "no answer within 3 s" in text
    assert world.clock.monotonic() - began < 4


@simulated
async def test_a_runtime_that_says_it_is_not_ready_fails_the_check(world):
    ask = await healthz(world)
    world.runtime.description = replace(world.runtime.description, ready=False)
    assert (await ask())[0] == 500


@simulated
async def test_it_fails_when_pods_cannot_be_tended_though_the_runtime_is_well(world):
    ask = await healthz(world, lambda: "no cgroups", lambda: "/var/lib/kubelet is read-only")
    status, text = await ask()
    assert status == 500
    assert "[+]runtime ok\n[-]syncloop failed: no cgroups\n" in text
    assert "[-]root-dir failed: /var/lib/kubelet is read-only\n" in text


@simulated
async def test_it_fails_when_no_thread_takes_disk_work(world):
    ask = await healthz(world)
    world.host.offload = lambda _: asyncio.Event().wait()
    status, text = await ask()
    assert status == 500
    assert "[-]syncloop failed: no thread has been free" in text
