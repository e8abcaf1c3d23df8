"""Details of a pod's set-up. The expected values are what kubelet 1.34 gave for such pods."""

import pytest
from msgspec import convert
from msgspec.structs import replace

from nodeagent.config.settings import CgroupSettings
from nodeagent.cri import api_pb2 as pb
from nodeagent.cri import encode
from nodeagent.host.seam import MachineFacts
from nodeagent.model.pod import EphemeralContainer, HostPath, Resources
from nodeagent.pods.errors import SetupError
from nodeagent.pods.lifecycle.resize import differing
from nodeagent.pods.references import BoundVolume, ClaimKey, PodReferences
from nodeagent.pods.resources import pod_cgroup_limits
from tests.support.pod_setup import Bench
from tests.support.pods import container, make_pod
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent
from tests.support.volumes import cluster_pod, mounting

MACHINE = MachineFacts(2, 1 << 30, 0, 1000, 0, 2, "amd64", "6.1")

NAME_FILE = {"downwardAPI": {"items": [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]}}
MISSING = {"hostPath": {"path": "/absent", "type": "File"}}


def with_volumes(mounts, **sources):
    volumes = [{"name": name} | source for name, source in sources.items()]
    asked = [{"name": name, "mountPath": path} for path, name in mounts.items()]
    return {"volumes": volumes, "containers": [{"volumeMounts": asked}]}


@pytest.mark.parametrize(("order", "quota"), [(("limited", "free"), 150_000), (("free", "limited"), None)])
def test_a_sidecars_limit_stands_for_the_init_containers_after_it(order, quota):
    limits = {"limited": {"limits": {"cpu": "500m"}}, "free": {}}
    sidecars = [{"name": name, "restartPolicy": "Always", "resources": limits[name]} for name in order]
    pod = make_pod("web", initContainers=sidecars, containers=[{"resources": {"limits": {"cpu": "1"}}}])
    assert pod_cgroup_limits(pod.spec, CgroupSettings(), MACHINE).cpu_quota == quota


def test_another_spelling_of_an_amount_is_no_resize():
    assert differing(Resources({"memory": "1.5e7", "cpu": "1"}), Resources({"memory": "15e6"})) == ["cpu"]


@simulated
async def test_annotations_hold_json_as_go_writes_it(world):
    bench = await Bench.start(world)

    async def annotation(name, **fields):
        config = await bench.container(cluster_pod({"containers": [container(**fields)]}))
        return config.annotations[f"io.kubernetes.container.{name}"]

    async def hook(handler):
        return await annotation("preStopHandler", lifecycle={"preStop": handler})

    ports = await annotation("ports", ports=[{"containerPort": 80, "hostPort": 81, "name": "web"}])
    assert ports == '[{"name":"web","hostPort":81,"containerPort":80,"protocol":"TCP"}]'
    assert await hook({"sleep": {"seconds": 0}}) == '{"sleep":{"seconds":0}}'
    assert await hook({"httpGet": {"port": 80}}) == '{"httpGet":{"path":"/","port":80,"scheme":"HTTP"}}'
    assert await hook({"exec": {"command": ["a>b"]}}) == '{"exec":{"command":["a\\u003eb"]}}'


@simulated
async def test_a_request_spells_out_what_the_kubelets_does(world):
    bench = await Bench.start(world)
    pod = make_pod("web", securityContext={"appArmorProfile": {"type": "Unconfined"}})
    security = encode.container_config(await bench.container(pod)).linux.security_context
    assert (security.apparmor_profile, security.namespace_options.userns_options.mode) == (
        "unconfined",
        pb.NODE,
    )
    assert encode.sandbox_config(await bench.sandbox(pod)).linux.HasField("overhead")


@pytest.mark.parametrize("selinux", [False, True])
@simulated
async def test_mounts_are_relabelled_only_under_selinux(world, selinux):
    world.host.machine.facts = replace(world.host.machine.facts, selinux=selinux)
    config = await (await Bench.start(world)).container(make_pod("web", **mounting({"emptyDir": {}})))
    assert [mount.selinux_relabel for mount in config.mounts] == [selinux] * 3


@simulated
async def test_an_alias_without_names_keeps_its_tab(world):
    bench, pod = await Bench.start(world), make_pod("web", hostAliases=[{"ip": "10.1.2.4"}])
    await bench.container(pod)
    assert world.files.read(bench.paths(pod).hosts_file).endswith(b"\n10.1.2.4\t\n")


@simulated
async def test_the_modes_of_a_pods_folders(world):
    agent = await SimAgent(world).start()
    agent.add("web", **mounting({"emptyDir": {}}, subPath="inner"))
    await agent.until("web")
    (uid,) = world.files.names("/var/lib/kubelet/pods")
    private = ("", "containers", "plugins/kubernetes.io~empty-dir", "volume-subpaths", "volume-subpaths/data")
    expected = dict.fromkeys(private, 0o750) | {"volumes/kubernetes.io~empty-dir": 0o755}
    assert {
        path: world.files.info(f"/var/lib/kubelet/pods/{uid}/{path}").mode for path in expected
    } == expected


