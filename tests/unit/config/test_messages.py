import os
from pathlib import Path

import pytest

from nodeagent.config.load import load
from nodeagent.model.problem import Refusal
from tests.support.config import HEADER


def warnings(argv):
    return "\n".join(map(str, load(argv).warnings))


def refusal(argv):
    with pytest.raises(Refusal) as error:
        load(argv)
    return str(error.value)


@pytest.mark.parametrize(
    ("drop_ins", "config", "words"),
    [
        ("imageMaxGCAge: 1h", None, ["d/10.conf:3: imageMaxGCAge", "Did you mean imageMaximumGCAge?"]),
        ("max-pods: 1", None, ["Did you mean maxPods?"]),
        ("podManifestPath: /m", None, ["Did you mean staticPodPath?"]),
        ("rootDir: /m", None, ["the flag --root-dir"]),
        ("logging:\n  podsPerCore: 1", None, [":4: logging.podsPerCore", "at the top level"]),
        ("keepImages: [a]", None, ["under nodeagent"]),
        ("logging.verbosity: 2", None, ["logging: {verbosity: ...}"]),
        ("nodeagent: {keepImage: [a]}", None, ["nodeagent.keepImage", "Did you mean keepImages?"]),
        ("registerWithTaints: [{key: a, efect: x}]", None, ["registerWithTaints[0].efect", "effect?"]),
        ("maxpods: 1", None, ["overrides maxPods", "Write maxPods"]),
        ("MaxPods: 1", None, ["loses to maxPods"]),
        (None, "maxpods: 1", ["config.yaml:3", "ignored", "Write maxPods"]),
        (None, "maxPods: 1\nmaxPods: 2", ["config.yaml:4: maxPods", "twice"]),
        ("---\nmaxPods: 1", None, ["10.conf:4", "only the first YAML document"]),
        ({"20-a.yaml": ""}, None, ["d/20-a.yaml: skipped", "Rename it to 20-a.conf"]),
        ({".old.conf": ""}, None, ["d/.old.conf", "hidden"]),
        ({"9-a.conf": "", "10-b.conf": ""}, None, ["d/9-a.conf", "after 10-b.conf", "09-a.conf"]),
        (None, "evictionHard: {memory.available: 1Gi}", ["nodefs.available<10%", "mergeDefault"]),
        ("evictionHard: {memory.available: 1Gi}", None, ["without --config", "imagefs.available<15%"]),
        ("evictionHard: null", "", ["10.conf:3", "drops the default"]),
        ("evictionHard: {}", "", ["10.conf:3", "changes nothing"]),
        ("evictionHard: {containerfs.available: 5%}", "", ["containerfs.available", "ignored"]),
        ("mergeDefaultEvictionSettings: true", "", ["no effect in a drop-in"]),
        (None, "enforceNodeAllocatable: []", ["turns back into [pods]"]),
        ("imageMinimumGCAge: 0s", None, ["10.conf:3: imageMinimumGCAge", "the default, 2m0s"]),
        ("imageGCHighThresholdPercent: 90", "", ["10.conf:3", "imagefs.available<15%", "below 85"]),
        ("evictionHard: {nodefs.available: 30%}", "", ["10.conf:3", "nodefs.available<30%", "below 70"]),
        ("staticPodPath: manifests", None, ["working directory"]),
        ("cgroupDriver: Systemd", None, ["cgroupfs is used"]),
    ],
)
def test_each_trap_gets_a_warning_with_a_remedy(files, drop_ins, config, words):
    text = warnings(files(drop_ins, config))
    assert [word for word in words if word not in text] == [], text


@pytest.mark.parametrize(
    ("drop_ins", "config"),
    [
        ("maxPods: 20\n---\n", ""),
        ({"10.conf": "kubeReserved: {cpu: {}}", "20.conf": "kubeReserved: {cpu: 1m}"}, None),
        ({"10-a.conf": "", "20-b.conf": "", "README": "", "10-a.conf.bak": ""}, None),
        ("imageGCHighThresholdPercent: 84", ""),
        ("imageGCHighThresholdPercent: 100", ""),
        ("makeIPTablesUtilChains: false", "syncFrequency: 0s"),
    ],
)
def test_sound_files_get_no_warning(files, drop_ins, config):
    assert warnings(files(drop_ins, config)) == ""


def test_links_to_directories_are_reported(files):
    argv = files()
    Path("elsewhere").mkdir()
    Path("d/more").symlink_to("../elsewhere")
    Path("link").symlink_to("d")
    assert "d/more: skipped: a link to a directory" in warnings(argv)
    assert "--config-dir=link/" in warnings(["--config-dir=link"])


def test_deprecated_flag_points_to_its_field():
    assert "--max-pods: the kubelet has deprecated this flag. Set maxPods" in warnings(["--max-pods=1"])
    assert warnings(["--root-dir=/r", "-v=2"]) == ""


def test_settings_that_are_not_acted_on_share_one_warning(files):
    (warning,) = load(
        [*files("hairpinMode: none\nmaxPods: 1\niptablesDropBit: 1"), "--housekeeping-interval=1s"]
    ).warnings
    assert (
        warning.message == "accepted, but not acted on: hairpinMode, iptablesDropBit, --housekeeping-interval"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("featureGates:\n  AppArmor: true", [":4: featureGates.AppArmor", "removed in Kubernetes 1.33"]),
        ("featureGates: {DynamicKubeletConfig: false}", ["removed in Kubernetes 1.26"]),
        ("featureGates: {MemoryQOS: true}", ["Did you mean MemoryQoS?"]),
        ("imageMaximumGCAge: 7d", ["d/10.conf:3: imageMaximumGCAge", "168h"]),
        ("clusterDNS:\n- a\n- 5", [":5: clusterDNS[1]", '"5"']),
        ("clusterDomain: no", ["quotes"]),
        ("maxPods: lots\nport: many", [":3: maxPods", ":4: port"]),
        ("nodeagent: {keepImages: a}", ["nodeagent.keepImages", "expected a list"]),
        ("imageGCHighThresholdPercent: 70", ["(80, by default)", "(70, from d/10.conf:3)"]),
    ],
)
def test_refusal_names_place_cause_and_remedy(files, text, words):
    message = refusal(files(text))
    assert [word for word in words if word not in message] == [], message


def test_a_pipe_among_the_drop_ins_is_refused_without_waiting(files):
    argv = files()
    os.mkfifo("d/10.conf")
    assert "regular file" in refusal(argv)


def test_every_unreadable_drop_in_is_reported_at_once(files):
    argv = files()
    Path("d/10.conf").write_text("")
    Path("d/20.conf").write_text("maxPods: 1")
    assert [line.split(":")[0] for line in refusal(argv).splitlines()] == ["d/10.conf", "d/20.conf"]


def test_control_characters_in_names_and_values_are_escaped(files):
    argv = files('"a\\e[2J": 1\nclusterDNS: ["\\e[2J"]')
    Path("d/\x1b[2J.yaml").write_text(HEADER)
    text = warnings(argv)
    assert "\x1b" not in text
    assert text.count("[2J") == 4
