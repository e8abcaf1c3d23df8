"""nodeagent service: install or uninstall the systemd unit."""

import argparse
import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from nodeagent.checks import system
from nodeagent.checks.machine import kubelet_finding
from nodeagent.checks.runtime import PATIENCE
from nodeagent.cli import doctor, kubelet_service, printing, units
from nodeagent.cli.units import systemctl
from nodeagent.config import places
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.model.problem import Problem, Refusal

UNIT = Path("/etc/systemd/system/nodeagent.service")
DROP_IN = Path(places.CONFIG_DIR, "00-nodeagent.conf")
MANIFESTS = Path("/etc/kubernetes/manifests")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nodeagent service", description="Install or uninstall the systemd unit.", allow_abbrev=False
    )
    actions = parser.add_subparsers(dest="action", required=True)
    install = actions.add_parser(
        "install", help="write the unit and a first drop-in; overwrites nothing", allow_abbrev=False
    )
    install.add_argument("--now", action="store_true", help="also enable the service and start it")
    install.add_argument(
        "--replace-kubelet",
        action="store_true",
        help="instead, be what kubelet.service runs, and take over at once if a kubelet is running",
    )
    actions.add_parser("uninstall", help="remove the unit, or give the node back to the kubelet; pods stay")
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    if os.geteuid() != 0:
        raise Refusal(Problem("changing a system service needs root", "Use sudo."))
    if not system.has_systemd():
        remedy = f"Have your init system run: nodeagent --config-dir {places.CONFIG_DIR}"
        raise Refusal(Problem("systemd is not running on this machine", remedy))
    try:
        if options.action == "uninstall":
            return kubelet_service.uninstall() if kubelet_service.is_installed() else _uninstall()
        return kubelet_service.install() if options.replace_kubelet else _install(options.now)
    except OSError as error:
        raise Refusal(Problem(error.strerror or str(error), source=str(error.filename or ""))) from None


def _install(start: bool) -> int:
    _refuse_beside_kubelet()
    unit = units.from_template(UNIT.name, units.program())
    units.create(DROP_IN, first_drop_in(asyncio.run(_runtime_driver())))
    MANIFESTS.mkdir(parents=True, exist_ok=True)
    units.create(UNIT, unit)
    systemctl("daemon-reload")
    if systemctl("is-enabled", "kubelet", check=False) == "enabled":
        remedy = "Run 'systemctl disable kubelet'."
        printing.warn(Problem("kubelet.service is enabled, and would kill our pods after a reboot", remedy))
    findings = asyncio.run(doctor.examine([]))
    for finding in findings:
        if finding.level != "ok":
            printing.warn(finding.problem, finding.level)
    if any(finding.level == "error" for finding in findings):
        print("Installed, but it cannot start yet. Fix the above, then: systemctl enable --now nodeagent")
        return 1
    if start:
        systemctl("enable", "--now", UNIT.name)
        print("Started, and enabled at boot. See: nodeagent status")
    else:
        print("Installed. Start it, now and at boot, with: systemctl enable --now nodeagent")
    return 0


def _uninstall() -> int:
    if not os.path.lexists(UNIT):
        print(f"Nothing to do: {UNIT} does not exist.")
        return 0
    systemctl("disable", "--now", UNIT.name)
    if units.is_unedited(UNIT):
        UNIT.unlink()
        systemctl("daemon-reload")
        print(f"Stopped the service and removed {UNIT}.")
    else:
        print(f"Stopped and disabled the service. Kept {UNIT}: it is not as install wrote it.")
    print("Pods keep running. To end them, remove their manifests while an agent runs.")
    print(f"Also left as they are: {DROP_IN.parent}, {MANIFESTS}, {places.ROOT_DIR}, logs and images.")
    return 0


def _refuse_beside_kubelet() -> None:
    finding = kubelet_finding()
    if units.is_active("kubelet"):
        remedy = "Add --replace-kubelet to take its place, or stop it: systemctl disable --now kubelet."
        raise Refusal(Problem("kubelet.service is active, and a kubelet would kill our pods", remedy))
    if finding.level == "error":
        raise Refusal(finding.problem)


def first_drop_in(driver: str) -> str:
    """Says nothing of access, so anonymous callers get only health and metrics."""
    parts = [
        "# Written by 'nodeagent service install' to fit this machine. Later files override it.\n"
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration",
        f"# Pod manifests go here.\nstaticPodPath: {MANIFESTS}",
    ]
    if system.swap_devices():
        parts.append("# This machine has swap.\nfailSwapOn: false")
    if driver:
        parts.append(f"# The container runtime uses this one.\ncgroupDriver: {driver}")
    if _hides_its_resolvers():
        comment = "# Pods cannot reach systemd-resolved on loopback, so they get the servers behind it."
        parts.append(f"{comment}\nresolvConf: {system.UPSTREAM_RESOLVERS}")
    return "\n\n".join(parts) + "\n"


def _hides_its_resolvers() -> bool:
    try:
        return system.UPSTREAM_RESOLVERS.exists() and bool(system.loopback_resolvers(system.RESOLVERS))
    except OSError:
        return False


async def _runtime_driver() -> str:
    try:
        async with asyncio.timeout(PATIENCE), doctor.connect(Settings()) as runtime:
            return (await runtime.info()).cgroup_driver
    except (RuntimeFailure, TimeoutError):
        return ""  # the agent asks again when it starts
