from pathlib import Path

import pytest

from nodeagent.model.problem import Refusal
from nodeagent.sim.scenario import play
from nodeagent.sim.scenario.report import render_report
from nodeagent.sim.scenario.results import fold, tell
from tests.support.scenarios import entries, played, read, said
from tests.support.sim import DAY, GIB, HOUR, MIB

APP = "images: [{name: 'r.example/app:1', size: 100Mi}]"


def test_shared_layers_are_pulled_once_and_a_removed_image_counts_as_pulled_again():
    run = played("""
        duration: 5d
        settings: {imageMaximumGCAge: 24h}
        layers: {base: 1Gi}
        images: [{name: 'r.example/app:{1..2}', size: 100Mi, layers: base}]
        pods:
          - {name: web, image: 'r.example/app:1'}
          - {name: job, image: 'r.example/app:2', at: 1h, every: 3d, for: 1h}
    """)
    assert (run.totals["pulled"], run.totals["pulledAgain"]) == (GIB + 300 * MIB, 100 * MIB)
    assert [run.totals[name] for name in ("pulls", "pullsAgain", "removalsForAge")] == [3, 1, 2]
    assert "app:2 again, 1d22h after its removal" in said(run, "Pulled")[-1]
    assert run.outcome.disks[0].peak == pytest.approx(3 * (GIB + 200 * MIB), abs=2 * MIB)


def test_a_pod_that_is_deleted_during_its_pull_has_not_crashed():
    run = played("""
        duration: 1h
        images: [{name: app, size: 1Mi, pullTime: 5m}]
        pods: [{name: job, image: app, for: 1m}]
    """)
    assert (run.totals["crashes"], said(run, "Exited")) == (0, [])


def test_idle_time_counts_from_before_the_start_and_across_restarts_that_stop_no_pod():
    run = played("""
        duration: 3d
        settings: {imageMaximumGCAge: 72h}
        images: [{name: old, size: 1Mi, idle: 1d}, {name: app, size: 1Mi}]
        pods: [{name: web, image: app}, {name: etcd, image: app, static: true}]
        restarts: [{at: 7h, every: 20h, down: 1m}]
    """)
    (removal,) = entries(run, "ImageRemoved")
    assert (removal.subject.name, round(removal.at_seconds / HOUR, 1)) == ("docker.io/library/old:latest", 48)
    assert len(said(run, "AgentRestart")) == 4
    assert [count for _, count in run.outcome.pods.points] == [0, 1, 2]


@pytest.mark.parametrize(
    ("node", "signal"),
    [
        ("{disk: 10Gi}", "nodefs.available on / "),
        ("{disk: 10Gi, imageDisk: 10Gi}", "imagefs.available on /var/lib/containerd "),
        ("{disk: 10Gi, imageDisk: 10Gi, layout: split-image}", "nodefs.available on / "),
    ],
)
def test_a_writable_layer_fills_the_disk_that_the_layout_gives_it(node, signal):
    run = played(f"""
        duration: 1h
        node: {node}
        {APP}
        pods: [{{name: hog, image: 'r.example/app:1', disk: 9300Mi, replace: false}}]
    """)
    (eviction,) = said(run, "Evicted")
    assert signal in eviction
    ((_, threshold),) = run.outcome.evictions
    assert [disk.is_watched_by(threshold) for disk in run.outcome.disks].count(True) == 1
    assert run.totals["timeUnderPressure"] == pytest.approx(300, abs=15)


@pytest.mark.parametrize(
    ("keys", "evictions"),
    [("replace: true", 2), ("replace: false", 1), ("static: true", 0), ("priority: 2000000000", 0)],
)
def test_a_leaking_pod_is_evicted_and_replaced_unless_it_is_critical(keys, evictions):
    run = played(f"""
        duration: 5h
        node: {{memory: {{size: 3Gi, used: 900Mi}}}}
        {APP}
        pods: [{{name: leak, image: 'r.example/app:1', memoryGrowth: 1Gi/h, {keys}}}]
    """)
    assert (run.totals["evictions"], run.totals["refusals"]) == (evictions, 0)
    assert said(run, "NodeHasInsufficientMemory")


