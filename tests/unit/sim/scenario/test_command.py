import json
from html import unescape
from html.parser import HTMLParser

import pytest

from nodeagent.cli.main import main
from nodeagent.model.rules import RULES

SCENARIO = """\
description: <script>alert(1)</script> \\e[2J
duration: 3d
settings:
  imageMaximumGCAge: 24h
images: [{name: old, size: 1Gi, present: true}]
expect:
  - removals of old == 1
"""
DROP_IN = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nimageMaximumGCAge: 100h\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.yaml").write_text(SCENARIO.replace("<script>", '"<script>').replace("[2J", '[2J"'))
    (tmp_path / "<b>").mkdir()
    (tmp_path / "<b>/10-age.conf").write_text(DROP_IN)


def test_the_timeline_gives_the_agents_reason_and_obeys_no_escape(capsys):
    assert main(["simulate", "s.yaml"]) == 0
    out, err = capsys.readouterr()
    assert "never used in 1d, and imageMaximumGCAge is 1d" in " ".join(out.split())
    assert max(map(len, out.splitlines())) <= 100
    assert ("\x1b" in out, err) == (False, "")


def test_drop_ins_override_the_scenario_and_an_unmet_expectation_fails(capsys):
    assert main(["simulate", "--config-dir", "<b>", "s.yaml"]) == 1
    assert capsys.readouterr().err == "error: s.yaml:7: expected removals of old == 1, but it was 0\n"


def test_a_comparison_shows_both_and_is_judged_by_the_first(capsys):
    assert main(["simulate", "s.yaml", "--compare", "<b>", "-o", "json"]) == 0
    first, second = json.loads(capsys.readouterr().out)["runs"]
    assert (first["totals"]["removals"], second["totals"]["removals"]) == (1, 0)
    assert second["expectations"] == [
        {"expect": "removals of old == 1", "line": 7, "met": False, "actual": 0}
    ]
    assert first["timeline"][0]["reason"] == "ImageRemoved"


def test_a_compared_runs_miss_is_said_not_to_count_and_counts_when_strict(capsys):
    assert main(["simulate", "s.yaml", "--compare", "<b>"]) == 0
    assert "with <b> misses an expectation, which does not count" in capsys.readouterr().err
    assert main(["simulate", "s.yaml", "--compare", "<b>", "--ignore", "miss-not-counted"]) == 0
    assert capsys.readouterr().err == ""
    assert main(["simulate", "s.yaml", "--compare", "<b>", "--strict"]) == 1
    assert (
        capsys.readouterr().err == "error: s.yaml:7: expected removals of old == 1, but it was 0 with <b>\n"
    )


@pytest.mark.parametrize(
    ("line", "name"), [("imageMaximumGCAge: 1440m", "same-settings"), ("syncFrequency: 2m", "same-results")]
)
def test_a_comparison_that_shows_nothing_is_warned_of(line, name, tmp_path, capsys):
    (tmp_path / "<b>/10-age.conf").write_text(DROP_IN.replace("imageMaximumGCAge: 100h", line))
    assert main(["simulate", "s.yaml", "--compare", "<b>", "-o", "json"]) == 0
    out, err = capsys.readouterr()
    assert [warning["name"] for warning in json.loads(out)["warnings"]] == [name]
    assert err.endswith(f"[{name}]\n")


def test_a_scenarios_settings_are_warned_of_as_a_config_file(tmp_path, capsys):
    (tmp_path / "one.yaml").write_text("duration: 1h\nsettings: {evictionHard: {memory.available: 1Mi}}\n")
    assert main(["simulate", "one.yaml"]) == 0
    assert "one.yaml:2: evictionHard: giving evictionHard in --config drops" in capsys.readouterr().err


def test_a_setting_that_may_hold_a_password_is_not_shown_as_differing(tmp_path, capsys):
    (tmp_path / "<b>/20-url.conf").write_text(DROP_IN + "staticPodURL: http://me:hunter2@127.0.0.1/pods\n")
    main(["simulate", "s.yaml", "--compare", "<b>", "--report", "r.html"])
    assert "hunter2" not in "".join(capsys.readouterr()) + (tmp_path / "r.html").read_text()


def test_another_machines_files_are_played_without_what_they_name(tmp_path, capsys):
    elsewhere = "authentication: {x509: {clientCAFile: /nowhere/ca.crt}}\ntlsCertFile: /nowhere/a.crt\n"
    elsewhere += "tlsPrivateKeyFile: /nowhere/a.key\ncontentType: application/json\nkubeAPIQPS: 9\n"
    (tmp_path / "<b>/10-age.conf").write_text(DROP_IN.replace("100h", "30h") + elsewhere)
    assert main(["simulate", "s.yaml", "--config-dir", "<b>", "--offline"]) == 0
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("rules", ["nodeagent", "kubelet", "both"])
@pytest.mark.parametrize("more", [(), ("--sweep", "imageMaximumGCAge=24h,48h")])
def test_every_output_says_which_rules_it_used(rules, more, tmp_path, capsys):
    names = list(RULES) if rules == "both" else [rules]
    used = "by " + " and ".join(RULES[name].title for name in names) + "."
    assert main(["simulate", "s.yaml", "--rules", rules, "--report", "r.html", *more]) == 0
    assert used in " ".join(capsys.readouterr().out.split())
    assert used in unescape((tmp_path / "r.html").read_text())
    main(["simulate", "s.yaml", "--rules", rules, "-o", "json", *more])
    assert [run["rules"] for run in json.loads(capsys.readouterr().out)["runs"]] == names * (len(more) or 1)


def test_a_mistake_in_the_settings_names_its_line_in_the_scenario(tmp_path, capsys):
    (tmp_path / "s.yaml").write_text(
        "duration: 1d\nsettings:\n  maxPods: 5\n  imageGCHighThresholdPercent: 200"
    )
    assert main(["simulate", "s.yaml"]) == 1
    assert "s.yaml:4: imageGCHighThresholdPercent" in capsys.readouterr().err


def test_the_report_is_self_contained_and_keeps_text_as_text(tmp_path):
    assert main(["simulate", "s.yaml", "--compare", "<b>", "--report", "r.html"]) == 0
    tags, attributes, texts = [], set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.append(dict(attrs).get("role", tag))
            attributes.update(name for name, _ in attrs)

        def handle_data(self, data):
            texts.append(data)

    Reader().feed((tmp_path / "r.html").read_text())
    assert tags.count("img") == 2 * 4  # disk, memory, pods and images
    assert "script" not in tags
    assert attributes.isdisjoint({"src", "href"})
    assert not any("sandbox image" in text for text in texts)  # its loss is not predicted
    assert {
        "<b>",
        "GC high threshold 85%",
        "100h0m0s (<b>/10-age.conf:3)",
        "Where the kubelet differs",
    } <= set(texts)


def test_a_report_never_replaces_the_scenario(tmp_path, capsys):
    assert main(["simulate", "s.yaml", "--report", "s.yaml"]) == 1
    assert "must end in .html" in capsys.readouterr().err
    assert "duration" in (tmp_path / "s.yaml").read_text()
