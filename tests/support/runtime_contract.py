"""What every implementation of the Runtime seam must do. It keeps the simulation true to containerd.

Each check takes a `Subject`. tests/unit/cri/test_contract.py runs them on the simulated runtime, directly
and over gRPC; tests/integration/test_runtime.py runs them on containerd, and by hand on CRI-O.
"""

import asyncio
import re
import uuid
from contextlib import nullcontext
from functools import partial

import pytest
from msgspec.structs import replace

from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unimplemented
from nodeagent.cri.requests import (
    ContainerConfig,
    IdRange,
    LinuxResources,
    Mount,
    Namespaces,
    SandboxConfig,
    Security,
)
from nodeagent.cri.state import OWNER_LABEL, POD_UID_LABEL, Change, Transition
from nodeagent.sim.programs import Behaviour

MIB = 1 << 20
UNKNOWN_ID = "f" * 64
BUSYBOX = "localhost/busybox:1"
SLEEP = ("sleep", "3600")
POLITE = ("sh", "-c", "trap 'exit 0' TERM; echo up; sleep 3600 & wait")
CHECKS = []


class Subject:
    """A runtime that has BUSYBOX, and the few things around it that the checks need.

    A subclass adds `add_image(name, alias, user) -> id`, `publish(path) -> (name, id)`, `read(path)`,
    `rename(old, new)`, and `expect(name, behaviour)`, which tells a simulation what a command really does.
    """

    tells_pids = True
    is_crio = False

    def __init__(self, runtime):
        self.runtime = runtime
        self.configs = {}

    async def sandbox(self, **fields):
        uid = str(uuid.uuid4())
        config = SandboxConfig(
            "web",
            "default",
            uid,
            log_directory=f"/var/log/pods/{uid}",
            labels={POD_UID_LABEL: uid, OWNER_LABEL: "/var/lib/kubelet"},
            cgroup_parent=f"/contract/{uid}",
        )
        return await self.run_sandbox(replace(config, **fields))

    async def run_sandbox(self, config):
        sandbox_id = await self.runtime.run_sandbox(config)
        self.configs[sandbox_id] = config
        return sandbox_id

    async def create(self, sandbox_id, command=SLEEP, name="main", image=BUSYBOX, **fields):
        sandbox = self.configs[sandbox_id]
        found = await self.runtime.image(image)
        config = ContainerConfig(
            name,
            found.id if found else image,
            image,
            command=command,
            labels={POD_UID_LABEL: sandbox.uid},
            log_path=f"{name}.log",
            **fields,
        )
        return await self.runtime.create_container(sandbox_id, config, sandbox)

    async def start(self, sandbox_id, command=SLEEP, **fields):
        container_id = await self.create(sandbox_id, command, **fields)
        await self.runtime.start_container(container_id)
        return container_id

    async def exited(self, container_id):
        async def status():
            found = await self.runtime.container_status(container_id)
            return found if found.state == "exited" else None

        return await eventually(status)

    async def log(self, container_id):
        path = (await self.runtime.container_status(container_id)).log_path

        async def text():
            return self.read(path)

        return await eventually(text)

    @property
    def not_found(self):
        """What the rarer calls raise for an unknown ID."""
        return RuntimeFailure if self.is_crio else RuntimeNotFound

    def as_listed(self, image_id):
        return image_id.removeprefix("sha256:") if self.is_crio else image_id

    async def has_events(self):
        return not self.is_crio and not (await self.runtime.info()).is_containerd_before(1, 7)

    async def stop_sandbox(self, sandbox_id):
        """CRI-O would give its containers until the call's deadline, so the agent too stops them first."""
        if self.is_crio:
            for container in await self.runtime.containers():
                if container.sandbox_id == sandbox_id:
                    await self.runtime.stop_container(container.id, 0)
        await self.runtime.stop_sandbox(sandbox_id)

        async def is_shown():
            listed = await self.runtime.sandboxes(self.configs[sandbox_id].uid)
            return not any(each.ready for each in listed if each.id == sandbox_id)

        await eventually(is_shown)  # containerd 2.1 may answer before it has noted the stop

    async def clean_up(self):
        for sandbox_id in self.configs:
            await self.stop_sandbox(sandbox_id)
            await self.runtime.remove_sandbox(sandbox_id)


