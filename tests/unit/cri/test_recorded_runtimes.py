"""The figures that we make of the recorded answers of CRI-O 1.34 and containerd 2.3."""

import json

import pytest
from prometheus_client import CollectorRegistry

from nodeagent.host.cgroup_values import CgroupUsage
from nodeagent.images.collector import ImageCollector
from nodeagent.images.holds import ImageHolds
from nodeagent.images.layout import SPLIT_GATE, LayoutFinder
from nodeagent.lab.crio import IMAGE_STORE, STORAGE
from nodeagent.pressure.image_usage import ImageUsageMeter
from nodeagent.pressure.layers import LayerMeter
from nodeagent.stats.cadvisor.surveyor import CgroupSurveyor
from nodeagent.stats.sampler import Sampler
from nodeagent.stats.storage import StorageMeter
from nodeagent.stats.volumes import VolumeStats
from tests.support.images import POD
from tests.support.recorded_runtime import replayed
from tests.support.scrapes import MEMORY, Page
from tests.support.sim import MIB

CRI_O, CONTAINERD = "cri-o-1.34", "containerd-2.3"
on_crio = pytest.mark.parametrize("node", [CRI_O], indirect=True)


class RecordedNode:
    def __init__(self, world, recording):
        world.configure(gates=frozenset({SPLIT_GATE}))
        self.world, self.recording, self.answers = world, recording, recording["answers"]
        self._seams = (world.runtime, world.view, world.host)
        self._rest = (world.settings, world.clock, world.journal)
        self.layouts = LayoutFinder(*self._seams, world.settings, world.clock)
        self.uids = {
            s["metadata"]["name"]: s["metadata"]["uid"] for s in self.answers["ListPodSandbox"]["items"]
        }

    async def summary(self):
        storage = StorageMeter(self.world.host, *self._rest)
        sampler = Sampler(*self._seams, self.layouts, storage, VolumeStats(), *self._rest)
        self.world.start(sampler.run())
        return json.loads((await sampler.answer("summary"))[0])

    async def page(self):
        surveyor = CgroupSurveyor(*self._seams, self.layouts, self.world.settings, self.world.clock)
        self.world.start(surveyor.run())
        return Page((await surveyor.answer("text"))[0])

    def images(self):
        return ImageCollector(*self._seams, ImageHolds(), self.layouts, *self._rest, CollectorRegistry())

    def cgroup_of_web(self):
        uid = self.uids["web-lab"]
        return next(usage for path, usage in self.recording["cgroups"].items() if path.endswith(uid))


@pytest.fixture
async def node(request, tmp_path_factory):
    async with replayed(request.param, tmp_path_factory.mktemp("cri") / "sock") as (world, recording):
        yield RecordedNode(world, recording)


@on_crio
async def test_a_pods_figures_are_those_of_its_cgroup(node):
    (web,) = [each for each in (await node.summary())["pods"] if each["podRef"]["name"] == "web-lab"]
    assert web["memory"]["workingSetBytes"] == node.cgroup_of_web()["working_set"] > 50 * MIB
    assert web["cpu"]["usageCoreNanoSeconds"] == node.cgroup_of_web()["cpu_nanoseconds"]
    assert (web["network"]["name"], web["swap"]["swapUsageBytes"]) == ("eth0", 0)
    (main,) = web["containers"]
    assert main["swap"]["swapUsageBytes"] == 0 and main["memory"]["pageFaults"] > 0


@on_crio
async def test_under_systemd_a_sandbox_is_no_scope_and_still_has_the_network(node):
    """As CRI-O's source names them."""
    machine, uid = node.world.host.machine, node.uids["web-lab"]
    (sandbox,) = [s["id"] for s in node.answers["ListPodSandbox"]["items"] if s["metadata"]["uid"] == uid]
    info = node.answers[f"PodSandboxStatus {sandbox}"]["info"]
    info["info"] = info["info"].replace(f'"/kubepods/besteffort/pod{uid}"', '"web.slice"')
    machine.set_cgroup_usage(f"/web.slice/crio-{sandbox}", lambda: CgroupUsage(0, 0, 0))
    (sent,) = (await node.page()).find("container_network_transmit_bytes_total", pod="web-lab")
    assert sent.labels["id"] == f"/web.slice/crio-{sandbox}"


