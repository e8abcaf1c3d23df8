import pytest
import yaml
from msgspec.structs import replace

from nodeagent.config.settings import Settings
from nodeagent.images.reports import ImageReport
from nodeagent.server.snapshot_answer import PodFacts, SnapshotAnswer, Usage
from nodeagent.sim.node import simulated_seams
from nodeagent.sim.scenario.from_snapshot import scenario_from
from tests.support.scenarios import entries, played, read
from tests.support.sim import DAY, GIB, MIB, simulated


def image(id, *names, size=GIB, used="2026-01-10T00:00:00Z", state="InUse"):
    return ImageReport(
        f"sha256:{id * 64}", names, size, "2026-01-01T00:00:00Z", used, False, state, "", None, None
    )


IMAGES = (
    image("a", "r.example/pause:1", size=MIB, state="SandboxImage"),
    image("b", "r.example/app:1", "r.example/app:latest", f"r.example/app@sha256:{'0' * 64}"),
    image("c", "r.example/proxy:1"),
    image("d", used="2026-01-07T00:00:00Z", state="Unused"),
)
WEB = PodFacts("shop", "web", (IMAGES[1].id, IMAGES[2].id), GIB, GIB, False, 5, {"cpu": 250}, {"memory": MIB})
NODE = SnapshotAnswer(
    time="2026-01-10T00:00:00Z",
    node="n1",
    settings={"imageMaximumGCAge": "96h0m0s", "nodeagent.keepImages": ["r.example/app:*"]},
    layout="single",
    node_disk=Usage(50 * GIB, 20 * GIB),
    image_disk=Usage(50 * GIB, 20 * GIB),
    memory=Usage(8 * GIB, 4 * GIB),
    cpus=2,
    sandbox_image="r.example/pause:1",
    snapshot_bytes=8 * GIB,
    images=IMAGES,
    pods=(WEB, replace(WEB, name="Web"), PodFacts("", "x: ../y-n1", (IMAGES[1].id,), 0, 0, True)),
)


@pytest.mark.parametrize("layout", ["single", "dedicated-image", "split-image"])
def test_a_snapshot_plays_from_the_nodes_figures_and_image_ages(layout):
    run = played(yaml.safe_dump(scenario_from(replace(NODE, layout=layout))))
    peaks = [run.totals[name] for name in ("peakDisk", "peakImageDisk", "peakMemory")]
    assert peaks == pytest.approx([40, 40, 50], abs=0.2)
    assert (run.outcome.pods.points[-1][1], run.totals["pulls"], run.totals["oomKills"]) == (3, 0, 0)
    (removal,) = entries(run, "ImageRemoved")
    assert removal.subject.name == "untagged.invalid/dddddddddddd:none"
    assert removal.at_seconds == pytest.approx(DAY, abs=10)


def test_listed_sizes_that_count_shared_layers_many_times_are_shrunk_to_fit():
    shared = tuple(image(str(number), f"r.example/app:{number}", size=9 * GIB) for number in range(10))
    scenario = read(yaml.safe_dump(scenario_from(replace(NODE, images=shared, pods=(), snapshot_bytes=0))))
    layers = [layer for each in scenario.images.values() for layer in each.layers]
    assert sum(layer.size + layer.unpacked for layer in layers) == pytest.approx(20 * GIB, rel=0.01)


@simulated
async def test_the_simulated_nodes_sandbox_image_is_its_only_pause_image():
    async with simulated_seams(Settings()) as seams:
        names = [tag for listed in await seams.runtime.images() for tag in listed.tags if "pause" in tag]
        assert names == [(await seams.runtime.info()).sandbox_image] == ["localhost/pause:1"]


def test_a_threshold_that_the_node_has_off_stays_off():
    settings = {"evictionHard": {"memory.available": "1Gi"}}
    run = played(yaml.safe_dump(scenario_from(replace(NODE, settings=settings))))
    assert list(run.config.settings.eviction.hard) == ["memory.available"]
    assert run.config.warnings == played("duration: 1s").config.warnings