async def eventually(look, within=30):
    async with asyncio.timeout(within):
        while not (found := await look()):
            await asyncio.sleep(0.02)
    return found


def check(function):
    CHECKS.append(function)
    return function


@check
async def describes_itself(subject):
    info = await subject.runtime.info()
    assert info.name and info.version
    assert (info.ready, info.network_ready, info.cgroup_driver) == (True, True, "cgroupfs")
    await subject.runtime.set_pod_cidr("10.88.0.0/16")
    filesystems = await subject.runtime.image_filesystems()
    if subject.is_crio:
        assert filesystems.images[0].mountpoint == "/var/lib/containers/storage/overlay-images"
        return
    assert info.root_dir == "/var/lib/containerd"
    assert [usage.mountpoint for usage in filesystems.images] == [
        "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs"
    ]
    assert filesystems.containers == ()


@check
async def sandbox_is_listed_then_stopped_then_removed(subject):
    runtime = subject.runtime
    sandbox_id, other = await subject.sandbox(attempt=2), await subject.sandbox()
    config = subject.configs[sandbox_id]
    [listed] = await runtime.sandboxes(config.uid)
    assert (listed.id, listed.name, listed.namespace, listed.uid) == (
        sandbox_id,
        "web",
        "default",
        config.uid,
    )
    assert (listed.attempt, listed.ready, listed.owner) == (2, True, "/var/lib/kubelet")
    assert listed in await runtime.sandboxes()
    status = await runtime.sandbox_status(sandbox_id)
    assert status == await runtime.sandbox_status(sandbox_id)
    assert (status.ready, status.cgroup_parent, len(status.ips)) == (True, config.cgroup_parent, 1)
    assert status.ips != (await runtime.sandbox_status(other)).ips
    named = (await runtime.info()).sandbox_image
    if subject.is_crio:  # the sandbox has no process
        assert (status.pid, status.image, (await runtime.image(named)).pinned) == (0, "", True)
    else:
        assert bool(status.pid) == subject.tells_pids
        image = await runtime.image(status.image)
        assert named == status.image or (named == "" and image.pinned)  # containerd 2 only pins it
        assert status.image in image.tags

    container_id = await subject.start(sandbox_id)
    await subject.stop_sandbox(sandbox_id)
    ips = status.ips if subject.is_crio else ()
    assert await runtime.sandbox_status(sandbox_id) == replace(status, ready=False, ips=ips, pid=0)
    assert await runtime.sandboxes(config.uid) == [replace(listed, ready=False)]
    assert (await runtime.container_status(container_id)).exit_code == 137
    with pytest.raises(RuntimeFailure):
        await subject.start(sandbox_id, name="late")

    await runtime.remove_sandbox(sandbox_id)
    assert await runtime.sandboxes(config.uid) == await runtime.containers(config.uid) == []


@check
async def host_network_sandbox_has_no_address_or_traffic(subject):
    sandbox_id = await subject.sandbox(security=Security(Namespaces(network="node")))
    assert (await subject.runtime.sandbox_status(sandbox_id)).ips == ()
    assert (
        bool((await subject.runtime.sandbox_usage(sandbox_id, 10)).network) == subject.is_crio
    )  # the node's


@check
async def what_is_gone_can_be_stopped_and_removed_but_not_asked_about(subject):
    runtime = subject.runtime
    await runtime.stop_container(UNKNOWN_ID, 5)
    await runtime.remove_container(UNKNOWN_ID)
    await runtime.stop_sandbox(UNKNOWN_ID)
    await runtime.remove_sandbox(UNKNOWN_ID)
    await runtime.remove_image(subject.as_listed(f"sha256:{UNKNOWN_ID}"))
    assert await runtime.image("localhost/absent:1") is None
    for ask in (runtime.sandbox_status, runtime.container_status, runtime.start_container):
        with pytest.raises(RuntimeNotFound):
            await ask(UNKNOWN_ID)
    with pytest.raises(subject.not_found):
        await runtime.sandbox_usage(UNKNOWN_ID, 10)
    with pytest.raises(RuntimeNotFound):
        await runtime.exec(UNKNOWN_ID, ["true"], 5)


