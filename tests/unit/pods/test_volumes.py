import errno
import itertools

import pytest
from msgspec.structs import replace

from nodeagent.pods.errors import SetupError
from nodeagent.pods.paths import CONTAINER_LINKS
from tests.support.pod_setup import Bench
from tests.support.pods import make_pod
from tests.support.sim import GIB, MIB, World, simulated

DISK, MEMORY = {"emptyDir": {}}, {"emptyDir": {"medium": "Memory"}}


def item(path, field, **more):
    return {"path": path, "fieldRef": {"fieldPath": field}, **more}


LABELS = {"downwardAPI": {"items": [item("about/labels", "metadata.labels")]}}


def mounting(source, mount=None, container=None, **spec):
    mounts = [{"name": "data", "mountPath": "/data"} | (mount or {})]
    containers = [{"volumeMounts": mounts} | (container or {})]
    return make_pod("web", volumes=[{"name": "data"} | source], containers=containers, **spec)


async def folder_of(bench, pod):
    return (await bench.container(pod)).mounts[0].host_path


def tree(files, folder):
    for name in files.names(folder):
        path = f"{folder}/{name}"
        found = files.info(path, follow=False)
        yield path, found.mode, found.gid, found.size
        if found.kind == "directory":
            yield from tree(files, path)


@pytest.mark.parametrize("source", [DISK, MEMORY])
@simulated
async def test_preparing_again_leaves_an_empty_dirs_files_and_modes_alone(world, source):
    pod = mounting(source, securityContext={"fsGroup": 77})
    folder = await folder_of(await Bench.start(world), pod)
    world.files.write(f"{folder}/key", b"secret", 0o400)
    await (await Bench.start(world)).setup.prepare(pod)
    assert (world.files.info(folder).gid, world.files.info(folder).mode & 0o2777) == (77, 0o2777)
    assert (world.files.read(f"{folder}/key"), world.files.info(f"{folder}/key").mode) == (b"secret", 0o400)


@pytest.mark.parametrize("source", [MEMORY, LABELS])
@simulated
async def test_a_volume_in_memory_comes_back_after_a_reboot(world, source):
    bench, pod = await Bench.start(world), mounting(source, securityContext={"fsGroup": 77})
    folder = await folder_of(bench, pod)
    before = list(tree(world.files, bench.paths(pod).volumes))
    world.host.mounts.unmount(folder)
    await bench.setup.prepare(pod)
    assert world.host.mounts.under(folder) == [folder]
    assert list(tree(world.files, bench.paths(pod).volumes)) == before


@pytest.mark.parametrize("source", [DISK, MEMORY, LABELS])
@simulated
async def test_set_up_that_is_cut_short_at_any_point_is_finished_by_the_next(source, monkeypatch):
    pod = mounting(source, securityContext={"fsGroup": 77})

    async def outcome(fail_at):
        world, calls = World(), itertools.count()
        bench = await Bench.start(world)

        def fragile(change):
            def call(*arguments):
                if next(calls) == fail_at:
                    raise OSError(errno.EIO, "cut short")
                return change(*arguments)

            return call

        for name in ("make_directory", "write", "link", "rename", "remove", "give_to_group"):
            monkeypatch.setattr(world.files, name, fragile(getattr(world.files, name)))
        try:
            await bench.setup.prepare(pod)
        except SetupError:
            await bench.setup.prepare(pod)
        found = tree(world.files, bench.paths(pod).home)
        # The time in a version's name differs from run to run.
        return sorted((path.translate(dict.fromkeys(b"0123456789")), *rest) for path, *rest in found), next(
            calls
        )

    clean, changes = await outcome(fail_at=None)
    for point in range(changes):
        assert (await outcome(point))[0] == clean, point


