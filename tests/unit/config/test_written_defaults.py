"""Defaults that are written out get no warning, and values that are left out by mistake get one.

The two files beside this one were written by kubeadm 1.34 and by a kubelet 1.34's /configz.
"""

import json
from pathlib import Path

import pytest

from nodeagent.config.defaults import HARD_THRESHOLDS
from nodeagent.config.fields import FLAGS
from nodeagent.config.load import load

HERE = Path(__file__).parent


def warnings(argv):
    return [str(warning) for warning in load(argv).warnings]


@pytest.mark.parametrize("sample", ["kubeadm-1.34.yaml", "configz-1.34.json"])
@pytest.mark.parametrize("flag", ["--config=10.conf", "--config-dir=."])
def test_what_kubernetes_own_programs_write_has_no_warning(tmp_path, monkeypatch, sample, flag):
    monkeypatch.chdir(tmp_path)
    Path("ca.crt").write_text("-----BEGIN CERTIFICATE-----")
    Path("10.conf").write_text((HERE / sample).read_text().replace("/etc/kubernetes/pki", str(tmp_path)))
    assert (
        warnings([flag, "--kubeconfig=k", "--pod-infra-container-image=registry.k8s.io/pause:3.10.1"]) == []
    )


@pytest.mark.parametrize(
    "text",
    [
        "syncFrequency: 60s\nshutdownGracePeriod: 0m\ncpuManagerPolicy: ''\nmaxOpenFiles: 0",
        "logging: {flushFrequency: 5000000000, options: {text: {infoBufferSize: 0}}}",
        "logging: {flushFrequency: 0s, options: {json: {infoBufferSize: 0Mi}}}",
        "hairpinMode:\nqosReserved: {}\nreservedMemory: []\ntracing: {}\nevictionSoft:\nmemorySwap: null",
        f"imageGCHighThresholdPercent: 85\nevictionHard: {json.dumps(HARD_THRESHOLDS)}",
        "featureGates: {KubeletEnsureSecretPulledImages: true, GracefulNodeShutdown: true}\n"
        "imagePullCredentialsVerificationPolicy: NeverVerifyPreloadedImages",
    ],
)
def test_a_default_in_any_spelling_has_no_warning(files, text):
    assert warnings(files(config=text)) == warnings(files(text)) == []


def test_a_flag_that_repeats_its_default_has_no_warning(files):
    plain = [f for f in FLAGS.values() if isinstance(f.default, int | str) and not f.name.startswith("auth")]
    flags = [f"{field.flag}={field.default}" for field in plain]
    flags += [
        "--housekeeping-interval=10s",
        "--maximum-dead-containers=-1",
        "--minimum-container-ttl-duration=0",
    ]
    assert (
        warnings([*flags, "--anonymous-auth", "--cloud-provider=", "--feature-gates=ImageVolume=false"]) == []
    )
    assert "deprecated" in warnings([*files("maxPods: 7"), "--max-pods=110"])[0]
    assert "not acted on: --housekeeping-interval" in warnings(["--housekeeping-interval=11s"])[0]


def test_a_zero_that_a_person_wrote_is_still_explained(files):
    assert "zero in a file means the default" in warnings(files("evictionPressureTransitionPeriod: 0s"))[0]


def test_in_kubeadms_file_only_the_zeros_that_kubeadm_writes_are_passed_over(files):
    (warning,) = warnings(files("syncFrequency: 0s\nimageMinimumGCAge: 0s\nmaxPods: 0"))
    assert "maxPods: zero in a file means the default" in warning


@pytest.mark.parametrize(
    ("drop_in", "config", "words"),
    [
        (
            "evictionHard:\n  nodefs.available:",
            "",
            "4: evictionHard.nodefs.available: is left empty, which deletes this threshold",
        ),
        (
            "kubeReserved: {memory: , cpu: '1'}",
            None,
            "3: kubeReserved.memory: is left empty, which deletes this entry",
        ),
        (
            "kubeReserved:\n#  cpu: '2'",
            "kubeReserved: {cpu: '1'}",
            "3: kubeReserved: is left empty, which deletes what config.yaml:3 sets",
        ),
        ("maxPods:", "maxPods: 7", "3: maxPods: is left empty, which deletes what config.yaml:3 sets"),
        (
            None,
            "featureGates:\n  KubeletPSI:",
            "4: featureGates.KubeletPSI: is left empty, which turns it off",
        ),
    ],
)
def test_a_value_left_empty_is_named_with_what_it_deletes(files, drop_in, config, words):
    (warning,) = warnings(files(drop_in, config))
    assert words in warning


@pytest.mark.parametrize(
    "drop_ins",
    [
        "evictionHard: {nodefs.available: null}",
        "evictionHard: {nodefs.available: ~}",
        {"10.conf": "evictionHard:\n  nodefs.available:", "20.conf": "evictionHard: {nodefs.available: 5%}"},
    ],
)
def test_a_null_that_is_meant_or_replaced_has_no_warning(files, drop_ins):
    assert warnings(files(drop_ins, "")) == []


def test_an_empty_entry_of_a_map_that_a_flag_replaces_deletes_nothing(files):
    (warning,) = warnings([*files("kubeReserved: {memory: }"), "--kube-reserved=cpu=1"])
    assert "deprecated" in warning