@check
async def names_stay_reserved_until_removal_or_a_higher_attempt(subject):
    first = await subject.sandbox()
    config = subject.configs[first]
    container_id = await subject.create(first)
    await subject.stop_sandbox(first)
    if subject.is_crio:  # which takes the call for a retry
        assert await subject.run_sandbox(config) == first
        return
    with pytest.raises(RuntimeFailure, match=f"reserved for .*{first}"):
        await subject.run_sandbox(config)
    second = await subject.run_sandbox(replace(config, attempt=1))
    with pytest.raises(RuntimeFailure, match=f"reserved for .*{container_id}"):
        await subject.create(second)
    await subject.create(second, attempt=1)
    await subject.runtime.remove_container(container_id)
    await subject.create(second)


@check
async def container_goes_from_created_to_running_to_exited(subject):
    runtime = subject.runtime
    sandbox_id = await subject.sandbox()
    uid = subject.configs[sandbox_id].uid
    subject.expect("main", Behaviour(output=("up",)))
    container_id = await subject.create(sandbox_id, POLITE, attempt=3, annotations={"hash": "é1"})
    [listed] = await runtime.containers(uid)
    assert (listed.id, listed.sandbox_id, listed.name, listed.attempt) == (
        container_id,
        sandbox_id,
        "main",
        3,
    )
    assert (listed.state, listed.image_id) == ("created", (await runtime.image(BUSYBOX)).id)
    assert listed in await runtime.containers()
    status = await runtime.container_status(container_id)
    assert (status.state, status.started_at, status.pid) == ("created", 0, 0)

    await runtime.start_container(container_id)
    assert await runtime.containers(uid) == [replace(listed, state="running")]
    status = await runtime.container_status(container_id)
    assert status == await runtime.container_status(container_id)
    assert (status.state, status.image, status.annotations) == ("running", BUSYBOX, {"hash": "é1"})
    reference = (await runtime.image(BUSYBOX)).digests[0] if subject.is_crio else listed.image_id
    assert (status.image_ref, status.log_path) == (reference, f"/var/log/pods/{uid}/main.log")
    assert bool(status.pid) == subject.tells_pids
    with pytest.raises(RuntimeFailure):
        await runtime.start_container(container_id)

    await subject.log(container_id)
    await runtime.stop_container(container_id, 30)
    status = await runtime.container_status(container_id)
    assert (status.state, status.exit_code, status.reason, status.pid) == ("exited", 0, "Completed", 0)
    assert listed.created_at <= status.created_at <= status.started_at <= status.finished_at
    assert listed.created_at == status.created_at or subject.is_crio
    await runtime.remove_container(container_id)
    assert await runtime.containers(uid) == []


@check
async def container_that_is_stopped_before_its_start_has_no_start_time(subject):
    container_id = await subject.create(await subject.sandbox())
    await subject.runtime.stop_container(container_id, 1)
    status = await subject.runtime.container_status(container_id)
    assert (status.state, status.started_at, status.pid) == ("exited" if subject.is_crio else "created", 0, 0)
    if not subject.is_crio:
        await subject.runtime.start_container(container_id)


@check
async def exit_code_and_output_are_kept(subject):
    container_id = await subject.start(await subject.sandbox(), ("sh", "-c", "echo good bye; exit 7"))
    status = await subject.exited(container_id)
    assert (status.exit_code, status.reason) == (7, "Error")
    assert re.fullmatch(r"\d{4}-\S+T[\d:]{8}\.\d+\S+ stdout F good bye\n", await subject.log(container_id))
    with pytest.raises(RuntimeFailure):
        await subject.runtime.exec(container_id, ["true"], 5)
    with pytest.raises(RuntimeFailure):
        await subject.runtime.reopen_log(container_id)