@pytest.mark.parametrize(
    ("own", "pods", "size"), [(None, None, 7 * GIB), ("8Mi", "64Mi", 8 * MIB), ("1Gi", "64Mi", 64 * MIB)]
)
@simulated
async def test_a_memory_volume_takes_the_smallest_of_its_bounds(world, own, pods, size):
    limits = {"resources": {"limits": {"memory": pods}}} if pods else {}
    pod = mounting({"emptyDir": {"medium": "Memory", "sizeLimit": own}}, container=limits)
    assert world.files.disk(await folder_of(await Bench.start(world), pod)).capacity == size


@pytest.mark.parametrize(
    ("path", "kind", "said"),
    [
        ("/srv/none", "Directory", "use type DirectoryOrCreate"),
        ("/etc/hosts", "DirectoryOrCreate", "is not a directory but a file"),
        ("/etc", "File", "is not a file but a directory"),
        ("/srv/none/file", "FileOrCreate", "does not create the directory /srv/none"),
        ("/etc/hosts", "Socket", "is not a socket"),
        ("/etc/hosts", "CharDevice", "is not a character device"),
        ("/dev/none", "BlockDevice", "does not exist"),
    ],
)
@simulated
async def test_a_host_path_of_the_wrong_type_names_volume_and_remedy(world, path, kind, said):
    with pytest.raises(SetupError, match=f'volume "data".*{said}') as failure:
        await (await Bench.start(world)).setup.prepare(mounting({"hostPath": {"path": path, "type": kind}}))
    assert failure.value.reason == "FailedMount"


@simulated
async def test_a_host_path_is_created_once_and_never_changed_or_removed(world):
    bench = await Bench.start(world)
    source = {"hostPath": {"path": "/etc/made", "type": "FileOrCreate"}}
    pod = mounting(source, securityContext={"fsGroup": 77})
    await bench.setup.prepare(pod)
    world.files.append("/etc/made", b"kept")
    await bench.setup.prepare(pod)
    await bench.setup.remove(pod)
    assert (world.files.read("/etc/made"), world.files.info("/etc/made").gid) == (b"kept", 0)


@simulated
async def test_a_volume_that_nothing_mounts_is_not_set_up(world):
    pod = make_pod(
        "web", volumes=[{"name": "data", "hostPath": {"path": "/srv/x", "type": "DirectoryOrCreate"}}]
    )
    await (await Bench.start(world)).setup.prepare(pod)
    assert world.files.info("/srv/x") is None


@simulated
async def test_downward_files_change_all_at_once_and_only_when_their_content_does(world):
    bench, files = await Bench.start(world), world.files
    pod = mounting(LABELS, metadata={"labels": {"b": "2", "a": "1"}})
    folder = await folder_of(bench, pod)
    first = files.link_target(f"{folder}/..data")
    assert files.read(f"{folder}/about/labels") == b'a="1"\nb="2"'
    assert files.link_target(f"{folder}/about") == "..data/about"
    await bench.setup.prepare(pod)
    assert files.link_target(f"{folder}/..data") == first

    other = mounting({"downwardAPI": {"items": [item("name", "metadata.name")]}})
    await bench.setup.prepare(replace(pod, spec=other.spec))
    second = files.link_target(f"{folder}/..data")
    assert files.names(folder) == [second, "..data", "name"]
    assert second != first


@simulated
async def test_annotations_are_quoted_as_go_does(world):
    source = {"downwardAPI": {"items": [item("all", "metadata.annotations")]}}
    pod = mounting(source, metadata={"annotations": {"note": 'q"\n\té\u00a0\\\x01'}})
    folder = await folder_of(await Bench.start(world), pod)
    assert world.files.read(f"{folder}/all").decode().endswith('\nnote="q\\"\\n\\té\\u00a0\\\\\\x01"')


