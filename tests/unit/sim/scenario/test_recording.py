"""From frames to a scenario that replays and repeats them."""

import math

import pytest
from msgspec.structs import replace

from nodeagent.sim.recording.history import Readings
from nodeagent.sim.recording.scenario import is_full, recorded_scenario
from nodeagent.sim.recording.text import as_yaml
from tests.support.recordings import COST, DISK, OWN, MadeUpNode
from tests.support.scenarios import OURS, losses, played, read
from tests.support.sim import DAY, GIB, HOUR, MIB


def jobs(*images, **options):
    """One a minute, for half a minute."""
    node = MadeUpNode("db:1", **options)
    node.pod("db", "db:1", None, None)
    for number, image in enumerate(images):
        node.pod(f"job-{number}", image, 60 * number + 10, 60 * number + 40, written=200 * MIB)
    return node


def versions(count):
    return [f"ci:{number}" for number in range(count)]


@pytest.mark.parametrize("tells_layers", [True, False])
def test_one_pass_gives_the_peak_and_the_pulls_that_were_recorded(tells_layers):
    node = jobs(*versions(5), tells_layers=tells_layers)
    node.other = lambda at: 2 * GIB + GIB * (200 < at < 290)
    happened, run = node.recorded(300).keys["recording"]["happened"], played(node.text(300, duration="5m"))
    peak = 100 * (3 * GIB + COST * 8 * OWN + 200 * MIB) / DISK
    assert (happened["peakDisk"], happened["pulls"]) == (f"{peak:.1f}%", 5)
    assert (run.totals["peakDisk"], run.totals["pulls"]) == (pytest.approx(peak, abs=0.3), 5)


def test_a_pull_keeps_its_time_its_shared_layers_and_its_cost_on_disk():
    keys = jobs(*versions(3)).recorded(180).keys
    pulled = {"name": "r.example/ci:1", "size": "100Mi", "layers": ["shared-1"], "pullTime": "4s"}
    assert (keys["images"][2], keys["layers"], keys["unpackFactor"]) == (pulled, {"shared-1": "200Mi"}, 2)
    assert (keys["node"]["disk"]["used"], keys["recording"].get("files")) == ("2048Mi", None)


@pytest.mark.parametrize(
    ("images", "pulls_in_each_repeat"),
    [
        (versions(6), 6),
        (["ci:0", "ci:1", "ci:0", "ci:2", "ci:1", "ci:3"], 4),  # built, and tested a little later
        ([f"build-{number}:latest" for number in range(6)], 6),
        ([f"ci:latest#{number}" for number in range(6)], 6),
        (["ci:stable", "ci:1", "ci:2", "ci:3", "ci:4", "ci:stable"], 4),
        (["ci:0", "ci:1", "ci:2", "ci:3", "ci:1", "ci:2"], 0),
        (["backup:1", "report:1", "lint:1", "db:1", "scan:1", "mail:1"], 0),
    ],
)
def test_repeats_pull_new_versions_only_where_the_node_did(images, pulls_in_each_repeat):
    totals = played(jobs(*images).text(360, duration="18m")).totals
    assert (totals["pulls"], totals["pullsAgain"]) == (
        len(set(images) - {"db:1"}) + 2 * pulls_in_each_repeat,
        0,
    )


def test_two_settings_come_out_differently():
    text = jobs(*versions(5)).text(300, duration="40m")
    usual, eager = played(text), played(text, "--image-gc-high-threshold=40", "--image-gc-low-threshold=30")
    assert (usual.totals["removals"], eager.totals["removals"] > 15) == (0, True)
    assert usual.totals["peakDisk"] > 70 > 45 > eager.totals["peakDisk"]


def test_pods_that_outlast_the_recording_join_up_with_those_that_it_began_with():
    node = MadeUpNode("web:1")
    node.pod("web-a", "web:1", None, 100)
    node.pod("web-b", "web:2", 90, None)
    spans = [(run.images["main"], run.start, run.end) for run in read(node.text(300, duration="10m")).pods]
    assert spans == [
        ("r.example/web:1", 0, 100),
        ("r.example/web:2", 90, 400),
        ("r.example/web:2-r2", 390, 700),
    ]


