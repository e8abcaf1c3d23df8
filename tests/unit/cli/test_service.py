"""Install and uninstall on a machine made of temporary files, with a systemctl that only records."""

import os

import pytest

from nodeagent.checks import system
from nodeagent.cli import doctor, service, units
from nodeagent.cli.main import main
from nodeagent.config.load import load
from nodeagent.model.problem import Refusal

SYSTEMCTL = """#!/bin/sh
echo "$*" >>"$0.calls"
if [ "$1" = is-active ]; then cat "$0.kubelet"; fi
"""


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    (tmp_path / "systemctl").write_text(SYSTEMCTL)
    (tmp_path / "systemctl").chmod(0o755)
    (tmp_path / "systemctl.kubelet").write_text("inactive")
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(os, "geteuid", lambda: 0)

    async def driver():
        return "systemd"

    async def no_findings(flags):
        return []

    for module, name, value in (
        (system, "SYSTEMD_MARK", tmp_path),
        (system, "SWAPS", tmp_path / "swaps"),
        (system, "RESOLVERS", str(tmp_path / "resolv.conf")),
        (system, "UPSTREAM_RESOLVERS", tmp_path / "upstream.conf"),
        (system, "running_kubelet", lambda: None),
        (service, "UNIT", tmp_path / "units/nodeagent.service"),
        (service, "DROP_IN", tmp_path / "conf.d/00-nodeagent.conf"),
        (service, "MANIFESTS", tmp_path / "manifests"),
        (service, "_runtime_driver", driver),
        (doctor, "examine", no_findings),
    ):
        monkeypatch.setattr(module, name, value)


def calls(tmp_path):
    return (tmp_path / "systemctl.calls").read_text().splitlines()


def installed_settings():
    return load(["--config-dir", str(service.DROP_IN.parent)]).settings


def test_the_first_drop_in_fits_the_machine_and_opens_nothing(tmp_path):
    (tmp_path / "swaps").write_text("Filename\n/swap.img file\n")
    (tmp_path / "upstream.conf").touch()
    assert main(["service", "install", "--now"]) == 0
    settings = installed_settings()
    assert (settings.fail_swap_on, settings.cgroups.driver) == (False, "systemd")
    assert settings.pods.resolv_conf == f"{tmp_path}/upstream.conf"
    assert os.path.isdir(settings.pods.static_path)
    assert not settings.server.anonymous_chosen and not settings.server.read_only_port_chosen
    assert calls(tmp_path)[-1] == "enable --now nodeagent.service"


def test_a_plain_machine_keeps_the_defaults_and_nothing_starts_unasked(tmp_path):
    assert main(["service", "install"]) == 0
    settings = installed_settings()
    assert (settings.fail_swap_on, settings.pods.resolv_conf) == (True, "/etc/resolv.conf")
    assert not any(call.startswith("enable") for call in calls(tmp_path))


def test_edited_files_survive_install_and_uninstall(tmp_path, capsys):
    main(["service", "install"])
    edited = {path: path.read_text() + "# mine\n" for path in (service.UNIT, service.DROP_IN)}
    for path, text in edited.items():
        path.write_text(text)
    assert main(["service", "install"]) == main(["service", "uninstall"]) == 0
    assert {path: path.read_text() for path in edited} == edited
    assert capsys.readouterr().out.count("Kept") == 3


def test_uninstall_removes_only_the_unit_and_says_what_stays(tmp_path, capsys):
    main(["service", "install"])
    assert main(["service", "uninstall"]) == main(["service", "uninstall"]) == 0
    assert not service.UNIT.exists() and service.DROP_IN.exists()
    assert calls(tmp_path)[-2:] == ["disable --now nodeagent.service", "daemon-reload"]
    assert "Pods keep running" in capsys.readouterr().out


@pytest.mark.parametrize("state", ["active", "activating"])
def test_install_refuses_while_a_kubelet_is_active(tmp_path, capsys, state):
    (tmp_path / "systemctl.kubelet").write_text(state)
    assert main(["service", "install"]) == 1
    assert "systemctl disable --now kubelet" in capsys.readouterr().err
    assert not service.UNIT.exists() and not service.DROP_IN.exists()


def test_the_programs_path_stays_one_word_in_the_unit():
    start = 'ExecStart="/opt/my 100%%/nodeagent" --config-dir /etc/kubernetes/kubelet.conf.d'
    assert start in units.from_template("nodeagent.service", ["/opt/my 100%/nodeagent"]).splitlines()
    with pytest.raises(Refusal, match="cannot run a program at this path"):
        units.from_template("nodeagent.service", ["/opt/a\nUser=x/nodeagent"])
