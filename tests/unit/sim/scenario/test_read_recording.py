"""The keys `recording` and `finishAfter`."""

import pytest

from nodeagent.model.problem import Refusal
from nodeagent.sim.scenario import units
from tests.support.scenarios import played, read

RECORDED = """
duration: 150m
layers: {base: 50Mi}
images: [{name: "app:{1..2}", size: 10Mi, layers: [base]}, {name: db, size: 10Mi, present: true}]
recording:
  at: 5m
  length: 1h
  happened: {peakDisk: 12.5%, removals: 3}
  newImages: ["app:1"]
  pods:
    - {name: job, image: "app:1", sidecars: ["app:2"], at: 30m, for: 1m}
  files:
    - {size: 1Gi, at: 10m, for: 5m}
"""


def test_a_recording_repeats_until_the_duration_is_over():
    scenario = read(RECORDED)
    assert [(run.name, run.start, run.end, run.replace) for run in scenario.pods] == [
        ("job-1", 2100, 2160, False),
        ("job-2", 5700, 5760, False),
    ]
    assert [(files.start, files.end) for files in scenario.files] == [(900, 1200), (4500, 4800), (8100, 8400)]
    assert scenario.recording.happened == {"peakDisk": 12.5, "removals": 3}


def test_a_new_version_pulls_only_its_own_layer():
    assert [*read(RECORDED).pods[1].images.values()] == [
        "docker.io/library/app:1-r2",
        "docker.io/library/app:2",
    ]
    assert played(RECORDED).totals["pulled"] == (50 + 3 * 10) << 20


def test_a_duration_may_end_before_a_recorded_pod_comes():
    assert read(RECORDED.replace("150m", "1m")).pods == ()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("  length: 1h\n", "", "s.yaml:4: recording: length is missing"),
        ("at: 30m", "at: 1h", "s.yaml:10: recording.pods[0].at: the recording is over by then"),
        ("at: 30m", "every: 1h", "s.yaml:10: recording.pods[0].every: unknown key"),
        (
            'newImages: ["app:1"]',
            "newImages: [db]",
            "s.yaml:8: recording.newImages[0]: 'db' matches no image",
        ),
        ("removals: 3", "removal: 3", "s.yaml:7: recording.happened.removal: unknown key. Did you mean"),
        ("150m", "300d", "limit of 2000 images. Write 83d5h5m or less"),
        ("name: db", "name: 'app:1-r2'", "s.yaml:8: recording.newImages: repeat 2 would pull"),
        (
            "for: 1m",
            "finishAfter: 1s, runFor: 1s",
            "pods[0].runFor: a pod that finishes is not started again",
        ),
    ],
)
def test_a_mistake_names_its_place(old, new, said):
    with pytest.raises(Refusal) as refusal:
        read(RECORDED.replace(old, new))
    assert said in str(refusal.value).replace('"', "'")


def test_a_pod_finishes_with_its_sidecars():
    run = played(RECORDED.replace("for: 1m", "for: 20m, finishAfter: 30s").replace("150m", "1h"))
    (_, none), (began, one), (ended, after) = run.outcome.pods.points
    assert (none, one, after, ended - began) == (0, 1, 0, pytest.approx(30, abs=3))


@pytest.mark.parametrize("seconds", [0, 0.1, 59.9, 60, 3600.5, 90061, 30 * units.DAY])
def test_a_time_is_read_back_as_it_was_spelt(seconds):
    assert units.duration(units.spell_time(seconds)) == seconds