def test_a_pod_that_comes_under_pressure_is_refused_and_comes_again_after_it():
    run = played(f"""
        duration: 1d
        node: {{disk: 10Gi}}
        {APP}
        files: [{{size: 20Gi, at: 1h, for: 2h}}]
        pods: [{{name: web, image: 'r.example/app:1', at: 2h}}]
    """)
    assert (run.totals["refusals"], run.totals["evictions"], run.totals["peakDisk"]) == (1, 0, 100)
    assert entries(run, "Pulled")[0].at_seconds == pytest.approx(3 * HOUR + 300, abs=15)


@pytest.mark.parametrize(("comes", "evictions", "refusals"), [("0s", 1, 0), ("2h", 0, 1)])
def test_only_a_pod_that_ran_is_drawn_and_counted_as_evicted(comes, evictions, refusals):
    text = f"""
        duration: 4h
        node: {{disk: 10Gi}}
        {APP}
        files: [{{size: 20Gi, at: 1h, for: 2h}}]
        pods: [{{name: web, image: 'r.example/app:1', at: {comes}, replace: false}}]
    """
    run = played(text)
    assert len(entries(run, "Evicted")) == 1, "the kubelet gives both this reason"
    assert (run.totals["evictions"], run.totals["refusals"]) == (evictions, refusals)
    assert render_report(read(text), [run]).count('class="eviction"') == evictions


def test_crashes_and_oom_kills_are_counted_by_pod():
    run = played(f"""
        duration: 10h
        {APP}
        pods:
          - {{name: flaky, image: 'r.example/app:1', crashAfter: 3h}}
          - {{name: leak, image: 'r.example/app:1', memoryGrowth: 250Mi/h, limits: {{memory: 1Gi}}}}
        expect: [crashes of flaky == 3, crashes of l* > 0, oomKills == 2]
    """)
    assert [(check.met, check.actual) for check in run.checks] == [(True, 3), (False, 0), (True, 2)]


def test_a_pod_that_passes_its_own_storage_limit_is_evicted():
    run = played(f"""
        duration: 3h
        {APP}
        pods:
          - {{name: a, image: 'r.example/app:1', diskGrowth: 1Gi/h, limits: {{ephemeral-storage: 2Gi}}}}
    """)
    (eviction,) = entries(run, "Evicted")
    assert eviction.at_seconds == pytest.approx(2 * HOUR, abs=400)


def test_repeats_fold_and_none_is_lost():
    run = played("duration: 3d\nfiles: [{size: 1Mi, every: 1h}]")
    folded = fold(run.outcome.timeline)
    assert [(group[0].at_seconds, len(group)) for group in folded] == [(0, 24), (DAY, 24), (2 * DAY, 24)]
    assert tell(folded[0]).endswith("[+23 like it, until 0d 23:00:00]")


def test_a_timeline_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(play, "MAX_ENTRIES", 10)
    with pytest.raises(Refusal, match="passed its limit of 10 entries at 0d 1"):
        played("duration: 3d\nfiles: [{size: 1Mi, every: 1h}]")


def test_the_example_in_the_manual_meets_its_expectations():
    manual = (Path(__file__).parents[4] / "docs" / "scenarios.md").read_text()
    run = played(manual.partition("```yaml\n")[2].partition("```")[0])
    assert [check.met for check in run.checks] == [True, True]


def test_a_refused_pod_stays_failed_when_the_agent_restarts():
    run = played(f"""
        duration: 1d
        {APP}
        files: [{{size: 95Gi, for: 2h}}]
        restarts: [{{at: 5h}}]
        pods: [{{name: web, image: 'r.example/app:1', at: 1h, replace: false}}]
    """)
    assert (run.totals["refusals"], run.totals["pulls"]) == (1, 0)