def test_a_finished_pod_holds_its_image_and_no_place():
    node = MadeUpNode("db:1", maxPods=1, imageMaximumGCAge="3m")
    node.pod("first", "one:1", 10, 590, finished=20)
    node.pod("second", "db:1", 60, 590)
    totals = played(node.text(600, duration="9m")).totals
    assert (totals["refusals"], totals["removals"]) == (0, 0)


def test_an_image_that_no_pod_pulled_is_pulled_too():
    node = jobs()
    node.pull("ahead:1", 30)
    assert played(node.text(60, duration="5m")).totals["pulls"] == 1


@pytest.mark.parametrize(
    ("grown", "in_a_day"),
    [
        (lambda at: at * GIB / 4 / HOUR, 6 * GIB),
        (lambda at: GIB * (at > 300), GIB),
        (lambda at: at % 100 * 10 * MIB, GIB),
    ],
    ids=["steady", "once", "rotating"],
)
@pytest.mark.parametrize("where", ["pod", "other"])
def test_only_steady_growth_goes_on(where, grown, in_a_day):
    node = MadeUpNode("db:1")
    node.pod("db", "db:1", None, None, written=grown if where == "pod" else 0)
    node.other = lambda at: 2 * GIB + (grown(at) if where == "other" else 0)
    scenario = read(node.text(600, duration="1d"))
    behaviour = scenario.pods[0].behaviour
    moments = range(DAY - 600, DAY, 5)
    files = max(sum(each.size for each in scenario.files if each.start <= at < each.end) for at in moments)
    other = scenario.machine.disks["disk"].used - 2 * GIB + files
    assert behaviour.written + behaviour.write_growth * DAY + other == pytest.approx(in_a_day, rel=0.1)


def test_a_scenario_with_slow_growth_can_be_cut_to_one_pass():
    node = jobs("db:1")
    node.other = lambda at: 2 * GIB + at * 100 * MIB / HOUR
    assert [files.size for files in read(node.text(600, duration="10m")).files] == [
        pytest.approx(DISK / 400, 0.01)
    ]


def test_growth_that_fills_the_disk_is_pointed_out():
    node = jobs("db:1")
    node.pod("log", "db:1", None, None, written=lambda at: at * 2 * GIB / HOUR)
    node.other = lambda at: 2 * GIB + at * GIB / HOUR
    (note,) = (note for note in node.recorded(600).notes if "growth" in note)
    assert "alone would fill disk after about 6h, and most of it is that of pod log" in note


def test_the_duration_is_cut_to_the_limits_and_says_so():
    recorded = jobs(*versions(5)).recorded(300)
    assert 1990 <= len(read(as_yaml(recorded.keys)).images) <= 2000
    assert recorded.notes == [
        "The duration is 399 repeats of the recording, and not 30d:"
        " more would pass a scenario's limit of 2000 images."
    ]


def test_a_recording_that_is_full_can_still_be_read(monkeypatch):
    for module in ("documents.tree", "sim.recording.scenario"):
        monkeypatch.setattr(f"nodeagent.{module}.MAX_VALUES", 20_000)
    node = jobs("db:1")
    history = node.history(60)
    while not is_full(history):
        history.pods += history.pods[-1:] * 50
    history.pods = [type(life)(**vars(life)) for life in history.pods]
    assert len(read(as_yaml(recorded_scenario(history).keys | {"duration": "1m"})).pods) == len(history.pods)


def test_a_gap_loses_only_what_came_and_went_in_it():
    recorded = jobs("db:1", "db:1", "db:1").recorded(180, away=range(60, 135))
    assert [(pod["name"], pod["at"]) for pod in recorded.keys["recording"]["pods"]] == [
        ("job-0", "10s"),
        ("job-2", "2m10s"),
    ]
    assert "out of sight for 1m16s in all, first at 59s" in recorded.notes[-1]


def test_a_single_frame_is_a_scenario_that_says_that_it_stands_still():
    recorded = jobs().recorded(0)
    assert [run.end for run in read(as_yaml(recorded.keys)).pods] == [math.inf]
    assert "No pod or image came" in recorded.notes[-1]