@simulated
async def test_a_nested_mount_point_goes_to_the_fs_group(world):
    spec = with_volumes({"/a": "outer", "/a/b": "inner"}, outer=NAME_FILE, inner={"emptyDir": {}})
    bench, pod = await Bench.start(world), make_pod("web", securityContext={"fsGroup": 7}, **spec)
    await bench.container(pod)
    point = world.files.info(f"{bench.paths(pod).volume('downward-api', 'outer')}/b")
    assert (point.mode, point.gid) == (0o2755, 7)


@simulated
async def test_a_mount_point_that_an_ephemeral_container_needs_goes_to_the_fs_group_too(world):
    spec = with_volumes({"/a": "files"}, files=NAME_FILE, inner={"emptyDir": {}})
    spec["securityContext"] = {"fsGroup": 2000}
    bench, pod = await Bench.start(world), make_pod("web", **spec)
    await bench.container(pod)
    mounts = [{"name": "files", "mountPath": "/a"}, {"name": "inner", "mountPath": "/a/late"}]
    late = convert([container("debug", volumeMounts=mounts)], tuple[EphemeralContainer, ...])
    await bench.setup.prepare(replace(pod, spec=replace(pod.spec, ephemeral_containers=late)))
    assert world.files.info(f"{bench.paths(pod).volume('downward-api', 'files')}/late").mode == 0o2755


@simulated
async def test_only_a_port_without_a_name_is_dropped_as_a_repeat(world):
    ports = [{"containerPort": 80, "name": "http"}, {"containerPort": 80}, {"containerPort": 80}]
    bench = await Bench.start(world)
    assert len((await bench.sandbox(cluster_pod({"containers": [container(ports=ports)]}))).ports) == 2


@simulated
async def test_the_pods_limit_stands_for_a_containers_in_a_variable_and_not_in_a_file(world):
    limit = {"resourceFieldRef": {"resource": "limits.cpu", "containerName": "main"}}
    spec = mounting(
        {"downwardAPI": {"items": [{"path": "cpu"} | limit]}}, {"env": [{"name": "CPU", "valueFrom": limit}]}
    )
    bench, pod = await Bench.start(world), make_pod("web", resources={"limits": {"cpu": "1"}}, **spec)
    assert (await bench.container(pod)).env["CPU"] == "1"
    shown = world.files.read(f"{bench.paths(pod).volume('downward-api', 'data')}/cpu")
    assert int(shown) == world.host.machine.facts.cpus > 1


@simulated
async def test_a_volume_that_fails_holds_up_neither_the_others_nor_the_cgroup(world):
    made = {"hostPath": {"path": "/made", "type": "DirectoryOrCreate"}}
    spec = with_volumes({"/a": "bad", "/b": "made", "/c": "files"}, bad=MISSING, made=made, files=NAME_FILE)
    bench, pod = await Bench.start(world), make_pod("web", **spec)
    with pytest.raises(SetupError, match="/absent"):
        await bench.setup.prepare(pod)
    assert world.files.info("/made")
    assert world.files.info(f"{bench.paths(pod).volume('downward-api', 'files')}/name")
    assert world.host.cgroups("cgroupfs").children(("kubepods", "besteffort"))


@simulated
async def test_the_log_folder_comes_with_the_sandbox(world):
    agent = await SimAgent(world).start()
    agent.add("stuck", **mounting(MISSING))
    agent.add("fine", containers=[{"image": "localhost/absent:1", "imagePullPolicy": "Never"}])
    await until(lambda: agent.messages("FailedMount") and agent.messages("ErrImageNeverPull"))
    assert [name.split("_")[1] for name in world.files.names("/var/log/pods")] == ["fine-node"]


@simulated
async def test_no_sub_path_is_made_in_a_local_volume_that_is_claimed_read_only(world):
    bench, claim = await Bench.start(world), {"persistentVolumeClaim": {"claimName": "c", "readOnly": True}}
    volume = BoundVolume("v", "local", HostPath("/disk", "Directory"), False, False, None)
    bench.references.of = lambda pod: PodReferences(pod, {ClaimKey("default", "c"): volume})
    world.files.make_directory("/disk/there")
    config = await bench.container(cluster_pod(mounting(claim, subPath="there")))
    assert any(mount.host_path.endswith("/volume-subpaths/v/main/0") for mount in config.mounts)
    with pytest.raises(SetupError, match=r'^failed to create subPath directory for volumeMount "data"'):
        await bench.container(cluster_pod(mounting(claim, subPath="absent")))
    assert world.files.names("/disk") == ["there"]


@simulated
async def test_a_container_whose_volume_fails_leaves_no_files(world):
    bench, pod = await Bench.start(world), cluster_pod(mounting({"emptyDir": {}}, subPathExpr="$(UNKNOWN)"))
    with pytest.raises(SetupError, match="UNKNOWN"):
        await bench.container(pod)
    assert not {"containers", "etc-hosts"} & set(world.files.names(bench.paths(pod).home))


@pytest.mark.parametrize(("is_possible", "shown"), [(True, "Enabled"), (False, "Disabled")])
@simulated
async def test_the_status_says_what_came_of_recursive_if_possible(world, is_possible, shown):
    world.runtime.description = replace(world.runtime.description, recursive_read_only_mounts=is_possible)
    agent = await SimAgent(world).start()
    agent.add("web", **mounting({"emptyDir": {}}, readOnly=True, recursiveReadOnly="IfPossible"))
    await agent.until("web")
    assert agent.container("web").volume_mounts[0].recursive_read_only == shown
