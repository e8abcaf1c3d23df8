"""Puts nodeagent in the place of the kubelet in kubelet.service, and gives that place back."""

import asyncio
import contextlib
import os
import re
import shutil
import sysconfig
from pathlib import Path

import psutil

from nodeagent.checks import machine_findings, system
from nodeagent.checks.take_over import preview
from nodeagent.cli import doctor, printing, units
from nodeagent.cli.units import systemctl
from nodeagent.config.load import load
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.manifests.decode import has_static_form

UNIT = Path("/etc/systemd/system/kubelet.service")  # written only on a machine that has none
DROP_IN = Path("/etc/systemd/system/kubelet.service.d/zz-nodeagent.conf")  # the last one wins
LINK = Path("/usr/local/bin/kubelet")  # likewise; kubeadm asks the `kubelet` on PATH for its version


def is_installed() -> bool:
    return os.path.lexists(DROP_IN)


def install() -> int:
    if is_installed():
        print(f"Nothing to do: {DROP_IN} exists.")
        return 0
    if units.is_active("nodeagent") or systemctl("is-enabled", "nodeagent", check=False) == "enabled":
        remedy = "Run 'nodeagent service uninstall' first. Its pods keep running."
        raise Refusal(Problem("nodeagent.service is in use, and a node has room for one agent", remedy))
    has_unit, pid = _property("LoadState") != "not-found", _main_pid()
    if (other := system.running_kubelet()) not in (None, pid):
        raise Refusal(Problem(f"a kubelet runs outside kubelet.service (PID {other})", "Stop it first."))
    own_unit = units.from_template(UNIT.name, units.program())
    flags = kubelet_flags(systemctl("cat", "kubelet") if has_unit else own_unit)
    drop_in = units.from_template("replace-kubelet.conf", units.program(), flags)
    if pid:
        asyncio.run(_require_whole_take_over(_settings_of(pid), pid))
    with contextlib.ExitStack() as undo:
        if not has_unit:
            if not shutil.which("kubelet") and not os.path.lexists(LINK):
                LINK.symlink_to(_script())
                undo.callback(LINK.unlink)
                print(f"Wrote {LINK}.")
            units.create(UNIT, own_unit)
            undo.callback(UNIT.unlink)
        units.create(DROP_IN, drop_in)
        undo.callback(_remove_drop_in)
        systemctl("daemon-reload")
        systemctl("enable", "kubelet")
        undo.pop_all()
    if pid:
        _restart_or_roll_back()
        print("nodeagent has taken over from the kubelet. See: nodeagent status")
    else:
        print("kubelet.service now runs nodeagent. 'kubeadm init' or 'join' starts it, as does a reboot.")
    return 0


def uninstall() -> int:
    if not units.is_unedited(DROP_IN):
        remedy = "Move it away, then run: systemctl daemon-reload; systemctl restart kubelet"
        raise Refusal(Problem("is not as install wrote it, so nothing was changed", remedy, str(DROP_IN)))
    has_no_kubelet = units.is_unedited(UNIT)
    if not has_no_kubelet:
        _require_kubelet()
    was_active, replaced = units.is_active("kubelet"), asyncio.run(_own_static_pods(_main_pid()))
    systemctl(*(("disable", "--now") if has_no_kubelet else ("stop",)), "kubelet")
    if has_no_kubelet:
        UNIT.unlink()
    if LINK.is_symlink() and LINK.readlink().name == "nodeagent":
        LINK.unlink()
    _remove_drop_in()
    if _property("LoadState") == "not-found":
        print("Removed kubelet.service. This machine has no kubelet, so its pods run on untended.")
    elif was_active:
        systemctl("enable", "--now", "kubelet") if has_no_kubelet else systemctl("start", "kubelet")
        print(
            "The kubelet has the node again. The cluster's pods keep running, as do static pods that it made."
        )
    else:
        print("kubelet.service runs the kubelet again, from its next start.")
    if replaced:
        print(f"A kubelet restarts the static pods that nodeagent made: {', '.join(replaced)}.")
    return 0


