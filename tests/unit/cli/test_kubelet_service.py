"""What --replace-kubelet refuses and undoes, with a systemctl that only records. The VM test has the rest."""

import os

import pytest

from nodeagent.checks import system
from nodeagent.cli import kubelet_service
from nodeagent.cli.kubelet_service import kubelet_flags
from nodeagent.cli.main import main
from nodeagent.model.problem import Problem, Refusal

REPLACE = ["service", "install", "--replace-kubelet"]
SYSTEMCTL = """#!/bin/sh
echo "$*" >>"$0.calls"
case "$*" in
*LoadState*) echo loaded ;;
*MainPID*) echo $PPID ;;
cat*) echo "ExecStart=${0%/*}/kubelet \\$ARGS"; cat "${0%/*}"/DROP_IN/* 2>/dev/null || true ;;
*) ! test -e "$0.$1-fails" ;;
esac
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """With a kubelet that runs, and whose pods can all be adopted."""
    for name, text in (("systemctl", SYSTEMCTL), ("kubelet", "")):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(system, "SYSTEMD_MARK", tmp_path)
    monkeypatch.setattr(system, "running_kubelet", os.getpid)
    for name in ("UNIT", "DROP_IN", "LINK"):
        monkeypatch.setattr(kubelet_service, name, tmp_path / name / getattr(kubelet_service, name).name)
    monkeypatch.setattr(kubelet_service, "_settings_of", lambda pid: None)
    monkeypatch.setattr(kubelet_service, "_require_whole_take_over", lambda *_: _raise(None))
    return tmp_path


async def _raise(refusal):
    if refusal:
        raise refusal


def changes(machine):
    calls = (machine / "systemctl.calls").read_text().splitlines()
    return [call for call in calls if not call.startswith(("show", "is-", "cat"))]


@pytest.mark.parametrize(
    ("unit", "flags"),
    [
        ("ExecStart=/usr/bin/kubelet\nExecStart=\nExecStart=/usr/bin/kubelet $A $B\n", "$A $B"),
        ("ExecStart = /opt/bin/kubelet \\\r\n# why\r\n  --v=2 \\\r\n  --x='a b'\r\n", "--v=2    --x='a b'"),
        ("ExecStartPre=/bin/true\nExecStart=-/usr/bin/kubelet\t--v=%i\n#ExecStart=/bin/old\n", "--v=%i"),
    ],
)
def test_the_flags_are_those_of_the_last_command_as_it_is_written(unit, flags):
    assert kubelet_flags(unit) == flags


@pytest.mark.parametrize(
    "unit", ["", "ExecStart=/bin/sh -c kubelet\n", "ExecStart=/usr/bin/kubelet\nExecStart=\n"]
)
def test_a_unit_that_hides_its_flags_is_refused(unit):
    with pytest.raises(Refusal, match="its flags are not known"):
        kubelet_flags(unit)


def test_the_kubelet_is_started_again_if_the_agent_does_not_start(machine, capsys):
    (machine / "systemctl.restart-fails").touch()
    assert main(REPLACE) == 1
    assert changes(machine)[-4:] == ["restart kubelet", "stop kubelet", "daemon-reload", "start kubelet"]
    assert not kubelet_service.is_installed() and "started again" in capsys.readouterr().err


def test_nothing_changes_if_a_pod_would_be_left_out(machine, monkeypatch, capsys):
    monkeypatch.setattr(
        kubelet_service, "_require_whole_take_over", lambda *_: _raise(Refusal(Problem("no")))
    )
    assert main(REPLACE) == 1 and capsys.readouterr().err == "error: no\n"
    assert changes(machine) == [] and not kubelet_service.is_installed()


def test_an_install_that_fails_half_way_leaves_no_drop_in(machine):
    (machine / "systemctl.enable-fails").touch()
    assert main(REPLACE) == 1
    assert changes(machine)[-1] == "daemon-reload" and not kubelet_service.is_installed()


def test_the_node_is_not_given_back_to_a_kubelet_that_has_gone(machine, capsys):
    assert main(REPLACE) == 0
    before = changes(machine)
    (machine / "kubelet").unlink()
    assert main(["service", "uninstall"]) == 1
    assert f"{machine}/kubelet: is no kubelet" in capsys.readouterr().err
    assert changes(machine) == before and kubelet_service.is_installed()


def test_an_edited_drop_in_is_not_removed(machine):
    assert main(REPLACE) == 0
    text = kubelet_service.DROP_IN.read_text()
    assert " --take-over $ARGS\n" in text
    kubelet_service.DROP_IN.write_text(f"{text}Nice=1\n")
    before = changes(machine)
    assert main(["service", "uninstall"]) == 1
    assert changes(machine) == before and kubelet_service.is_installed()
