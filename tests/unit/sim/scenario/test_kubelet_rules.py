"""`simulate --rules kubelet`: held to what the real kubelet did, and over spans too long to play for real."""

import pytest
from msgspec.structs import replace

from nodeagent.images.survey import ImageSurveyor
from nodeagent.pressure.monitor import PressureMonitor
from tests.support.parity.scenarios import results
from tests.support.parity.scenarios.results import Loss, Result
from tests.support.scenarios import KUBELET, OURS, losses, outcome_of
from tests.support.sim import DAY, HOUR


@pytest.mark.parametrize("name", results.names())
def test_the_kubelets_rules_predict_what_it_did_and_ours_do_not(name):
    record = results.recorded(name)
    assert record.scenario == results.fingerprint(name), f"run scripts/parity scenarios --record {name}"
    assert record.result.agrees_with(predicted := results.predicted(name, KUBELET)), predicted
    assert record.result.order != results.predicted(name, OURS).order


@pytest.mark.parametrize(
    ("part", "rule", "name"),
    [
        ("image_gc", "period", "gc-period"),
        ("image_gc", "keeps_ages", "young-after-start"),
        ("image_gc", "sees_every_use", "never-used"),
        ("image_gc", "ages_from_first_sight", "never-used"),
        ("image_gc", "measures_freed_space", "shared-layers"),
        ("image_gc", "reclaims_every_image", "reclaim-everything"),
        ("eviction", "period", "eviction-period"),
        ("eviction", "disks_wait_for_memory", "memory-first"),
        ("eviction", "stops_reclaiming_early", "finished-job"),
        ("eviction", "counts_dead_containers", "dead-container"),
        ("eviction", "evicts_for_any_threshold", "any-threshold"),
    ],
)
def test_a_record_shows_each_rule(part, rule, name):
    without = replace(getattr(KUBELET, part), **{rule: getattr(getattr(OURS, part), rule)})
    predicted = results.predicted(name, replace(KUBELET, **{part: without}))
    assert not results.recorded(name).result.agrees_with(predicted)


def test_results_agree_only_in_order_time_and_cause():
    image, pod = Loss(300, "removed", "r.example/app:1"), Loss(305, "evicted", "web")
    result = Result([image, pod], 0)
    assert result.agrees_with(Result([Loss(290, "removed", "r.example/app:2"), pod], 0))
    for other in ([pod, image], [image], [image, replace(pod, at=330)], [replace(image, name="b:1"), pod]):
        assert not result.agrees_with(Result(other, 0))
    assert not result.agrees_with(Result([image, pod], 1))


UPGRADES = """
    duration: 30d
    settings: {imageMaximumGCAge: 168h}
    images: [{name: 'r.example/shop:{1..3}', size: 100Mi}]
    pods: [{name: shop, image: 'r.example/shop:{n}', at: 1m, every: 10d}]
"""


def test_restarts_that_come_more_often_than_the_maximum_age_keep_every_image():
    restarting = UPGRADES + "    restarts: [{at: 3d, every: 3d}]"
    assert [name for _, name in losses(restarting, OURS)] == ["shop:1", "shop:2"]
    assert losses(restarting) == []


def test_an_age_runs_from_the_last_round_that_saw_the_image_in_use_or_from_a_later_restart():
    assert losses(UPGRADES) == [
        (pytest.approx(17 * DAY, abs=300), "shop:1"),
        (pytest.approx(27 * DAY, abs=300), "shop:2"),
    ]
    (at, _), _ = losses(UPGRADES + "    restarts: [{at: 12d, down: 1h}]")
    assert at == pytest.approx(19 * DAY + HOUR, abs=300)


def test_a_use_ends_at_the_round_before_the_pod_does():
    assert losses("""
        duration: 2h
        settings: {imageMaximumGCAge: 32m}
        images: [{name: 'r.example/app:1', size: 1Mi}]
        pods: [{name: job, image: 'r.example/app:1', until: 59m}]
    """) == [(90 * 60, "app:1")]


def test_a_quiet_month_takes_few_rounds_and_readings(monkeypatch):
    calls = []

    def count(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *args, **options: calls.append(name) or method(*args, **options)
        )

    count(ImageSurveyor, "survey")
    count(PressureMonitor, "look")
    outcome_of(UPGRADES)
    assert set(calls) == {"survey", "look"}
    assert len(calls) < 40


@pytest.mark.parametrize(("signal", "times"), [("imagefs", [70, 80]), ("nodefs", [70, 74])])
def test_evictions_for_the_image_disk_are_a_period_apart(signal, times):
    assert losses(f"""
        duration: 2m
        settings: {{evictionHard: {{{signal}.available: 5Gi}}}}
        node: {{disk: 10Gi}}
        images: [{{name: 'r.example/app:1', size: 1Mi}}]
        pods:
          - {{name: big, image: 'r.example/app:1', disk: 2Gi, replace: false}}
          - {{name: small, image: 'r.example/app:1', disk: 1Gi, replace: false}}
        files: [{{size: 4500Mi, at: 62s}}]
    """) == list(zip(times, ["big", "small"], strict=True))


def test_a_split_image_disk_ranks_pods_by_priority_and_not_by_their_images():
    scenario = """
        duration: 10m
        settings: {imageGCHighThresholdPercent: 100}
        node: {imageDisk: 10Gi, layout: split-image}
        images: [{name: 'r.example/{1..2}:1', size: 500Mi, present: true}]
        pods:
          - {name: system, image: 'r.example/1:1', static: true}
          - {name: frees-nothing, image: 'r.example/1:1', replace: false}
          - {name: frees-one, image: 'r.example/2:1', priority: 1, replace: false}
        files: [{size: 6Gi, disk: imageDisk, at: 5m}]
    """
    assert [name for _, name in losses(scenario, OURS)] == ["frees-one", "2:1"]
    assert [name for _, name in losses(scenario)] == ["frees-nothing", "frees-one", "2:1"]


def test_our_own_settings_have_no_effect_and_the_timeline_says_so():
    scenario = """
        duration: 1h
        settings: {imageMaximumGCAge: 12m, nodeagent: {keepImages: ['r.example/*'], evictStaticPods: true}}
        images: [{name: 'r.example/{1..2}:1', size: 1Mi, present: true}]
        pods: [{name: hog, image: 'r.example/1:1', disk: 95Gi, at: 20m, static: true}]
    """
    assert [name for _, name in losses(scenario, OURS)] == ["hog-node"]
    assert sorted(losses(scenario)) == [(900, "1:1"), (900, "2:1")]
    assert [entry.message for entry in outcome_of(scenario).timeline if entry.reason == "SettingIgnored"] == [
        f"nodeagent.{name} has no effect under kubelet 1.34's rules"
        for name in ("keepImages", "evictStaticPods")
    ]
