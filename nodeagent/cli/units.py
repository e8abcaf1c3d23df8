"""systemd's units and their files, for `nodeagent service`. A file's first line shows an edit."""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

import nodeagent
from nodeagent.model.problem import Problem, Refusal

_PROGRAM_IN_TEMPLATE = "/usr/local/bin/nodeagent"
_MARK = "# Written by 'nodeagent service install'. Uninstall removes it unless edited. sha256:"


def program() -> list[str]:
    script = os.path.abspath(sys.argv[0])
    if os.path.basename(script) == "nodeagent" and os.access(script, os.X_OK):
        return [script]
    return [sys.executable, "-m", "nodeagent"]


def from_template(name: str, program: list[str], kubelet_flags: str = "") -> str:
    if re.search(r"""["'\\$]""", program[0]) or not program[0].isprintable():
        remedy = "Install nodeagent at a path without quotes, backslashes, $ or control characters."
        raise Refusal(Problem("systemd cannot run a program at this path", remedy, program[0]))
    command = " ".join(f'"{word}"' if " " in word else word for word in program).replace("%", "%%")
    package = Path(nodeagent.__file__).parent
    template = package / "systemd" / name  # in a wheel; in a checkout it is beside the package
    text = (template if template.exists() else package.parent / "systemd" / name).read_text()
    values = {_PROGRAM_IN_TEMPLATE: command, "KUBELET_FLAGS": kubelet_flags}
    return _marked(re.sub("|".join(values), lambda found: values[found[0]], text))


def _marked(text: str) -> str:
    return f"{_MARK}{hashlib.sha256(text.encode()).hexdigest()[:16]}\n{text}"


def is_unedited(path: Path) -> bool:
    text = path.read_text(errors="replace") if path.is_file() else ""
    return text == _marked(text.partition("\n")[2])


def create(path: Path, text: str) -> None:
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


def systemctl(*arguments: str, check: bool = True) -> str:
    done = subprocess.run(["systemctl", *arguments], capture_output=True, text=True, errors="replace")
    if check and done.returncode:
        message = f"'systemctl {' '.join(arguments)}' failed: {' '.join(done.stderr.split())}"
        unit = "kubelet" if "kubelet" in arguments else "nodeagent"
        raise Refusal(Problem(message, f"See: journalctl -u {unit}"))
    return done.stdout.strip()


def is_active(unit: str) -> bool:
    """One that is failing in a loop is, though it has no process most of the time."""
    return systemctl("is-active", unit, check=False) in ("active", "activating", "reloading")
