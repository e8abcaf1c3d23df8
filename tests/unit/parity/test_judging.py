"""Comparing, weighing, shrinking and recording, on plays that are written out here."""

from types import SimpleNamespace

import msgspec
import pytest

from tests.support.faults.simulated.planted import places_of
from tests.support.parity import facts, recorded
from tests.support.parity.case import Batch, Happening, Mismatch, PodCase
from tests.support.parity.compare import disagreements, kind_of
from tests.support.parity.copies import Copier
from tests.support.parity.history import NODE
from tests.support.parity.judge import judge
from tests.support.parity.normalise import normalised
from tests.support.parity.planted import PLANTS
from tests.support.parity.shrink import shrink
from tests.support.parity.twins import Twin

CASE = PodCase("case-1", {"metadata": {"name": "web"}, "spec": {"containers": [{"name": "main"}]}})
STEP = "statuses/1-exit"


def status(state="running", ready=True, restarts=0, phase="Running", **details):
    container = {"name": "main", "state": {state: details}, "ready": ready, "restartCount": restarts}
    return CASE.pod | {"status": {"phase": phase, "containerStatuses": [container]}}


def event(message, reason="Killing", count=1):
    about = {"kind": "Pod", "fieldPath": "spec.containers{main}"}
    said = {"type": "Normal", "reason": reason, "message": message, "count": count}
    return said | {"metadata": {"name": message}, "involvedObject": about}


def play(*statuses, events=(), inspected=None):
    """A pod that runs, and then shows these."""
    steps = [
        {"kind": "create", "pods": 1, "events": 0, "crashing": []},
        {"kind": "exit", "pods": 1 + len(statuses), "events": len(events), "crashing": []},
    ]
    looks = {"1": inspected} if inspected else {}
    return facts.of_case(
        {"steps": steps, "pods": [status(), *statuses], "events": events, "inspected": looks}
    )


def mismatches(kubelets, ours):
    return [one.mismatch for one in disagreements(kubelets, ours)]


ENDED, WAITING = status("terminated", False), status("waiting", False)
UNREADY, BACK = status(ready=False), status(restarts=1)


def test_equal_plays_agree():
    assert not mismatches([play(ENDED, WAITING, BACK)], [play(ENDED, WAITING, BACK)])


def test_a_state_that_the_kubelet_sometimes_skips_is_free():
    kubelets = [play(ENDED, WAITING, BACK), play(BACK)]
    assert not mismatches(kubelets, [play(BACK), play(WAITING, BACK), play(ENDED, WAITING, BACK)])


def test_a_state_that_the_kubelet_never_shows_differs():
    found = mismatches([play(ENDED, BACK)], [play(ENDED, WAITING, BACK)])
    assert found == [Mismatch(f"{STEP}/passing/containers/main/state", None, "waiting")]


def test_a_state_that_the_kubelet_always_shows_must_be_shown():
    found = mismatches([play(ENDED, WAITING, BACK), play(WAITING, BACK)], [play(ENDED, BACK)])
    assert found == [Mismatch(f"{STEP}/passing/containers/main/state", "waiting", None)]


def test_another_order_differs():
    found = mismatches([play(ENDED, WAITING, BACK)], [play(WAITING, ENDED, BACK)])
    assert Mismatch(f"{STEP}/order/containers/main/state", None, ["waiting", "terminated"]) in found


def test_known_values_in_a_new_combination_differ():
    found = mismatches([play(ENDED, BACK)], [play(UNREADY, ENDED, BACK)])
    path = f"{STEP}/together/containers/main/ready+containers/main/state"
    assert found == [Mismatch(path, None, [False, "running"])]


def test_plays_that_part_are_reported_once():
    ours = play(status(restarts=2), events=[event("again")], inspected={"cgroup": {"shares": 3}})
    found = mismatches([play(BACK, inspected={"cgroup": {"shares": 2}})], [ours])
    assert found == [Mismatch(f"{STEP}/settled/containers/main/restartCount", 1, 2)]


