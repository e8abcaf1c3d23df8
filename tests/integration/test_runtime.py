"""The CRI client on each real containerd."""

import asyncio

import pytest
from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.cri.errors import RuntimeFailure, TimedOut, Unavailable, Unimplemented
from nodeagent.cri.requests import Device, Dns, LinuxResources, Mount, Namespaces, Security, SecurityProfile
from nodeagent.cri.view import RuntimeView
from tests.support.lab import RUNTIME
from tests.support.runtime_contract import CHECKS, MIB, Subject, eventually
from tests.support.versions import CONFIG, each_containerd

RUNC = 'plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc'

lab = each_containerd(new_runc=True)


class RealRuntime(Subject):
    is_crio = RUNTIME == "cri-o"

    def __init__(self, lab, runtime):
        super().__init__(runtime)
        self.lab = lab

    def expect(self, name, behaviour):
        """The command itself does it."""

    def add_image(self, name, alias, user):
        image = self.lab.add_image(name, user=user)
        if self.is_crio:
            self.lab.import_image(replace(image, name=alias))
        else:
            self.lab.ctr("images", "tag", name, alias)
        return image.id

    def publish(self, path):
        if not hasattr(self.lab, "registry"):
            self.lab.registry = self.lab.start_registry()
        image = self.lab.registry.push(path)
        return image.name, image.id

    def read(self, path):
        return self.lab.path(path).read_text()

    def rename(self, old, new):
        self.lab.path(old).rename(self.lab.path(new))

    async def output(self, container_id, script):
        result = await self.runtime.exec(container_id, ["sh", "-c", script], 10)
        return (result.stdout + result.stderr).decode()


@pytest.fixture
async def subject(lab):
    async with CriRuntime(lab.endpoint, "", 60, True, CollectorRegistry()) as runtime:
        subject = RealRuntime(lab, runtime)
        await eventually(lambda: answers(runtime))
        yield subject
        await eventually(lambda: answers(runtime))
        await subject.clean_up()


@pytest.fixture
def reconfigure(lab, subject):
    original = lab.path(CONFIG).read_text()

    def restart(text):
        lab.containerd.stop()
        lab.write(CONFIG, text)
        lab.start_containerd()

    yield lambda edit: restart(edit(original))
    restart(original)


async def answers(runtime):
    try:
        return await runtime.info()
    except Unavailable:
        return None


@pytest.mark.parametrize("check", CHECKS)
async def test_contract(subject, check):
    await check(subject)


async def test_listings_past_the_size_limit_are_whole(subject, lab, reconfigure):
    reconfigure(lambda text: f"{text}\n[grpc]\nmax_send_message_size = 500000\n")
    await eventually(lambda: answers(subject.runtime))
    large, host = {"note": "x" * 200_000}, Security(namespaces=Namespaces(network="node"))
    sandboxes = [await subject.sandbox(annotations=large, security=host) for _ in range(4)]
    containers = [await subject.create(sandboxes[0], name=f"c{n}", annotations=large) for n in range(3)]
    registry = CollectorRegistry()

    def searches():
        labels = {"operation_type": "podsandbox_status"}
        return registry.get_sample_value("kubelet_runtime_operations_total", labels)

    async with CriRuntime(lab.endpoint, "", 60, True, registry) as stranger:
        assert {each.id for each in await stranger.sandboxes()} == set(sandboxes)
        assert {each.id for each in await stranger.containers()} == set(containers)
        uid = subject.configs[sandboxes[0]].uid
        assert {each.id for each in await stranger.containers(uid)} == set(containers)
        before = searches()
        await subject.stop_sandbox(sandboxes[1])
        assert [each.id for each in await stranger.sandboxes() if not each.ready] == [sandboxes[1]]
        assert searches() == before > 0, "what adds up needs no search"
        sandboxes.append(await subject.sandbox(security=host))
        await subject.runtime.remove_sandbox(sandboxes.pop(1))
        assert {each.id for each in await stranger.sandboxes()} == set(sandboxes)


async def test_what_is_asked_for_reaches_the_container(subject, lab):
    lab.write("/var/lib/kubelet/shared/note", "from the host")
    sandbox_id = await subject.sandbox(
        hostname="named", dns=Dns(("10.250.0.2",), ("a.test",)), sysctls={"net.ipv4.tcp_syncookies": "0"}
    )
    security = Security(
        run_as_user=1000,
        run_as_group=2000,
        supplemental_groups=(3000,),
        drop_capabilities=("ALL",),
        add_capabilities=("KILL",),
        read_only_root=True,
        no_new_privileges=True,
        seccomp=SecurityProfile("RuntimeDefault"),
        masked_paths=("/proc/version",),
    )
    container_id = await subject.start(
        sandbox_id,
        ("sleep",),
        args=("3600",),
        working_dir="/bin",
        env={"GREETING": "grüß dich"},
        mounts=(Mount("/data", "/var/lib/kubelet/shared", read_only=True),),
        resources=LinuxResources(oom_score_adj=777),
        security=security,
    )
    expected = {
        "hostname; pwd; echo $GREETING; cat /data/note": "named\n/bin\ngrüß dich\nfrom the host",
        "sort /etc/resolv.conf": "nameserver 10.250.0.2\nsearch a.test\n",
        "cat /proc/sys/net/ipv4/tcp_syncookies /proc/1/oom_score_adj /proc/version": "0\n777\n",
        "id -u; id -G": "1000\n2000 3000\n",
        "awk '/^(CapBnd|NoNewPrivs|Seccomp):/ {print $2}' /proc/1/status": "0000000000000020\n1\n2\n",
        """awk '$2 == "/" || $2 == "/data" {print substr($4, 1, 2)}' /proc/mounts""": "ro\nro\n",
    }
    assert {script: await subject.output(container_id, script) for script in expected} == expected


