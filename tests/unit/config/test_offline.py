"""`config --offline`: another machine's files, with the verdict of a real kubelet."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from nodeagent.config.fields import FIELDS
from nodeagent.config.load import load
from tests.support.config import HEADER

KUBEADM = Path(__file__).with_name("kubeadm-1.34.yaml")

# Python's audit hooks miss stat, so the calls that take a path are wrapped as well.
WATCHED = """
import os, socket, sys
from nodeagent.cli import config

def tell(name, arguments):
    print("touched", name, *arguments[:1], file=sys.stderr)

def watch(module, name):
    real = getattr(module, name)
    setattr(module, name, lambda *arguments, **more: tell(name, arguments) or real(*arguments, **more))

for name in ("stat", "lstat", "access", "readlink", "statvfs", "uname", "cpu_count", "sysconf", "geteuid"):
    watch(os, name)
events = ("open", "os.listdir", "os.scandir", "socket.", "subprocess.")
sys.addaudithook(lambda event, arguments: event.startswith(events) and tell(event, arguments))
sys.exit(config.main(sys.argv[1:]))
"""


def touched(*argv):
    """All that the command looks at, but for Python's own modules and translations."""
    done = subprocess.run([sys.executable, "-Bc", WATCHED, *argv], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    calls = [line.split()[1:] for line in done.stderr.splitlines() if line.startswith("touched ")]
    code = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[3]))
    return {call[-1] for call in calls if not call[-1].startswith(code) and not call[-1].endswith(".mo")}


def test_nothing_is_looked_at_but_the_files_given(tmp_path):
    (pem := tmp_path / "named.pem").write_text("-----BEGIN CERTIFICATE-----\n")
    settings = {name: str(pem) for name, field in FIELDS.items() if field.type == "path" and "." not in name}
    settings |= {"authentication": {"x509": {"clientCAFile": str(pem)}}, "kubeReserved": {"memory": "9Ti"}}
    (config := tmp_path / "config.yaml").write_text(HEADER + yaml.safe_dump(settings))
    flags = "kubeconfig bootstrap-kubeconfig cert-dir root-dir lock-file image-credential-provider-config"
    argv = [f"--{flag}={pem}" for flag in (*flags.split(), "image-credential-provider-bin-dir")]
    argv.append(f"--config={config}")
    assert touched("check", *argv) >= {str(config), str(pem), "socket.gethostname"}
    assert touched("check", "--offline", *argv) == {str(config)}


@pytest.mark.parametrize("action", ["check", "show", "explain"])
def test_kubeadms_file_needs_neither_its_authority_nor_a_kubeconfig(run, action):
    assert run(action, f"--config={KUBEADM}")[0] == 1
    status, _, err = run(action, "--offline", f"--config={KUBEADM}")
    assert (status, err) == (0, "")


def test_nothing_is_said_of_what_the_agent_does_not_act_on(run, files):
    argv = files("hairpinMode: hairpin-veth\nprotectKernelDefaults: true")
    assert all("not acted on" in text for text in run("check", *argv)[1:])
    status, out, err = run("check", "--strict", "--offline", *argv)
    assert (status, err) == (0, "")
    assert "  hairpinMode = hairpin-veth  (d/10.conf:3)\n" in out
    assert "--socket" not in run("show", "--offline", *argv)[1]


def test_what_a_kubelet_ignores_is_still_said(run, files):
    argv = files("maxPod: 7\nnodeagent: {keepImages: 3}")
    report = json.loads(run("check", "--offline", "-o", "json", *argv)[1])
    found = {warning["name"]: warning["line"] for warning in report["warnings"]}
    assert (report["ok"], found) == (True, {"unknown-field": 3, "nodeagent-only": 4})


# The verdicts in these two are those of kubelet 1.34.3.
@pytest.mark.parametrize(
    ("text", "flags", "named"),
    [
        *(
            (f"containerLogMaxSize: '{size}'", [], size)
            for size in ("1.5Gi", "1.0Gi", "1000m", "100Ti", "10E")
        ),
        ("maxPods: 65536", [], "maxPods"),
        ("port: 10255", [], "readOnlyPort"),
        ("configMapAndSecretChangeDetectionStrategy: watch", [], "Get, Cache, Watch"),
        ("systemCgroups: /\ncgroupRoot: /", [], "systemCgroups"),
        ("", ["--root-dir=state"], "--root-dir"),
        ("", ["--observe-only"], "--observe-only"),
    ],
)
def test_what_only_a_kubelet_refuses_is_an_error(run, files, text, flags, named):
    argv = [*files(text), *flags, "--ignore=kubelet-would-refuse"]
    assert run("check", *argv)[0] == 0
    status, _, err = run("check", "--offline", *argv)
    assert (status, named in err) == (1, True)


@pytest.mark.parametrize(
    "text",
    [
        *(f"containerLogMaxSize: '{size}'" for size in ("1536Mi", "1.5G", "1e7", "99Ti")),
        "maxPods: 65535",
        "maxPods: 4096\nuserNamespaces: {idsPerPod: 1048576}",
    ],
)
def test_what_a_kubelet_just_takes_is_valid(run, files, text):
    assert run("check", "--offline", *files(text))[0] == 0


def test_a_relative_path_is_not_placed_on_this_machine(run, files):
    argv = files(config="staticPodPath: manifests")
    assert os.getcwd() in run("explain", "staticPodPath", *argv)[1]
    assert run("explain", "staticPodPath", "--offline", *argv)[1:] == (
        "staticPodPath = manifests  (config.yaml:3; starts from the directory of --config)\n",
        "",
    )


def test_a_check_of_nothing_does_not_pass(run):
    with pytest.raises(SystemExit, match="2"):
        run("check", "--offline")
    assert "Name a file with --config" in run("check", "--offline", "config.yaml")[2]


def test_a_simulation_keeps_our_own_settings(files):
    config = load(
        files("nodeagent: {evictStaticPods: true}\ntlsCertFile: /a\ntlsPrivateKeyFile: /b"), offline=True
    )
    assert (config.settings.eviction.evict_static_pods, config.warnings) == (True, ())
