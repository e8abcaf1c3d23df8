"""What the simulated runtime offers beyond the contract of tests/support/runtime_contract.py."""

import asyncio

import pytest

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unavailable
from nodeagent.cri.requests import LinuxResources, RegistryAuth
from nodeagent.sim.images import EMPTY_LAYER, ROOT, SNAPSHOTS, Storage
from nodeagent.sim.programs import Behaviour, guess
from nodeagent.sim.registry import Layer, SimRegistry
from nodeagent.sim.runtime import SimRuntime
from tests.support.runtime_contract import BUSYBOX, Subject
from tests.support.sim import DAY, GIB, MIB, simulated

FOR_EVER = ("httpd",)


async def running(world, behaviour=None, command=FOR_EVER, **fields):
    world.runtime.preload(BUSYBOX, MIB)
    if behaviour:
        world.runtime.behave(behaviour)
    maker = Subject(world.runtime)
    sandbox_id = await maker.sandbox()
    return sandbox_id, await maker.start(sandbox_id, command, **fields)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ((), Behaviour()),
        (("nginx", "-g"), Behaviour()),
        (("/bin/true",), Behaviour(0, 0)),
        (("false",), Behaviour(0, 1)),
        (("sleep", "1.5"), Behaviour(1.5, 0)),
        (("sleep", "infinity"), Behaviour()),
        (("sh", "-c", "echo 'a b'; sleep 2\nsleep 3 && exit 4; sleep 9"), Behaviour(5, 4, output=("a b",))),
        (("sh", "-c", "false && sleep 5"), Behaviour(0, 1)),
        (("sh", "-c", "echo up; while true; do sleep 1; done"), Behaviour(output=("up",))),
    ],
)
def test_behaviour_is_guessed_from_simple_commands(command, expected):
    assert guess(command) == expected


@simulated
async def test_latest_fitting_rule_wins(world):
    world.runtime.behave(Behaviour(1, 1))
    world.runtime.behave(Behaviour(10, 2), pod="w*", container="main")
    world.runtime.behave(Behaviour(1, 3), pod="other")
    _, container_id = await running(world)
    await asyncio.sleep(DAY)
    status = await world.runtime.container_status(container_id)
    assert (status.exit_code, round((status.finished_at - status.started_at) / 1e9)) == (2, 10)


@simulated
async def test_cpu_follows_the_clock_up_to_the_quota_and_never_runs_backwards(world):
    limits = LinuxResources(cpu_quota=50_000, cpu_period=100_000)
    sandbox_id, container_id = await running(world, Behaviour(millicores=2000), resources=limits)
    await asyncio.sleep(100)
    world.runtime.behave(Behaviour(millicores=100))
    await asyncio.sleep(100)
    [usage] = await world.runtime.container_usage(1)
    assert usage.cpu.nanoseconds == pytest.approx(60e9, rel=0.001)
    machine, status = world.host.machine, await world.runtime.container_status(container_id)
    assert machine.cgroup_usage(machine.cgroup_of(status.pid)).cpu_nanoseconds == usage.cpu.nanoseconds
    await world.runtime.remove_container(container_id)
    assert (await world.runtime.sandbox_usage(sandbox_id, 1)).cpu.nanoseconds >= usage.cpu.nanoseconds


@simulated
async def test_growing_past_the_memory_limit_is_an_oom_kill_that_a_pid_watch_sees(world):
    leak = Behaviour(memory=10 * MIB, memory_growth=MIB)
    _, container_id = await running(world, leak, resources=LinuxResources(memory_limit=70 * MIB))
    exited = asyncio.Event()
    world.host.machine.on_exit((await world.runtime.container_status(container_id)).pid, exited.set)
    await exited.wait()
    status = await world.runtime.container_status(container_id)
    assert (status.exit_code, status.reason) == (137, "OOMKilled")
    assert world.clock.elapsed() == pytest.approx(60, abs=0.1)


@simulated
async def test_stop_returns_as_soon_as_the_container_obeys(world):
    _, container_id = await running(world, Behaviour(stop_seconds=7))
    await world.runtime.stop_container(container_id, 30)
    assert world.clock.elapsed() == pytest.approx(7, abs=0.1)
    assert (await world.runtime.container_status(container_id)).exit_code == 0