@check
async def missing_command_is_a_start_error(subject):
    subject.expect("main", Behaviour(start_error="exec: /missing: no such file or directory"))
    if subject.is_crio:  # no container is left
        with pytest.raises(RuntimeFailure, match="/missing"):
            await subject.create(await subject.sandbox(), ("/missing",))
        return
    container_id = await subject.create(await subject.sandbox(), ("/missing",))
    with pytest.raises(RuntimeFailure, match="/missing"):
        await subject.runtime.start_container(container_id)
    status = await subject.runtime.container_status(container_id)
    assert (status.state, status.exit_code, status.reason, status.started_at) == (
        "exited",
        128,
        "StartError",
        0,
    )
    assert "/missing" in status.message
    assert status.finished_at


@check
async def container_that_ignores_sigterm_is_killed_after_the_grace(subject):
    subject.expect("main", Behaviour(stop_seconds=None))
    container_id = await subject.start(await subject.sandbox())
    loop = asyncio.get_running_loop()
    began = loop.time()
    await subject.runtime.stop_container(container_id, 1)
    assert loop.time() - began > 0.99
    status = await subject.runtime.container_status(container_id)
    assert (status.exit_code, status.reason) == (137, "Error")


@check
async def exec_gives_code_and_output_or_times_out(subject):
    container_id = await subject.start(await subject.sandbox())
    result = await subject.runtime.exec(container_id, ["sh", "-c", "echo hello; exit 3"], 0)
    assert (result.exit_code, result.stdout) == (3, b"hello\n")
    with pytest.raises(TimedOut):
        await subject.runtime.exec(container_id, ["sleep", "60"], 1)


@check
async def reopening_a_renamed_log_makes_a_new_file(subject):
    subject.expect("main", Behaviour(output=("up",)))
    container_id = await subject.start(await subject.sandbox(), POLITE)
    before = await subject.log(container_id)
    path = (await subject.runtime.container_status(container_id)).log_path
    subject.rename(path, f"{path}.1")
    await subject.runtime.reopen_log(container_id)
    assert (subject.read(path), subject.read(f"{path}.1")) == ("", before)


@check
async def only_what_runs_has_cpu_and_memory(subject):
    runtime = subject.runtime
    sandbox_id, stopped = await subject.sandbox(), await subject.sandbox()
    await subject.stop_sandbox(stopped)
    free = await subject.start(sandbox_id, name="free")
    limited = await subject.start(sandbox_id, name="limited", resources=LinuxResources(memory_limit=64 * MIB))
    created = await subject.create(sandbox_id, name="created")
    done = await subject.start(sandbox_id, ("true",), name="done")
    await subject.exited(done)

    if subject.is_crio:  # we take only these two of its figures
        pod = await runtime.sandbox_usage(sandbox_id, 10)
        layers = {usage.id: usage.writable_layer.used_bytes for usage in pod.containers}
        assert pod.network.name == "eth0" and layers[free] and layers[limited] and done not in layers
        return
    everything = {usage.id: usage for usage in await runtime.all_sandbox_usage(10)}
    assert stopped not in everything
    pod = await runtime.sandbox_usage(sandbox_id, 10)
    assert pod.cpu.nanoseconds >= everything[sandbox_id].cpu.nanoseconds > 0
    assert pod.memory.working_set > 0
    assert (pod.memory.available, pod.network.name, pod.process_count) == (None, "eth0", 2)
    for usages in (pod.containers, await runtime.container_usage(10, sandbox_id)):
        by_id = {usage.id: usage for usage in usages}
        assert by_id.keys() == {free, limited, created, done}
        assert by_id[free].cpu.nanoseconds > 0
        assert by_id[free].memory.available is None
        assert by_id[limited].memory.available == 64 * MIB - by_id[limited].memory.working_set
        assert [(by_id[each].cpu, by_id[each].memory) for each in (created, done)] == [(None, None)] * 2
        assert all(usage.writable_layer.used_bytes != 0 for usage in usages)
    assert await runtime.container_usage(10, stopped) == []
    assert free in {usage.id for usage in await runtime.container_usage(10)}


@check
async def sandbox_without_a_cgroup_fails_the_pod_listing_but_not_the_container_one(subject):
    container_id = await subject.start(await subject.sandbox(cgroup_parent=""))
    with nullcontext() if subject.is_crio else pytest.raises(RuntimeFailure):
        await subject.runtime.all_sandbox_usage(10)
    assert container_id in {usage.id for usage in await subject.runtime.container_usage(10)}