@simulated
async def test_a_projected_volume_is_read_only_and_its_items_have_their_modes(world):
    sources = [item("a", "metadata.name"), item("b", "metadata.namespace", mode=0o444)]
    projected = {"defaultMode": 0o400, "sources": [{"downwardAPI": {"items": [each]}} for each in sources]}
    mount = (await (await Bench.start(world)).container(mounting({"projected": projected}))).mounts[0]
    found = [
        (world.files.read(path := f"{mount.host_path}/{name}"), world.files.info(path).mode) for name in "ab"
    ]
    assert found == [(b"web-node", 0o400), (b"default", 0o444)]
    assert mount.read_only


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("../x", 'volumeMount "data".*leads out'),
        ("/etc", 'volumeMount "data".*leads out'),
        ("", "^missing value for PART"),
    ],
)
@simulated
async def test_a_sub_path_expression_is_checked_after_it_is_expanded(world, value, said):
    pod = mounting(DISK, {"subPathExpr": "$(PART)"}, {"env": [{"name": "PART", "value": value}]})
    with pytest.raises(SetupError, match=said):
        await (await Bench.start(world)).container(pod)


@simulated
async def test_recursive_read_only_is_given_or_refused_but_never_dropped(world):
    bench = await Bench.start(world)
    wish, demand = (
        mounting(DISK, {"readOnly": True, "recursiveReadOnly": x}) for x in ("IfPossible", "Enabled")
    )
    assert not (await bench.container(wish)).mounts[0].recursive_read_only
    with pytest.raises(SetupError, match="recursiveReadOnly"):
        await bench.container(demand)
    bench.runtime.replace(replace(bench.runtime.value, recursive_read_only_mounts=True))
    assert [(await bench.container(pod)).mounts[0].recursive_read_only for pod in (wish, demand)] == [
        True,
        True,
    ]


@simulated
async def test_a_read_only_disk_is_a_set_up_error_with_a_remedy(world):
    bench = await Bench.start(world)
    world.files.set_read_only("/")
    with pytest.raises(SetupError, match="make that filesystem writable"):
        await bench.setup.prepare(make_pod("web"))


@simulated
async def test_release_drops_volumes_and_cgroup_but_keeps_logs_and_messages(world):
    bench, pod = await Bench.start(world), mounting(MEMORY, {"subPath": "part"})
    await bench.container(pod)
    paths = bench.paths(pod)
    for _ in range(2):
        await bench.setup.release(pod)
    assert world.host.mounts.under(paths.home) == []
    assert world.files.names(paths.home) == ["containers", "etc-hosts", "nodeagent.json.unsaved"]
    assert world.files.names(paths.logs) == ["main"]
    assert bench.cgroups.parent(pod) not in world.host.machine.cgroups


@simulated
async def test_remove_spares_the_log_links_of_a_successor_with_the_same_name(world):
    bench, old, new = await Bench.start(world), mounting(DISK), make_pod("web")
    await bench.setup.remove(old)  # never set up
    world.files.make_directory(CONTAINER_LINKS)
    for pod, container_id in ((old, "01d"), (new, "2e3")):
        await bench.container(pod)
        world.files.link(bench.paths(pod).log("main", 0), bench.paths(pod).log_link("main", container_id))
    await bench.setup.remove(old)
    assert world.files.names(CONTAINER_LINKS) == ["web-node_default_main-2e3.log"]
    assert world.files.names("/var/lib/kubelet/pods") == [new.uid]
    assert world.files.names("/var/log/pods") == [f"default_web-node_{new.uid}"]


@simulated
async def test_a_removal_that_fails_leaves_the_mark_by_which_it_is_tried_again(world, monkeypatch):
    bench, pod = await Bench.start(world), make_pod("web")
    paths, remove = bench.paths(pod), world.files.remove
    world.files.put(paths.record, "{}")
    world.files.put(f"{paths.home}/stuck", "")

    def refuse(path):
        if path.endswith("/stuck"):
            raise OSError(errno.EBUSY, "busy", path)
        remove(path)

    monkeypatch.setattr(world.files, "remove", refuse)
    with pytest.raises(SetupError, match="stuck: busy"):
        await bench.setup.remove(pod)
    assert world.files.info(paths.record)