@simulated
async def test_dead_pause_process_leaves_the_containers_running(world):
    sandbox_id, _ = await running(world)
    world.host.machine.exit((await world.runtime.sandbox_status(sandbox_id)).pid)
    assert [sandbox.ready for sandbox in await world.runtime.sandboxes()] == [False]
    assert [container.state for container in await world.runtime.containers()] == ["running"]


@simulated
async def test_probes_and_execs_follow_health(world):
    world.runtime.pod_cidr = "10.1.0.0/24,fd00::/64"
    sandbox_id, container_id = await running(world, Behaviour(healthy_after=5, ports=(80,)))
    assert (await world.runtime.sandbox_status(sandbox_id)).ips == ("10.1.0.2", "fd00::2")

    async def health():
        return world.runtime.answers("fd00::2", 80), (
            await world.runtime.exec(container_id, ["x"], 1)
        ).exit_code

    assert await health() == (False, 1)
    await asyncio.sleep(6)
    assert await health() == (True, 0)
    assert not world.runtime.answers("10.1.0.2", 81)
    assert not world.runtime.answers("10.1.0.3", 80)
    world.runtime.behave(Behaviour(healthy=False))
    assert await health() == (False, 1)


@simulated
async def test_log_cuts_long_lines_and_follows_a_rename_until_reopened(world):
    _, container_id = await running(world)
    log = world.runtime.container(container_id).log
    world.files.rename(log.path, f"{log.path}.1")
    log.write("x" * 16385, "stderr")
    await world.runtime.reopen_log(container_id)
    log.write("")
    old = [line.split(b" ")[1:] for line in world.files.read(f"{log.path}.1").splitlines()]
    assert old == [[b"stderr", b"P", b"x" * 16384], [b"stderr", b"F", b"x"]]
    assert world.files.read(log.path) == b"2026-01-01T00:00:00.000000000Z stdout F \n"


@simulated
async def test_shared_layers_take_space_once_and_unpacked_ones_outlive_the_image(world):
    world.host.add_disk(ROOT, GIB)
    runtime = world.runtime
    empty = world.files.disk(ROOT).used
    base = Layer("base", 10 * MIB, unpacked=30 * MIB)
    first = runtime.preload("a", layers=[base, Layer("a", MIB)])
    second = runtime.preload("b", layers=[base])
    assert (world.files.disk(ROOT).used - empty, (await runtime.image("a")).size) == (42 * MIB, 11 * MIB)
    await runtime.remove_image(first)
    assert world.files.disk(ROOT).used - empty == 40 * MIB
    maker = Subject(runtime)
    await maker.create(await maker.sandbox(), image="b")
    await runtime.remove_image(second)
    assert world.files.disk(ROOT).used - empty == 30 * MIB + 2 * EMPTY_LAYER
    await maker.clean_up()
    assert world.files.disk(ROOT).used == empty