def kubelet_flags(unit: str) -> str:
    """What follows the program in the ExecStart that holds, as it is written. Raises Refusal."""
    program, flags = _command(unit)
    if os.path.basename(program.strip("\"'")) != "kubelet" or program.startswith(("@", ":")):
        remedy = "Have its ExecStart run the kubelet itself, or run nodeagent with --take-over by hand."
        raise Refusal(
            Problem(f"starts {program or 'nothing'}, so its flags are not known", remedy, UNIT.name)
        )
    return flags


def _command(unit: str) -> tuple[str, str]:
    lines = "".join(
        line for line in unit.splitlines(keepends=True) if not line.lstrip().startswith(("#", ";"))
    )
    commands = re.findall(r"(?m)^\s*ExecStart\s*=[ \t]*(.*?)\s*$", re.sub(r"\\\r?\n", " ", lines))
    program, _, flags = re.sub(r"\s", " ", commands[-1] if commands else "").partition(" ")
    return program, flags.strip()


def _require_kubelet() -> None:
    """systemd reports a start as done even if the program is missing."""
    program = _command(systemctl("cat", "kubelet").replace(DROP_IN.read_text().strip(), ""))[0].strip(
        "\"'-+!"
    )
    path = shutil.which(program)
    if program and (not path or Path(path).resolve().name == "nodeagent"):
        remedy = f"Install a kubelet there. To do without one, remove kubelet.service and {DROP_IN} by hand."
        raise Refusal(Problem("is no kubelet, so nothing was changed", remedy, program))


def _script() -> str:
    program = units.program()
    script = program[0] if len(program) == 1 else f"{sysconfig.get_path('scripts')}/nodeagent"
    if not os.access(script, os.X_OK):
        raise Refusal(Problem("is missing, so kubeadm would find no kubelet", "Install nodeagent.", script))
    return script


def _property(name: str) -> str:
    return systemctl("show", "--value", "--property", name, "kubelet")


def _main_pid() -> int:
    return int(_property("MainPID") or 0)


def _settings_of(pid: int) -> Settings:
    try:
        words = psutil.Process(pid).cmdline()
    except psutil.Error:
        raise Refusal(Problem("the kubelet has just exited", "Run this again.")) from None
    first = next((n for n, word in enumerate(words) if word.startswith("--")), len(words))
    return load(words[first:]).settings


async def _require_whole_take_over(settings: Settings, pid: int) -> None:
    """While the kubelet still runs, and nothing has been changed."""
    findings = await machine_findings(settings, pid)
    problems = [each.problem for each in findings if each.level == "error" and each.check != "kubelet"]
    async with doctor.connect(settings) as runtime:
        plan = await preview(settings, runtime)
    if problems := problems + [each.obstacle for each in plan if each.obstacle]:
        raise Refusal(*problems, Problem("Nothing was changed, and the kubelet runs on."))
    for warning in filter(None, (each.warning for each in plan)):
        printing.warn(warning)


def _restart_or_roll_back() -> None:
    try:
        systemctl("restart", "kubelet")
    except Refusal as refusal:
        systemctl("stop", "kubelet")
        _remove_drop_in()
        systemctl("start", "kubelet")
        raise Refusal(*refusal.problems, Problem("The kubelet has been started again.")) from None


def _remove_drop_in() -> None:
    DROP_IN.unlink()
    with contextlib.suppress(OSError):  # others' drop-ins stay
        DROP_IN.parent.rmdir()
    systemctl("daemon-reload")


async def _own_static_pods(pid: int) -> list[str]:
    """Only for the message, so empty if they cannot be listed."""
    with contextlib.suppress(Refusal, RuntimeFailure):
        async with doctor.connect(_settings_of(pid) if pid else Settings()) as runtime:
            ours = (each for each in await runtime.sandboxes() if each.ready and each.owner)
            return sorted(f"{each.namespace}/{each.name}" for each in ours if has_static_form(each.uid))
    return []