@check
async def removing_an_image_drops_every_name_even_while_it_is_in_use(subject):
    runtime = subject.runtime
    image_id = subject.as_listed(subject.add_image("localhost/doomed:1", "localhost/doomed:also", "65534"))

    async def with_both_tags():
        found = await runtime.image("localhost/doomed:also")
        return found if found and len(found.tags) == 2 else None

    image = await eventually(with_both_tags)
    assert (image.id, image.uid, image.username, image.pinned) == (image_id, 65534, "", False)
    assert image.size > 0
    assert image == await runtime.image(image_id)
    assert image in await runtime.images()
    sandbox_id = await subject.sandbox()
    container_id = await subject.start(sandbox_id, image="localhost/doomed:1")

    if subject.is_crio:
        with pytest.raises(RuntimeFailure, match="in use"):
            await runtime.remove_image(image_id)
        await runtime.stop_container(container_id, 0)
        await runtime.remove_container(container_id)
        await runtime.remove_image(image_id)
        assert [await runtime.image(name) for name in image.tags] == [None] * 2
        return
    await runtime.remove_image(image_id)
    assert [await runtime.image(name) for name in (*image.tags, image_id)] == [None] * 3
    [listed] = await runtime.containers(subject.configs[sandbox_id].uid)
    assert (listed.state, listed.image_id) == ("running", image_id)
    assert (await runtime.container_status(container_id)).image_ref == image_id
    with pytest.raises(RuntimeNotFound):
        await subject.create(sandbox_id, name="second", image=image_id)


@check
async def pull_gives_the_id_which_containers_then_list(subject):
    runtime = subject.runtime
    name, image_id = subject.publish("team/app:1")
    sandbox_id = await subject.sandbox()
    answer = await runtime.pull_image(name, None, subject.configs[sandbox_id])
    image, image_id = await runtime.image(name), subject.as_listed(image_id)
    assert answer == (image.digests[0] if subject.is_crio else image_id)
    assert (image.id, image.tags, image.uid) == (image_id, (name,), None)
    [digest] = image.digests
    assert digest.startswith(name.removesuffix(":1") + "@sha256:")
    container_id = await subject.create(sandbox_id, image=name)
    [listed] = await runtime.containers(subject.configs[sandbox_id].uid)
    assert listed.image_id == image_id
    assert (await runtime.container_status(container_id)).image_ref == digest
    with pytest.raises(subject.not_found):
        await runtime.pull_image(f"{name}-absent", None, None)
    with pytest.raises(RuntimeFailure, match="reference") as failure:
        await runtime.pull_image("localhost/Not A Name", None, None)
    assert type(failure.value) is RuntimeFailure


@check
async def watch_hints_at_a_change(subject):
    hints = []
    watching = asyncio.create_task(subject.runtime.watch(hints.append))

    async def hinted(change):
        return change in hints

    try:
        await eventually(lambda: hinted(Change("runtime")))
        hints.clear()
        sandbox_id, has_events = await subject.sandbox(), await subject.has_events()
        uid = subject.configs[sandbox_id].uid
        started = Change("pods", uid, "sandboxes", Transition(sandbox_id, "started"))
        await eventually(lambda: hinted(started if has_events else Change("pods")))
        if has_events:
            assert not any(hint.pod_uid == uid and hint.part == "containers" for hint in hints)
            container_id = await subject.start(sandbox_id)
            await subject.runtime.stop_container(container_id, 0)
            for stage in ("created", "started", "stopped"):
                change = Change("pods", uid, "containers", Transition(container_id, stage))
                await eventually(partial(hinted, change))
            await subject.runtime.stop_sandbox(sandbox_id)
            await eventually(lambda: hinted(replace(started, transition=Transition(sandbox_id, "stopped"))))
    finally:
        watching.cancel()


