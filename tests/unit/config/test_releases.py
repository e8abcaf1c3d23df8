"""Names that belong to another Kubernetes release."""

import subprocess
import sys

import pytest

from nodeagent.config import gates, releases
from nodeagent.config.fields import FIELDS, FLAGS


@pytest.mark.parametrize(
    ("text", "flags", "status", "said"),
    [
        ("tlsCurvePreferences: [23]", [], 0, ":3: tlsCurvePreferences: this field is new in Kubernetes 1.36"),
        ("logging: {sanitization: true}", [], 0, "sanitization: this field was removed in Kubernetes 1.24"),
        ("featureGates: {GangScheduling: true}", [], 1, "this feature gate is new in Kubernetes 1.35"),
        ("featureGates: {CSIMigrationGCE: true}", [], 1, "this feature gate was removed in Kubernetes 1.28"),
        # Close to DRADeviceTaints of 1.34, and no typo.
        ("", ["--feature-gates=DRADeviceTaintRules=true"], 1, "is new in Kubernetes 1.35"),
        ("", ["--container-runtime=remote"], 1, "this flag was removed in Kubernetes 1.27"),
        ("", ["--log_dir", "/var/log"], 1, "this flag was removed in Kubernetes 1.26"),
    ],
)
def test_the_release_is_named_and_the_verdict_is_that_of_1_34(run, files, text, flags, status, said):
    found, _, err = run("check", *files(text), *flags)
    assert (found, said in err, "Did you mean" in err) == (status, True, False)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("tlsCurvePreferences", "is new in Kubernetes 1.36"),
        ("featureGates.CSIMigration", "was removed in Kubernetes 1.27"),
        ("network-plugin", "was removed in Kubernetes 1.24"),
    ],
)
def test_explain_names_the_release_too(run, files, name, said):
    status, _, err = run("explain", name, "--offline", *files("maxPods: 7"))
    assert (status, f"{name}: this {said}" in err) == (2, True)


def test_no_name_is_listed_twice_or_is_one_of_1_34():
    tables = [table for name, table in vars(releases).items() if name.startswith(("REMOVED_", "NEWER_"))]
    names = [name for table in tables for text in table.values() for name in text.split()]
    assert len(names) == len(set(names)) > 300
    assert not set(names) & {*FIELDS, *FLAGS, *gates._defaults()}


def test_the_tables_are_loaded_only_for_an_unknown_name(files):
    program = "import sys, nodeagent.config.load as m; m.load(sys.argv[1:]); print(*sys.modules)"
    for text, is_loaded in (("featureGates: {ImageVolume: true}", False), ("maxPod: 7", True)):
        modules = subprocess.check_output([sys.executable, "-c", program, *files(text)], text=True).split()
        assert (releases.__name__ in modules) == is_loaded
