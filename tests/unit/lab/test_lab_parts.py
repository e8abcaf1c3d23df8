import os
import shutil

import pytest

from nodeagent.cli.main import main
from nodeagent.lab import cgroups, folder, programs
from nodeagent.lab.blueprint import Blueprint, Options
from nodeagent.lab.cgroups import Hierarchy, LabCgroups
from nodeagent.testing.plugin import unavailable

V1_MOUNTS = """\
25 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
30 29 0:26 / /sys/fs/cgroup ro shared:9 - tmpfs tmpfs ro,mode=755
31 30 0:27 / /sys/fs/cgroup/unified rw shared:10 - cgroup2 cgroup2 rw,nsdelegate
32 30 0:28 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,release_agent=/lib/agent,name=systemd
33 30 0:29 /docker/a /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
34 25 0:29 / /srv/elsewhere rw - cgroup cgroup rw,cpu,cpuacct
"""


def test_v1_hierarchies_are_found_with_our_place_in_each():
    memberships = "2:cpu,cpuacct:/docker/a/job\n1:name=systemd:/user.slice\n0::/\n"
    found = cgroups.parse_hierarchies(V1_MOUNTS, memberships)
    assert [(hierarchy.options, hierarchy.own) for hierarchy in found] == [
        ("", "/sys/fs/cgroup/unified"),
        ("name=systemd", "/sys/fs/cgroup/systemd/user.slice"),
        ("cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/job"),
    ]
    assert not LabCgroups(found, ()).unified


def test_on_v2_the_nodes_processes_keep_out_of_its_root_cgroup():
    found = cgroups.parse_hierarchies(
        "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n", "0::/a.scope\n"
    )
    assert found == (Hierarchy("/sys/fs/cgroup", "cgroup2", "", "/sys/fs/cgroup/a.scope"),)
    assert list(map(str, LabCgroups(found, ("/sys/fs/cgroup/lab",)).homes)) == ["/sys/fs/cgroup/lab/system"]


def test_a_dynamic_program_or_a_script_is_not_taken_for_static(tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\n" * 100)
    (tmp_path / "empty").touch()
    shutil.copy(shutil.which("ls"), tmp_path / "dynamic")
    assert [
        name for name in ("script", "empty", "dynamic", "absent") if programs.is_static(tmp_path / name)
    ] == []


def test_without_root_or_containerd_the_refusal_names_both_remedies(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(programs, "search_path", lambda: str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert main(["lab"]) == 1
    said = capsys.readouterr().err
    assert "sudo" in said
    assert "--simulated" in said
    assert "cannot find containerd. Install the package containerd" in said
    assert "busybox-static" in said


@pytest.mark.parametrize(
    ("arguments", "status", "mentions"),
    [
        (["--max-pods=3"], 2, "after '--'"),
        (["--", "--socket=/tmp/a"], 2, "--socket"),
        (["--drop-in", "gc.yaml"], 1, ".conf"),
        (["--drop-in", "/nowhere/gc.conf"], 1, "/nowhere/gc.conf: cannot read"),
    ],
)
def test_a_wrong_command_line_is_refused_before_anything_starts(
    arguments, status, mentions, monkeypatch, capsys
):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert main(["lab", *arguments]) == status
    assert mentions in capsys.readouterr().err


@pytest.mark.parametrize(("size", "mentions"), [("512", "512Mi"), ("1GB", "1Gi"), ("9Ei", "1Ti")])
def test_a_wrong_size_says_what_to_write(size, mentions, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["lab", "--image-disk", size])
    assert mentions in capsys.readouterr().err.splitlines()[-1]


def test_a_home_that_the_lab_would_cover_is_refused(monkeypatch):
    monkeypatch.setenv(folder.HOME_VARIABLE, "/run/labs")
    (problem,) = folder.obstacles()
    assert folder.HOME_VARIABLE in problem.remedy


def test_a_sweep_spares_whatever_is_not_an_abandoned_lab(monkeypatch, tmp_path):
    monkeypatch.setenv(folder.HOME_VARIABLE, str(tmp_path))
    living = folder.Folder.create()
    living.record(Blueprint(Options(), LabCgroups((), ()), ""))
    for copy in ("nodeagent-lab-abandoned", "precious"):
        shutil.copytree(living.path, tmp_path / copy)
    (tmp_path / "nodeagent-lab-link").symlink_to("precious")
    (tmp_path / "nodeagent-lab-notes").mkdir()
    before = set(tmp_path.rglob("*"))
    folder.sweep()
    assert {path.relative_to(tmp_path).parts[0] for path in before - set(tmp_path.rglob("*"))} == {
        "nodeagent-lab-abandoned"
    }
    living.remove()


def test_a_lab_removes_its_own_link_and_not_one_it_failed_to_take(monkeypatch, tmp_path):
    monkeypatch.setenv(folder.HOME_VARIABLE, str(tmp_path))
    first, second, link = folder.Folder.create(), folder.Folder.create(), tmp_path / "run" / "lab.sock"
    first.link(link, first.path / "socket")
    with pytest.raises(FileExistsError):
        second.link(link, second.path / "socket")
    second.remove()
    assert link.is_symlink()
    first.remove()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_what_is_missing_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        unavailable("no containerd")
    assert raised.type is outcome
