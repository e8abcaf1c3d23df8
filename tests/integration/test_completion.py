"""The Tab key, in real shells. zsh and fish are tried where they are installed."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

START_UP = {
    "bash": (["--norc", "-i"], "source <(nodeagent completion bash)"),
    "zsh": (["-f", "-i"], "bindkey -e; autoload compinit; compinit -u; source <(nodeagent completion zsh)"),
    "fish": (["-i"], "nodeagent completion fish | source"),
}
COMPLETED = {
    "servi\tinst\t--n\t": "service install --now",
    "top --sort m\t": "top --sort memory",
    "top --sort=m\t": "top --sort=memory",
    "lab -- --max-po\t": "lab -- --max-pods",
    "config explain maxPo\t": "config explain maxPods",
    "config check --ignore unknown-f\t": "config check --ignore unknown-field",
    "doctor --config only\t": "doctor --config only-file.yaml",
}
TO_START, TO_END = "\x01", "\x05"


def drain(terminal, screen):
    with suppress(OSError):  # how a terminal says that the shell has gone
        while text := os.read(terminal, 4096):
            screen.append(text)


@pytest.mark.parametrize("shell", START_UP)
def test_tab_completes_commands_options_values_flags_and_files(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "only-file.yaml").touch()
    options, start_up = START_UP[shell]
    lines = [f"nodeagent {typed}{TO_START}echo {TO_END} >>lines" for typed in COMPLETED]
    program = tmp_path / "bin" / "nodeagent"
    program.parent.mkdir()
    # Should a key be lost and a line be run, it must install nothing.
    program.write_text(f'#!/bin/sh\n[ "$1" = completion ] && exec {sys.executable} -m nodeagent "$@"\n')
    program.chmod(0o755)
    path = f"{program.parent}:{os.environ['PATH']}"
    terminal, shells_end = os.openpty()
    screen = []
    with subprocess.Popen(
        ["setsid", "--ctty", "--wait", shell, *options],
        stdin=shells_end,
        stdout=shells_end,
        stderr=shells_end,
        cwd=tmp_path,
        env={"PATH": path, "HOME": str(tmp_path), "TERM": "xterm"},
    ) as process:
        os.close(shells_end)
        reader = threading.Thread(target=drain, args=(terminal, screen), daemon=True)
        reader.start()
        try:
            os.write(terminal, "\n".join([start_up, *lines, "exit\n"]).encode())
            process.wait(120)
        finally:
            process.kill()
            reader.join(10)
            os.close(terminal)
    expected = [f"nodeagent {line}" for line in COMPLETED.values()]
    assert (tmp_path / "lines").read_text().splitlines() == expected, b"".join(screen)