@on_crio
@pytest.mark.parametrize(("name", "is_held"), [("twin:1", True), ("twin:2", False), ("other/twin:1", False)])
async def test_a_short_name_holds_the_image_under_any_registry(node, name, is_held):
    (image,) = [each for each in await node.world.runtime.images() if "localhost/twin:1" in each.tags]
    holds = ImageHolds()
    holds.want(POD, [name])
    assert (holds.holder(image) == POD) == is_held


@on_crio
async def test_used_bytes_count_the_layers_on_each_disk(node):
    disks = (await node.summary())["node"]["runtime"]
    assert int(node.answers["ImageFsInfo"]["imageFilesystems"][0]["usedBytes"]["value"]) < MIB
    for name, root, least in (("imageFs", IMAGE_STORE, 20), ("containerFs", STORAGE, 9)):
        sizes = [size for folder, size in node.recording["folders"].items() if folder.startswith(f"{root}/")]
        assert least * MIB < disks[name]["usedBytes"] == pytest.approx(sum(sizes), abs=200_000)
    assert disks["imageFs"]["capacityBytes"] == 128 * MIB != disks["containerFs"]["capacityBytes"]


@on_crio
async def test_a_pod_holds_only_the_layers_that_nothing_else_keeps(node):
    assert (await node.layouts.find()).kind == "split-image"
    meter, web, twin = (
        ImageUsageMeter(node.images(), node.layouts),
        node.uids["web-lab"],
        node.uids["twin-lab"],
    )

    async def own_and_shared(priorities):
        held = await meter.measure(priorities, "ephemeral-storage", 10)
        return [(held[uid].amount // MIB, held[uid].shared // MIB) for uid in priorities]

    assert await own_and_shared({web: 0, twin: 0}) == [(12, 8), (0, 8)]
    assert await own_and_shared({web: 0, twin: 1}) == [(12, 0), (0, 8)]
    assert await own_and_shared({web: 0}) == [(12, 0)]


@on_crio
async def test_a_dead_containers_layer_is_walked(node):
    await node.layouts.find()
    (dead,) = [each for each in await node.world.runtime.containers() if each.state == "exited"]
    assert dead.id not in json.dumps(node.answers[f"PodSandboxStats {dead.sandbox_id}"])
    layers = await LayerMeter(node.world.runtime, node.layouts, node.world.host, node.world.clock).measure(
        [dead]
    )
    assert layers.measured[dead.id].used_bytes // MIB == 9


@on_crio
@pytest.mark.parametrize("text", ["{", '[{"id": "a", "layer": "../../etc"}]'])
async def test_a_damaged_list_of_images_leaves_the_usage_unknown_and_says_why(node, text, caplog):
    path = f"{IMAGE_STORE}/overlay-images/images.json"
    node.world.files.put(path, text)
    disk = (await node.summary())["node"]["runtime"]["imageFs"]
    assert "usedBytes" not in disk and disk["capacityBytes"] == 128 * MIB
    assert f"{path} is not the list that containers/storage writes" in caplog.text


@pytest.mark.parametrize("node", [CRI_O, CONTAINERD], indirect=True)
async def test_cadvisor_metrics_keep_our_own_figures(node):
    page = await node.page()
    (sent,) = page.find("container_network_transmit_bytes_total", pod="web-lab")
    assert sent.labels["interface"] == "eth0"
    assert page.value(MEMORY, pod="web-lab", name="") == node.cgroup_of_web()["working_set"]
    assert 1e9 < page.value("container_start_time_seconds", pod="twin-lab", container="main") < 1e10
    assert page.value("container_memory_swap", pod="twin-lab", container="main") == 0


@pytest.mark.parametrize(("node", "is_trusted"), [(CRI_O, False), (CONTAINERD, True)], indirect=["node"])
async def test_the_runtimes_metrics_only_add_what_we_cannot_measure(node, is_trusted):
    page = await node.page()
    assert ("ListPodSandboxMetrics" in node.recording["asked"]) == is_trusted
    for family in ("container_sockets", "container_fs_limit_bytes"):
        assert bool(page.find(family, pod="twin-lab", container="main")) == is_trusted
