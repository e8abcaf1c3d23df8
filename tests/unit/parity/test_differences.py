"""The list of differences keeps its rules, and the page shows it."""

import argparse
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import yaml
from msgspec.structs import replace

from tests.support.machine import ROOT
from tests.support.parity import differences
from tests.support.parity.case import Mismatch
from tests.support.parity.demos import runner
from tests.support.parity.demos.labs import Alone
from tests.support.parity.differences import Allowance, Difference, Sees
from tests.support.parity.page import page

ENTRY = Difference("quick", "A case", "is slow", "is quick", "Time", "some.demo", sees=Sees(10, 2))
LIST = """\
# A comment.
- id: quick
  case: A case
  kubelet: is slow
  nodeagent: is quick
  reason: Time
  shown_by: some.demo.seconds
  sees:
    kubelet: 10
    nodeagent: 2
  allows:
    - {path: statuses/*/ready, kubelet: '^true$', when: '"livenessProbe":'}

- id: quick-too
  case: Another
  kubelet: a | b
  nodeagent: c
  reason: Room
  not_run: it needs a GPU
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images.yaml").write_text(LIST)
    return tmp_path


def test_every_entry_keeps_the_rules():
    assert differences.problems(differences.entries(), runner.find) == []


def test_the_page_is_the_list():
    advice = "run: python -m tests.support.parity.page > docs/differences.md"
    assert (ROOT / "docs/differences.md").read_text() == page(differences.sections()), advice


def test_the_page_marks_and_counts_what_was_not_run(folder):
    text = page(differences.sections(folder))
    assert "1 of these 2 rows" in text
    assert "| A case | is slow | is quick | Time |\n" in text
    assert "| Another | a \\| b | c | Room. **Not run:** it needs a GPU |\n" in text


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"reason": " "}, "`reason` is empty"),
        ({"shown_by": ""}, "needs either"),
        ({"not_run": "why"}, "needs either"),
        ({"shown_by": "", "not_run": "why", "sees": None, "allows": (Allowance("*"),)}, "was not run"),
        ({"shown_by": "some.other"}, "there is no some.other"),
        ({"sees": None}, "needs `sees`"),
        ({"sees": Sees([1], [1])}, "the same result"),
    ],
)
def test_an_entry_that_breaks_a_rule_is_named(change, problem):
    exists = "some.demo".__eq__
    assert differences.problems([ENTRY], exists) == []
    (found,) = differences.problems([replace(ENTRY, **change)], exists)
    assert found.startswith("quick: ") and problem in found


def test_a_repeated_id_a_misspelt_field_and_a_missing_demo_are_noticed(folder):
    assert differences.problems([ENTRY, ENTRY], bool) == ["quick: the ID is used 2 times"]
    assert (runner.find("images.absent"), runner.find("absent.ages")) == (None, None)
    (folder / "images.yaml").write_text(LIST.replace("allows", "allow"))
    with pytest.raises(ValueError, match=r"images\.yaml.*allow"):
        differences.sections(folder)


def test_a_mismatch_is_listed_only_if_path_values_and_case_all_match(folder):
    mismatch, case = Mismatch("statuses/1/main/ready", True, False), {"livenessProbe": {}}
    assert differences.listed(mismatch, case, folder) == "quick"
    assert differences.listed(replace(mismatch, path="statuses/1/ready/since"), case, folder) is None
    assert differences.listed(replace(mismatch, kubelet=None), case, folder) is None
    assert differences.listed(mismatch, {"readinessProbe": {}}, folder) is None


@pytest.mark.parametrize(("ours", "is_covered"), [("153", True), ("155", True), ("102", False), ("2", False)])
def test_an_allowance_can_ask_for_the_sum_of_the_pods_shares(ours, is_covered):
    rule = Allowance("*", adds_up=True)
    assert rule.covers(Mismatch("cpu.shares", "665", ours), {}, shares=[102, 51]) == is_covered


@pytest.mark.parametrize(
    ("ours", "outliving", "is_covered"),
    [("21", 2, True), ("23", 2, False), ("19", 2, False), ("21", 0, False)],
)
def test_an_allowance_can_grant_the_shares_of_pods_that_only_we_still_run(ours, outliving, is_covered):
    rule = Allowance("*", outliving=True)
    assert rule.covers(Mismatch("cpu.shares", "20", ours), {}, outliving=outliving) == is_covered


def test_an_allowance_can_be_tied_to_the_container_in_the_path():
    rule, mismatch = Allowance("*", container="readinessProbe"), Mismatch("containers/a/ready", False, None)
    assert rule.covers(mismatch, {}, named=[{"readinessProbe": {}}])
    assert not rule.covers(mismatch, {"readinessProbe": {}}, named=[{"name": "a"}])


@pytest.mark.parametrize(("ours", "is_covered"), [("9", True), ("24", False), ("100", False), (None, False)])
def test_an_allowance_can_ask_for_a_lower_number(ours, is_covered):
    assert Allowance("*", lower=True).covers(Mismatch("cpu.shares", "24", ours), {}) == is_covered


@pytest.mark.parametrize("result", [None, "no", "1", "two\nlines: #", {"a": [1.5, {"b": "\n"}]}, "x, " * 99])
def test_recording_changes_only_what_an_entry_sees(folder, result):
    differences.record("quick", Sees(result, 3), folder)
    text, expected = (folder / "images.yaml").read_text(), yaml.safe_load(LIST)
    expected[0]["sees"] = {"kubelet": result, "nodeagent": 3}
    assert yaml.safe_load(text) == expected
    assert len(set(LIST.splitlines()) - set(text.splitlines())) == 2


class NoLab(Alone):
    def open(self, agent):
        return nullcontext(SimpleNamespace(agent=agent))


@pytest.mark.parametrize(
    ("results", "status", "said"),
    [
        ({"kubelet": {"seconds": 10}, "nodeagent": {"seconds": 2}}, 0, "1 run, 0 failed, 1 without"),
        ({"kubelet": {"seconds": 10}, "nodeagent": {"seconds": 10}}, 1, "nodeagent gave 10"),
        ({"kubelet": {}, "nodeagent": {"seconds": 2}}, 1, "has no key 'seconds'"),
        ({"nodeagent": {"seconds": 2}}, 1, "KeyError"),
    ],
)
def test_the_runner_holds_each_agent_to_the_list(folder, monkeypatch, capsys, results, status, said):
    found, demo = differences.sections(folder), NoLab()(lambda side: results[side.agent])
    monkeypatch.setattr(differences, "sections", lambda *_: found)
    monkeypatch.setattr(runner, "find", lambda _: demo)
    runner.add_arguments(parser := argparse.ArgumentParser())
    assert runner.run(parser.parse_args(["images"])) == status
    assert said in capsys.readouterr().out
    assert runner.run(parser.parse_args(["typo"])) == 2
