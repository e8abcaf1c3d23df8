"""Each warning's name, and --ignore."""

import json
import re
from pathlib import Path

import pytest

from nodeagent.config.warnings import WarningName
from nodeagent.model.problem import NamedWarning
from tests.support.config import HEADER

MANUAL = Path(__file__).parents[3] / "docs/checking-configuration.md"

# Users' CI jobs hold these names: add to them, and change none. Each has drop-ins and flags that cause it.
CAUSES = {
    "skipped-file": [{"10.yaml": ""}],
    "hidden-drop-in": [{".10.conf": ""}],
    "drop-in-order": [{"9.conf": "", "10.conf": ""}],
    "extra-document": ["---\nmaxPods: 7"],
    "duplicate-key": [None, "--config=twice.yaml", "--kubeconfig=k"],
    "unknown-field": ["maxPod: 7"],
    "other-release-field": ["tlsCurvePreferences: [23]"],
    "letter-case": ["maxpods: 7"],
    "deprecated-flag": [None, "--max-pods=7"],
    "dropped-thresholds": ["evictionHard: {memory.available: 1Gi}"],
    "empty-value": ["kubeReserved:\n  cpu:"],
    "zero-means-default": ["maxPods: 0"],
    "no-effect": ["mergeDefaultEvictionSettings: true"],
    "eviction-before-image-gc": [
        "evictionSoft: {imagefs.available: 30%}\nevictionSoftGracePeriod: {imagefs.available: 1m}"
    ],
    "unknown-cgroup-driver": ["cgroupDriver: Systemd"],
    "invalid-address": ["clusterDNS: [dns]"],
    "relative-path": ["staticPodPath: manifests"],
    "kubelet-would-refuse": [None, "--image-credential-provider-bin-dir=/bin"],
    "not-acted-on": ["hairpinMode: none"],
    "ignored-by-observer": [None, "--observe-only", "--lock-file=/lock"],
    "nodeagent-only": ["nodeagent: {evictStaticPods: true}", "--offline"],
}


def test_the_names_are_pinned_and_in_the_manual():
    assert set(WarningName) == CAUSES.keys()
    assert set(re.findall(r"^\| `([a-z-]+)` \|", MANUAL.read_text(), re.MULTILINE)) == CAUSES.keys()


def test_a_warning_cannot_be_made_without_a_name():
    """mypy holds Config.warnings to this type."""
    with pytest.raises(TypeError, match="name"):
        NamedWarning("it is ignored")


@pytest.mark.parametrize("name", CAUSES)
def test_a_warning_shows_its_name_and_is_silenced_by_it_alone(run, files, name):
    drop_ins, *flags = CAUSES[name]
    argv = ["check", "--strict", *files(drop_ins), *flags]
    Path("twice.yaml").write_text(f"{HEADER}maxPods: 7\nmaxPods: 8\n")
    others = [f"--ignore={other}" for other in CAUSES if other != name]
    status, out, err = run(*argv, *others, "-o", "json")
    assert (status, [warning["name"] for warning in json.loads(out)["warnings"]]) == (1, [name])
    assert err.endswith(f" [{name}]\n")
    status, out, err = run(*argv, "--ignore", name)
    assert (status, err) == (0, "")
    assert out.endswith("with no warnings (1 ignored).\n")


def test_an_ignored_warning_is_listed_apart(run, files):
    report = json.loads(run("check", "-o", "json", "--ignore=unknown-field", *files("maxPod: 7"))[1])
    assert (report["warnings"], [each["field"] for each in report["ignored"]]) == ([], ["maxPod"])


@pytest.mark.parametrize("action", ["show", "explain"])
def test_show_and_explain_ignore_too(run, files, action):
    assert run(action, "--ignore", "unknown-field", *files("maxPod: 7"))[::2] == (0, "")


def test_an_unknown_name_gets_a_suggestion(run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("check", "--ignore", "unknown-fields")
    assert "Did you mean unknown-field?" in capsys.readouterr().err


def test_an_error_cannot_be_ignored(run, files):
    assert run("check", *(f"--ignore={name}" for name in CAUSES), *files("maxPods: -1"))[0] == 1