def test_a_kubelets_rounds_fall_where_the_simulated_kubelets_do():
    node = jobs(*versions(3), is_kubelets=True)
    for image, at in (("ci:0", 50), ("ci:1", 130), ("ci:2", 431)):  # the first was for an eviction
        node.remove(image, at)
    recorded = node.recorded(500)
    assert (recorded.rules.name, recorded.keys["recording"]["at"]) == ("kubelet", "2m50s")


def test_images_that_came_after_a_kubelets_last_round_outlast_its_next():
    thresholds = {"imageGCHighThresholdPercent": 12, "imageGCLowThresholdPercent": 1}
    node = MadeUpNode("db:1", is_kubelets=True, **thresholds)
    node.pod("db", "db:1", None, None)
    node.pull("old:1", -260)  # the rounds are at -250, 50 and 350
    node.pull("young:1", -240)
    node.pull("used:1", -100)
    node.pod("job", "used:1", -100, 20)
    for image, at in (("old:1", 50), ("young:1", 350), ("used:1", 350)):
        node.remove(image, at)
    text = node.text(400, duration="650s")
    assert sorted((round(at - 250), name) for at, name in losses(text)) == [
        (50, "old:1"),
        (350, "used:1"),
        (350, "young:1"),
    ]
    assert losses(text, OURS) == losses(text.replace(", unseen: true", ""), OURS)


def test_images_that_a_new_observer_has_found_are_not_taken_for_young():
    node = MadeUpNode(is_kubelets=True)
    node.pull("old:1", -20)
    node.pull("young:1", -10)
    node.remove("old:1", 50)
    assert [image.get("unseen") for image in node.recorded(60).keys["images"]] == [None, True]


def test_numbered_repeats_take_no_other_pods_name():
    node = MadeUpNode("db:1")
    node.pod("db-1", "db:1", None, None)
    for start in (10, 30):
        node.pod("db", "db:1", start, start + 5)
    assert len(read(node.text(60, duration="3m")).pods) == 7


def test_a_pod_that_comes_with_the_last_frame_is_within_the_recording():
    node = MadeUpNode("db:1")
    node.pod("late", "db:1", 60, None)
    assert [run.start for run in read(node.text(60, duration="1m")).pods] == [59.9]


def test_a_sandbox_image_that_is_pulled_meanwhile_is_not_pulled_at_each_repeat():
    node = MadeUpNode("pause:1")
    node.pull("pause:2", 10)
    assert read(node.text(60, duration="5m")).recording.new_images == frozenset()


def test_a_disk_that_is_full_can_be_read():
    node = MadeUpNode("db:1")
    node.other = lambda at: DISK - COST * 3 * OWN + 40 * MIB * (at > 0)  # root may write beyond "full"
    assert read(node.text(60, duration="1m")).machine.disks["disk"].used > 0.9 * DISK


def test_a_deleted_pods_empty_sandbox_is_no_pod_and_its_return_is_a_new_one():
    node = MadeUpNode("db:1")
    node.pod("web", "db:1", 10, None)
    history, frame = node.history(20), node.frame(20)
    emptied = replace(frame, pods=(replace(frame.pods[0], is_live=False, containers=(), use=None),))
    for at in range(21, 60):
        history.add(at, emptied if at < 50 else node.frame(at))
    first, second = recorded_scenario(history).keys["recording"]["pods"]
    assert (first["at"], first["for"], "finishAfter" in first, second["at"]) == ("10s", "10s", False, "49s")


def test_a_pod_that_had_finished_before_takes_no_room_from_one_that_runs():
    node = MadeUpNode("db:1")
    node.pod("a-job", "db:1", None, None, finished=-50)
    node.pod("web", "db:1", None, None)
    history = node.history(10)
    for life in history.pods:
        life.facts = replace(life.facts, requests={"cpu": 1500})
    assert played(as_yaml(recorded_scenario(history).keys | {"duration": "1m"})).totals["refusals"] == 0


def test_readings_stay_few_and_keep_their_ends_and_their_peak():
    readings = Readings()
    for at in range(20_000):
        readings.add(at, 10**6 if at == 777 else at)
    assert 60 < len(readings.points) <= 128
    assert (readings.points[0], readings.points[-1], readings.peak) == ((0, 0), (19_999, 19_999), 10**6)