def test_what_is_missing_whole_is_one_mismatch():
    kubelets = [play(inspected={"layout": {"a": {"b": 1, "c": 2}, "d": 3}})]
    found = mismatches(kubelets, [play(inspected={"layout": {"d": 4}})])
    assert found == [Mismatch("layout/a", {}, None), Mismatch("layout/d", 3, 4)]


@pytest.mark.parametrize(("ours", "differs"), [("Stopping main: it is hung", False), ("Ending main", True)])
def test_an_event_must_begin_with_the_kubelets_words(ours, differs):
    found = mismatches([play(events=[event("Stopping main")])], [play(events=[event(ours)])])
    expected = Mismatch("events/Normal/Killing/spec.containers{main}/message", "Stopping main", ours)
    assert found == [expected] * differs


def test_a_missing_event_is_reported_with_its_words():
    found = mismatches([play(events=[event("Stopping main")])], [play()])
    assert found == [Mismatch("events/Normal/Killing/spec.containers{main}", "Stopping main", None)]


def test_what_a_status_adds_to_the_kubelets_words_has_its_own_path():
    kubelets, ours = ([play(status("waiting", message=said))] for said in ("no key", "no key; add it"))
    path = f"{STEP}/settled/containers/main/state/message/added"
    assert mismatches(kubelets, ours) == [Mismatch(path, None, "; add it")]


@pytest.mark.parametrize(("count", "differs"), [(24, True), (25, False)])
def test_an_event_may_be_missing_once_the_client_drops_them(count, differs):
    flood = event("again", "Pulled", count)
    assert (
        bool(mismatches([play(events=[flood])], [play(events=[event("again", "Pulled"), event("x")])]))
        == differs
    )


def test_a_flood_of_ours_hides_neither_itself_nor_a_misworded_event():
    ours = play(events=[event("again", "Pulled", 25), event("Ending main")])
    found = mismatches([play(events=[event("Stopping main")])], [ours])
    assert {one.nodeagent for one in found} == {"again", "Ending main"}


def test_only_what_must_differ_is_replaced():
    kept = ["sha256:" + "a" * 64, "1970-01-01T00:00:00Z", "10.250.0.2", "back-off 10s"]
    assert normalised(kept) == kept
    replaced = ["containerd://" + "a" * 64, "2026-01-01T00:00:00Z", "10.244.0.9"]
    assert normalised(replaced) == ["containerd://<id>", "<time>", "<pod address>"]


def test_copies_have_their_own_names_and_ports():
    case, copier = PodCase("case-1", {"path": "/run/case-1", "hostPort": 28000, "user": 65534}), Copier()
    one, other = copier.copy(case), copier.copy(case)
    assert [key for key in case.pod if one.pod[key] == other.pod[key]] == ["user"]
    assert copier.as_original(other, other.pod) == case.pod


class ScriptedTwins:
    """Each side is a function from a case and the number of the play to that play."""

    def __init__(self, batch, kubelet, ours):
        self.batch, self.plays = batch, {}
        self.kubelet, self.ours = self._side(kubelet), self._side(ours)

    def _side(self, script):
        cases = {case.name: case for case in self.batch.cases}
        return SimpleNamespace(facts=lambda name: [script(cases[name], n) for n in range(self.plays[name])])

    def play_up_to(self, wanted):
        self.plays |= wanted


def judged(kubelet, ours):
    """Each is a pattern that repeats: whether a play shows the container unready on the way."""

    def side(pattern):
        return lambda _, number: play(*[UNREADY] * int(pattern[number % len(pattern)]), BACK)

    twins = ScriptedTwins(Batch(0, {}, [CASE]), side(kubelet), side(ours))
    verdict = judge(twins, [CASE.name], use_list=False, say=lambda _: None)
    return bool(verdict.unlisted), bool(verdict.noise), twins.plays[CASE.name]


