import json
import re
from pathlib import Path

import pytest

from nodeagent.cli.main import main

# Each image is used every four days. An age below that costs pulls, and saves disk.
SCENARIO = """\
duration: 9d
node: {disk: 100Gi}
images: [{name: "app:{1..2}", size: 1Gi}]
pods:
  - {name: one, image: "app:1", every: 4d, for: 1h}
  - {name: two, image: "app:2", at: 2d, every: 4d, for: 1h}
"""
AGES = "imageMaximumGCAge=72h,24h,200h"


@pytest.fixture(autouse=True)
def scenario(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "s.yaml").write_text(SCENARIO)
    return path


def answer(capsys, *arguments, status=0):
    assert main(["simulate", "s.yaml", "-o", "json", *arguments]) == status
    return json.loads(capsys.readouterr().out)


def test_settings_that_no_other_beats_are_marked_and_the_least_pulled_again_is_chosen(capsys):
    swept = answer(capsys, "--sweep", AGES)
    figures = [
        (run["totals"]["pulledAgainBytes"] >> 30, run["totals"]["peakDiskPercent"]) for run in swept["runs"]
    ]
    assert figures == [(3, 6.0), (3, 3.0), (0, 6.0)]
    (sweep,) = swept["sweeps"]
    assert [each["unbeaten"] for each in sweep["combinations"]] == [False, True, True]
    assert (sweep["chosen"], swept["warnings"]) == (3, [])


def test_the_printed_drop_in_gives_the_run_that_was_chosen(capsys, tmp_path):
    sweeps = ("--sweep", AGES, "--sweep", "evictionHard.nodefs.available=5%,98%", "--choose", "4")
    chosen = answer(capsys, *sweeps)["runs"][3]
    assert chosen["configuration"] == "imageMaximumGCAge=24h evictionHard.nodefs.available=98%"
    main(["simulate", "s.yaml", *sweeps])
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 100
    (tmp_path / "chosen").mkdir()
    (tmp_path / "chosen/50.conf").write_text(out[out.index("# Number 4") :])
    (alone,) = answer(capsys, "--config-dir", "chosen")["runs"]
    assert alone["totals"]["evictions"] + alone["totals"]["timeUnderPressureSeconds"] > 0
    assert alone | {"configuration": ""} == chosen | {"configuration": ""}


def test_the_plot_has_a_bar_for_each_figure_on_one_scale(capsys):
    main(["simulate", "s.yaml", "--sweep", AGES])
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "|" in line]
    assert [(row[0], *(len(bar) - 1 for bar in row[1:])) for row in rows] == [
        ("1", 0, 0, 12, 12),
        ("2*", 0, 0, 12, 6),
        ("3*", 0, 0, 0, 12),
    ]


def test_expectations_come_first_in_the_choice_and_only_strict_counts_the_others(scenario, capsys):
    scenario.write_text(SCENARIO + "expect: [peakDisk < 5%]\n")
    swept = answer(capsys, "--sweep", AGES)
    assert swept["sweeps"][0]["chosen"] == 2
    assert [warning["name"] for warning in swept["warnings"]] == ["miss-not-counted"]
    assert answer(capsys, "--sweep", AGES, "--strict", status=1)["warnings"] == []
    answer(capsys, "--sweep", AGES, "--choose", "1", status=1)


def test_settings_that_turn_pods_away_are_not_chosen_for_their_empty_disk(scenario, capsys):
    scenario.write_text(SCENARIO.replace("at: 2d", "at: 1m"))
    swept = answer(capsys, "--sweep", "maxPods=1,110")
    few, many = (run["totals"] for run in swept["runs"])
    assert few["refusals"] > 0 == many["refusals"]
    assert (swept["sweeps"][0]["chosen"], swept["sweeps"][0]["combinations"][1]["unbeaten"]) == (2, True)


def test_the_manuals_example_is_played_whole(capsys):
    manual = (Path(__file__).parents[4] / "docs/simulate.md").read_text()
    sweeps = re.findall(r"--sweep [a-z]\S+", manual)
    main(["simulate", "s.yaml", "--image-gc-low-threshold=70", "-o", "json", *" ".join(sweeps).split()])
    assert len(json.loads(capsys.readouterr().out)["runs"]) == 4


def test_a_setting_that_changes_nothing_is_named(capsys):
    (warning,) = answer(capsys, "--sweep", "imageMaximumGCAge=24h,200h", "--sweep", "max-pods=50,60")[
        "warnings"
    ]
    assert (warning["name"], "every value of maxPods" in warning["message"]) == ("same-results", True)


def test_a_combination_that_the_kubelet_refuses_is_left_out(capsys):
    high, low = "imageGCHighThresholdPercent=5,80", "imageGCLowThresholdPercent=2,70"
    swept = answer(capsys, "--sweep", high, "--sweep", low, "--ignore", "same-results", "--report", "r.html")
    assert "imageGCLowThresholdPercent=70 is left out" in Path("r.html").read_text()
    assert [list(each["settings"].values()) for each in swept["sweeps"][0]["combinations"]] == [
        ["5", "2"],
        ["80", "2"],
        ["80", "70"],
    ]
    assert [warning["name"] for warning in swept["warnings"]] == ["refused-combination"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["maxPods"], 2, "expected FIELD=A,B,C"),
        (["maxPods=1,,2"], 2, "expected FIELD=A,B,C"),
        (["maxPod=1,2"], 2, "Did you mean maxPods?"),
        (["maxPods=1,two"], 2, 'maxPods: expected a whole number, found "two"'),
        (["imageMaximumGCAge=7d,14d"], 2, "168h"),
        (["evictionHard=5%,10%"], 2, "Name one key"),
        (["evictionHard.nodefs.availble=5%,10%"], 1, "nodefs.available"),
        (["nodeagent.keepImages=a,b"], 2, "Use --compare"),
        (["network-plugin=cni,kubenet"], 2, "was removed in Kubernetes 1.24"),
        (["root-dir=/a,/b"], 2, "no field of a drop-in"),
        (["imageGCHighThresholdPercent=810,820"], 1, "--sweep: imageGCHighThresholdPercent"),
        (["maxPods=1,2", "--sweep", "maxPods=3"], 2, "swept twice"),
        (["maxPods=1,2", "--max-pods=3"], 2, "--max-pods would override every value"),
        (["maxPods=1,2", "--choose", "3"], 2, "Give 1 to 2"),
        (["maxPods=" + ",".join(map(str, range(1, 258)))], 2, "257 combinations, and the limit is 256"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_played(arguments, status, words, capsys):
    assert main(["simulate", "s.yaml", "--sweep", *arguments]) == status
    out, err = capsys.readouterr()
    assert (out, words in err) == ("", True), err
