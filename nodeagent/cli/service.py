"""nodeagent service: install or uninstall the systemd unit."""

import argparse
import asyncio
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import nodeagent
from nodeagent.checks import system
from nodeagent.checks.machine import kubelet_finding
from nodeagent.checks.runtime import PATIENCE
from nodeagent.cli import doctor, printing
from nodeagent.config import places
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.model.problem import Problem, Refusal

UNIT = Path("/etc/systemd/system/nodeagent.service")
DROP_IN = Path(places.CONFIG_DIR, "00-nodeagent.conf")
MANIFESTS = Path("/etc/kubernetes/manifests")

_PROGRAM_IN_TEMPLATE = "/usr/local/bin/nodeagent"
_MARK = "# Written by 'nodeagent service install'. Uninstall removes it unless edited. sha256:"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nodeagent service", description="Install or uninstall the systemd unit.", allow_abbrev=False
    )
    actions = parser.add_subparsers(dest="action", required=True)
    install = actions.add_parser(
        "install", help="write the unit and a first drop-in; overwrites nothing", allow_abbrev=False
    )
    install.add_argument("--now", action="store_true", help="also enable the service and start it")
    actions.add_parser("uninstall", help="stop the service and remove the unit; pods and settings stay")
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    if os.geteuid() != 0:
        raise Refusal(Problem("changing a system service needs root", "Use sudo."))
    if not system.has_systemd():
        remedy = f"Have your init system run: nodeagent --config-dir {places.CONFIG_DIR}"
        raise Refusal(Problem("systemd is not running on this machine", remedy))
    try:
        return _install(options.now) if options.action == "install" else _uninstall()
    except OSError as error:
        raise Refusal(Problem(error.strerror or str(error), source=str(error.filename or ""))) from None


def _install(start: bool) -> int:
    _refuse_beside_kubelet()
    unit = unit_text(_program())
    _create(DROP_IN, first_drop_in(asyncio.run(_runtime_driver())))
    MANIFESTS.mkdir(parents=True, exist_ok=True)
    _create(UNIT, unit)
    _systemctl("daemon-reload")
    if _systemctl("is-enabled", "kubelet", check=False) == "enabled":
        remedy = "Run 'systemctl disable kubelet'."
        printing.warn(Problem("kubelet.service is enabled, and would kill our pods after a reboot", remedy))
    findings = asyncio.run(doctor.examine([]))
    for finding in findings:
        if finding.level != "ok":
            printing.warn(finding.problem, finding.level)
    if any(finding.level == "error" for finding in findings):
        print("Installed, but it cannot start yet. Mend the above, then: systemctl enable --now nodeagent")
        return 1
    if start:
        _systemctl("enable", "--now", UNIT.name)
        print("Started, and enabled at boot. See: nodeagent status")
    else:
        print("Installed. Start it, now and at boot, with: systemctl enable --now nodeagent")
    return 0


def _uninstall() -> int:
    if not os.path.lexists(UNIT):
        print(f"Nothing to do: {UNIT} does not exist.")
        return 0
    _systemctl("disable", "--now", UNIT.name)
    if UNIT.is_file() and is_unedited(UNIT.read_text(errors="replace")):
        UNIT.unlink()
        _systemctl("daemon-reload")
        print(f"Stopped the service and removed {UNIT}.")
    else:
        print(f"Stopped and disabled the service. Kept {UNIT}: it is not as install wrote it.")
    print("Pods keep running. To end them, remove their manifests while an agent runs.")
    print(f"Also left as they are: {DROP_IN.parent}, {MANIFESTS}, {places.ROOT_DIR}, logs and images.")
    return 0


def _refuse_beside_kubelet() -> None:
    finding = kubelet_finding()
    if finding.level == "error":
        raise Refusal(finding.problem)
    # A kubelet that is failing in a loop has no process most of the time.
    if (state := _systemctl("is-active", "kubelet", check=False)) in ("active", "activating", "reloading"):
        remedy = "Stop it first: systemctl disable --now kubelet."
        raise Refusal(Problem(f"kubelet.service is {state}, and a kubelet would kill our pods", remedy))


def _program() -> list[str]:
    script = os.path.abspath(sys.argv[0])
    if os.path.basename(script) == "nodeagent" and os.access(script, os.X_OK):
        return [script]
    return [sys.executable, "-m", "nodeagent"]


def unit_text(program: list[str]) -> str:
    if re.search(r"""["'\\$]""", program[0]) or not program[0].isprintable():
        remedy = "Install nodeagent at a path without quotes, backslashes, $ or control characters."
        raise Refusal(Problem("systemd cannot run a program at this path", remedy, program[0]))
    command = " ".join(f'"{word}"' if " " in word else word for word in program).replace("%", "%%")
    package = Path(nodeagent.__file__).parent
    template = package / "systemd" / UNIT.name  # in a wheel; in a checkout it is beside the package
    text = (template if template.exists() else package.parent / "systemd" / UNIT.name).read_text()
    return _marked(text.replace(_PROGRAM_IN_TEMPLATE, command))


def _marked(text: str) -> str:
    return f"{_MARK}{hashlib.sha256(text.encode()).hexdigest()[:16]}\n{text}"


def is_unedited(unit: str) -> bool:
    return unit == _marked(unit.partition("\n")[2])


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


def _create(path: Path, text: str) -> None:
    if os.path.lexists(path):
        same = path.is_file() and path.read_text(errors="replace") == text
        print(
            f"Kept {path}"
            + ("." if same else ", which differs. For a new one, remove it and run this again.")
        )
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.write_text(text)
        draft.chmod(0o644)
        os.link(draft, path)  # whole or not at all, and never over another file
    finally:
        draft.unlink(missing_ok=True)
    print(f"Wrote {path}.")


def _systemctl(*arguments: str, check: bool = True) -> str:
    done = subprocess.run(["systemctl", *arguments], capture_output=True, text=True, errors="replace")
    if check and done.returncode:
        message = f"'systemctl {' '.join(arguments)}' failed: {' '.join(done.stderr.split())}"
        raise Refusal(Problem(message, "See: journalctl -u nodeagent"))
    return done.stdout.strip()