@simulated
async def test_split_layout_reports_and_fills_two_disks(world):
    world.host.add_disk(ROOT, GIB)
    world.runtime = SimRuntime(world.host, world.clock, Storage(containers="/var/lib/writable"))
    await running(world, Behaviour(written=50 * MIB))
    filesystems = await world.runtime.image_filesystems()
    [images], [containers] = filesystems.images, filesystems.containers
    assert (images.mountpoint, images.used_bytes // MIB) == (SNAPSHOTS, 1)
    assert (containers.mountpoint, containers.used_bytes // MIB) == ("/var/lib/writable", 50)
    assert (world.files.disk(ROOT).used // MIB, world.files.disk("/").used // MIB) == (2, 50)


@simulated
async def test_writable_layer_grows_unasked_until_the_disk_is_full(world):
    world.host.add_disk(ROOT, 100 * MIB)
    _, container_id = await running(world, Behaviour(write_growth=MIB))
    await world.files.wait_for_disk(ROOT, lambda disk: disk.available == 0)
    assert world.clock.elapsed() == pytest.approx(98, abs=1)
    await world.runtime.remove_container(container_id)
    assert world.files.disk(ROOT).used < 3 * MIB


@simulated
async def test_pull_takes_time_checks_credentials_and_moves_the_tag(world):
    runtime, auth = world.runtime, RegistryAuth("me", "secret")
    old = await runtime.pull_image("app", None, None)
    new = runtime.registry.publish("app", 5 * MIB, seconds=40, auth=auth)
    with pytest.raises(RuntimeFailure, match="401"):
        await runtime.pull_image("app", None, None)
    assert await runtime.pull_image("docker.io/library/app:latest", auth, None) == new
    assert world.clock.elapsed() == pytest.approx(40, abs=0.5)
    assert ((await runtime.image("app")).id, (await runtime.image(old)).tags) == (new, ())
    runtime.registry.refuse("app")
    with pytest.raises(RuntimeNotFound):
        await runtime.pull_image("app", auth, None)


@simulated
async def test_pull_that_does_not_fit_leaves_nothing_behind(world):
    world.host.add_disk(ROOT, 15 * MIB)
    world.runtime.registry.publish("big", 10 * MIB)
    before = world.files.disk(ROOT)
    with pytest.raises(RuntimeFailure, match="no space left on device"):
        await world.runtime.pull_image("big", None, None)
    assert (world.files.disk(ROOT), await world.runtime.image("big")) == (before, None)


@simulated
async def test_outage_ends_calls_in_flight_and_loses_exit_codes(world):
    _, container_id = await running(world, Behaviour(exit_after=20))
    world.runtime.registry.publish("slow", seconds=500)
    asyncio.get_running_loop().call_later(5, world.runtime.stop)
    with pytest.raises(Unavailable):
        await world.runtime.pull_image("slow", None, None)
    assert world.clock.elapsed() < 6
    await asyncio.sleep(60)
    world.runtime.start()
    status = await world.runtime.container_status(container_id)
    assert (status.exit_code, status.reason) == (255, "Unknown")


@simulated
async def test_reboot_leaves_everything_listed_and_nothing_running(world):
    _, container_id = await running(world)
    world.runtime.reboot()
    assert [sandbox.ready for sandbox in await world.runtime.sandboxes()] == [False]
    assert (await world.runtime.container_status(container_id)).exit_code == 255


@simulated
async def test_frozen_sandbox_hangs_the_listings_of_usage_until_it_thaws(world):
    runtime = world.runtime
    (frozen, _), (other, _) = await running(world), await running(world)
    runtime.freeze(frozen)
    for call in (runtime.all_sandbox_usage, runtime.container_usage):
        with pytest.raises(TimedOut):
            await call(3)
    assert len(await runtime.container_usage(3, other)) == 1
    asyncio.get_running_loop().call_later(1, runtime.freeze, frozen, False)
    assert len(await runtime.all_sandbox_usage(3)) == 2


@simulated
async def test_failed_call_does_nothing_and_a_timed_out_one_is_done(world):
    runtime, maker = world.runtime, Subject(world.runtime)
    runtime.faults.fail("run_sandbox")
    runtime.faults.time_out("run_sandbox")
    for error, count in ((RuntimeFailure, 0), (TimedOut, 1)):
        with pytest.raises(error):
            await maker.sandbox()
        assert len(await runtime.sandboxes()) == count
    runtime.faults.fail("images", times=None)
    for _ in range(3):
        with pytest.raises(RuntimeFailure):
            await runtime.images()
    runtime.faults.heal()
    assert await runtime.images()
    with pytest.raises(ValueError, match="RunPodSandbox"):
        runtime.faults.fail("RunPodSandbox")


@simulated
async def test_lowest_free_address_is_given_out_until_there_is_none(world):
    runtime, maker = world.runtime, Subject(world.runtime)
    await runtime.set_pod_cidr("10.1.0.0/29")
    ids = [await maker.sandbox() for _ in range(5)]
    with pytest.raises(RuntimeFailure, match="no IP addresses"):
        await maker.sandbox()
    await runtime.stop_sandbox(ids[3])
    await runtime.remove_sandbox(ids[1])
    await runtime.set_pod_cidr("10.1.0.0/28")
    given = [runtime.sandbox(await maker.sandbox()).ips for _ in range(3)]
    assert given == [("10.1.0.3",), ("10.1.0.5",), ("10.1.0.7",)]


def test_an_image_keeps_the_id_and_digest_that_settings_and_manifests_name_it_by():
    content = SimRegistry().resolve("docker.io/library/busybox:1", None).content
    assert content.id == "sha256:1a22e84118cefe9056e5d26b4c321c2fe3992bf96e9c9463a5a99f10734cd509"
    assert content.digest == "sha256:92c625ce26b315a991c0d0602e059e2c956827ffc704da6212708b09426142f8"