@check
async def update_changes_only_the_values_given(subject):
    before = LinuxResources(cpu_shares=102, cpu_quota=20_000, cpu_period=100_000, memory_limit=64 * MIB)
    container_id = await subject.start(await subject.sandbox(), resources=before)
    await subject.runtime.update_container(
        container_id, LinuxResources(cpu_quota=40_000, memory_limit=48 * MIB)
    )
    status = await subject.runtime.container_status(container_id)
    assert status.resources == replace(before, cpu_quota=40_000, memory_limit=48 * MIB)
    with pytest.raises(subject.not_found):
        await subject.runtime.update_container(UNKNOWN_ID, before)


@check
async def streams_are_offered_only_for_what_runs(subject):
    runtime = subject.runtime
    sandbox_id = await subject.sandbox()
    container_id = await subject.start(sandbox_id)
    offers = {
        "exec": lambda: runtime.exec_url(container_id, ["true"], False, True, True, False),
        "attach": lambda: runtime.attach_url(container_id, False, True, True, False),
        "portforward": lambda: runtime.port_forward_url(sandbox_id, [80]),
    }
    for verb, offer in offers.items():
        assert re.fullmatch(rf"http://127\.0\.0\.1:\d+/{verb}/\S+", await offer())
    await subject.stop_sandbox(sandbox_id)
    for offer in offers.values():  # CRI-O looks only when the stream is opened
        with nullcontext() if subject.is_crio else pytest.raises(RuntimeFailure):
            await offer()


@check
async def metrics_of_its_own_come_only_from_newer_runtimes(subject):
    info = await subject.runtime.info()
    if subject.is_crio or (info.name == "containerd" and not info.is_containerd_before(2, 2)):
        assert "container_cpu_usage_seconds_total" in {
            d.name for d in await subject.runtime.metric_descriptors()
        }
        return
    for ask in (subject.runtime.metric_descriptors, subject.runtime.sandbox_metrics):
        with pytest.raises(Unimplemented):
            await ask()


@check
async def sandbox_keeps_its_handler_which_must_exist(subject):
    sandbox_id = await subject.sandbox(runtime_handler="runc")
    [listed] = await subject.runtime.sandboxes(subject.configs[sandbox_id].uid)
    status = await subject.runtime.sandbox_status(sandbox_id)
    assert listed.runtime_handler == status.runtime_handler == ("" if subject.is_crio else "runc")
    words = "runtime handler absent" if subject.is_crio else 'no runtime for "absent" is configured'
    with pytest.raises(RuntimeFailure, match=words):
        await subject.sandbox(runtime_handler="absent")


@check
async def one_copy_of_an_image_serves_every_handler(subject):
    runtime = subject.runtime
    name, image_id = subject.publish("team/shared:1")
    image_id = subject.as_listed(image_id)
    await runtime.pull_image(name, None, None, "runc")
    assert [image.handler for image in await runtime.images() if image.id == image_id] == [""]
    assert await runtime.image(name, "crun") == await runtime.image(name) is not None
    await runtime.remove_image(image_id, "crun")
    assert await runtime.image(name, "runc") is None


@check
async def user_namespace_is_reported_only_where_it_took_effect(subject):
    ids, is_ignored = IdRange(1 << 20, 65536), (await subject.runtime.info()).is_containerd_before(1, 7)
    mapped, plain = await subject.sandbox(security=Security(Namespaces(user=ids))), await subject.sandbox()
    assert (await subject.runtime.sandbox_status(mapped)).user_namespace == (None if is_ignored else ids)
    assert (await subject.runtime.sandbox_status(plain)).user_namespace is None


@check
async def container_names_the_images_that_it_mounts_even_when_dead(subject):
    runtime = subject.runtime
    image_id = (await runtime.image(BUSYBOX)).id
    mounts = (Mount("/data", "", read_only=True, image_id=image_id, image=BUSYBOX),)
    sandbox_id = await subject.sandbox()
    if (await runtime.info()).is_containerd_before(2, 1):
        with pytest.raises(RuntimeFailure):
            await subject.start(sandbox_id, mounts=mounts)
        return
    container_id = await subject.start(sandbox_id, ("true",), mounts=mounts)
    assert (await subject.exited(container_id)).mounted_images == (image_id,)