async def test_device_and_target_namespace_reach_the_container(subject):
    sandbox_id = await subject.sandbox()
    target = await subject.start(sandbox_id, ("sleep", "4321"), name="target")
    security = Security(Namespaces(pid="target", target_id=target))
    joined = await subject.start(
        sandbox_id, security=security, devices=(Device("/dev/nil", "/dev/zero", "r"),)
    )
    script = "cat /proc/1/cmdline; head -c 2 /dev/nil"
    assert await subject.output(joined, script) == "sleep\0004321\0\0\0"
    await subject.runtime.stop_container(joined, 0)  # else it dies with its target, under containerd's hands
    await subject.runtime.stop_container(target, 0)
    with pytest.raises(RuntimeFailure, match=r"invalid target container: container \S+ is not running"):
        await subject.start(sandbox_id, security=security, name="late")


async def test_cdi_is_reported_where_it_is_on(subject, lab):
    assert (await subject.runtime.info()).cdi == (not lab.version.startswith("1."))


async def test_passing_the_memory_limit_is_an_oom_kill(subject):
    hungry = ("sh", "-c", "sleep 1; exec dd if=/dev/zero of=/dev/null bs=128M")
    limits = LinuxResources(memory_limit=32 * MIB, memory_swap_limit=32 * MIB)
    container_id = await subject.start(await subject.sandbox(), hungry, resources=limits)
    assert (await subject.exited(container_id)).exit_code == 137

    async def blamed():
        return (await subject.runtime.container_status(container_id)).reason == "OOMKilled"

    await eventually(blamed)


async def test_exec_times_out_although_a_child_holds_its_output(subject):
    container_id = await subject.start(await subject.sandbox())
    async with asyncio.timeout(30):
        with pytest.raises(TimedOut):
            await subject.runtime.exec(container_id, ["sh", "-c", "sleep 600 & sleep 600"], 1)


async def test_large_answers_and_long_errors_arrive(subject):
    container_id = await subject.start(await subject.sandbox())
    result = await subject.runtime.exec(container_id, ["head", "-c", str(6 * MIB), "/dev/zero"], 30)
    assert len(result.stdout) == 6 * MIB
    with pytest.raises(RuntimeFailure, match="x" * 30_000):
        await subject.runtime.pull_image("localhost/ " + "x" * 30_000, None, None)


async def test_endless_grace_is_not_an_immediate_kill(subject):
    slow = ("sh", "-c", "trap 'sleep 0.3; exit 0' TERM; echo up; sleep 3600 & wait")
    container_id = await subject.start(await subject.sandbox(), slow)
    await subject.log(container_id)
    await subject.runtime.stop_container(container_id, 2**63 - 1)
    assert (await subject.runtime.container_status(container_id)).exit_code == 0


async def test_frozen_shim_costs_only_its_own_figures(subject, lab):
    runtime = subject.runtime
    frozen, other = await subject.sandbox(), await subject.sandbox()
    container_id = await subject.start(frozen)
    await subject.start(other)
    [shim] = [
        process.name
        for process in lab.path("/proc").glob("[0-9]*")
        if f"-id\0{frozen}".encode() in command_line(process)
    ]
    lab.run("sh", "-c", f"kill -STOP {shim}")
    try:
        # Who reaches the deadline first, containerd or the client, differs from call to call.
        for usage in (runtime.all_sandbox_usage, runtime.container_usage) * 6:
            with pytest.raises(TimedOut):
                await usage(0.1)
        assert (await runtime.sandbox_usage(other, 10)).cpu
        assert (await runtime.sandbox_status(frozen)).ips
        assert (await runtime.container_status(container_id)).state == "running"
    finally:
        lab.run("sh", "-c", f"kill -CONT {shim}")
    assert (await runtime.sandbox_status(frozen)).pid


def command_line(process):
    try:
        return (process / "cmdline").read_bytes()
    except OSError:
        return b""


async def test_view_notices_an_outage_and_carries_on_after_it(subject, lab):
    view, heard = RuntimeView(subject.runtime), []
    view.subscribe(heard.append)
    running = asyncio.create_task(view.run())

    async def error():
        return view.error.value

    async def events_about(uid):
        return any(change.pod_uid == uid and change.transition for change in heard)  # a listing names none

    try:
        await view.connected()
        lab.containerd.kill()
        try:
            # Sooner than the slow listing, so it is the lost connection that was noticed.
            assert lab.endpoint in await eventually(error, within=8)
        finally:
            await asyncio.to_thread(lab.start_containerd)
        await asyncio.wait_for(view.connected(), 8)
        if await subject.has_events():
            uid = subject.configs[await subject.sandbox()].uid
            await eventually(lambda: events_about(uid))
    finally:
        running.cancel()


async def test_systemd_driver_is_learnt(subject, reconfigure):
    runc = f'[{RUNC}]\nruntime_type = "io.containerd.runc.v2"\n[{RUNC}.options]\nSystemdCgroup = true\n'
    reconfigure(lambda text: text + runc)
    assert (await eventually(lambda: answers(subject.runtime))).cgroup_driver == "systemd"


async def test_disabled_cri_is_named_with_its_remedy(subject, reconfigure):
    reconfigure(
        lambda text: text.replace("disabled_plugins = [", 'disabled_plugins = ["io.containerd.grpc.v1.cri", ')
    )
    with pytest.raises(Unimplemented, match="disabled_plugins"):
        await eventually(lambda: answers(subject.runtime))