@pytest.mark.parametrize(
    ("kubelet", "ours", "differs", "is_noise", "plays"),
    [
        ("0", "0", False, False, 1),
        ("0", "1", True, False, 6),
        ("1", "0", True, False, 6),
        ("0", "10", True, False, 16),
        ("001", "1", False, True, 3),
        ("00001", "1", False, True, 6),
        ("0", "1000000", False, True, 3),
    ],
)
def test_a_case_is_played_until_chance_is_ruled_out(kubelet, ours, differs, is_noise, plays):
    assert judged(kubelet, ours) == (differs, is_noise, plays)


def test_a_suspect_is_not_forgotten_when_others_of_its_kind_turn_out_to_be_timing():
    cases = [msgspec.structs.replace(CASE, name=f"case-{number}") for number in range(3)]

    def kubelet(case, number):
        return play(*[UNREADY] * (number == 4 and case.name != "case-2"), BACK)

    twins = ScriptedTwins(Batch(0, {}, cases), kubelet, lambda *_: play(UNREADY, BACK))
    verdict = judge(twins, [case.name for case in cases], use_list=False, say=lambda _: None)
    assert {one.name for one in verdict.unlisted} == {"case-2"}


def test_the_node_is_seen_only_in_labs_that_hold_the_whole_batch(monkeypatch):
    def count_cases(_, batch, *how):
        return {NODE: len(batch.cases)} | {case.name: {} for case in batch.cases}

    monkeypatch.setattr("tests.support.parity.twins.play", count_cases)
    twin = Twin("nodeagent", Batch(0, {}, [CASE, msgspec.structs.replace(CASE, name="case-2")]))
    twin.play_up_to({NODE: 2, CASE.name: 6})
    assert (twin.seen[NODE], len(twin.seen[CASE.name])) == ([2, 2], 6)


def test_shrinking_keeps_only_what_the_mismatch_needs():
    main = {
        "name": "main",
        "tty": True,
        "env": [{"name": "A"}, {"name": "B"}],
        "volumeMounts": [{"name": "v"}],
    }
    spec = {"containers": [main, {"name": "other"}], "volumes": [{"name": "v"}], "hostPID": True}
    happenings = [Happening("evict"), Happening("exit"), Happening("delete")]
    case = PodCase("case-1", {"metadata": {"name": "web"}, "spec": spec}, [{"kind": "Secret"}], happenings)

    def ours(candidate, _):
        text = msgspec.json.encode(candidate)
        return play(*[UNREADY] * (b'"B"' in text and b'"exit"' in text), BACK)

    def twins_of(batch):
        return ScriptedTwins(batch, lambda *_: play(BACK), ours)

    kind = kind_of(mismatches([play(BACK)], [play(UNREADY, BACK)])[0], case)
    batch = Batch(7, {"maxPods": 9}, [case], {0: Happening("restart_agent")})
    small = {"metadata": {"name": "web"}, "spec": {"containers": [{"name": "main", "env": [{"name": "B"}]}]}}
    expected = Batch(7, {}, [PodCase("case-1", small, [], [Happening("exit")])])
    assert shrink(batch, case, kind, twins_of, lambda _: None) == expected


@pytest.mark.parametrize(("right", "wrong"), [([BACK], [UNREADY, BACK]), ([UNREADY, BACK], [BACK])])
def test_a_recording_passes_only_what_the_kubelet_did(tmp_path, right, wrong):
    batch = Batch(1, {}, [CASE], {2: Happening("restart_agent")})
    recorded.save("unready", batch, disagreements([play(*right)], [play(*wrong)]), tmp_path)
    recording = recorded.load(tmp_path)["unready"]
    assert recording.batch == batch
    assert not recorded.problems(recording.expected, [play(*right)])
    assert recorded.problems(recording.expected, [play(*right), play(*wrong)])
    assert "no play came as far" in recorded.problems(recording.expected, [play(ENDED)])[0]


@pytest.mark.parametrize("plant", PLANTS, ids=lambda plant: plant.name)
def test_each_planted_difference_has_one_place(plant):
    assert len(places_of(plant)) == 1
