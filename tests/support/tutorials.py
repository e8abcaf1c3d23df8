"""Does what a page of the manual tells its reader to do.

A fenced block after the words "as `FILE`:" is saved as that file. In a `console` block each `$` line is run.
It must print what follows it, where `...` stands for anything, and succeed unless an `error:` is shown.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from nodeagent.lab.programs import find
from nodeagent.testing import wait_until

_BLOCK = re.compile(r"(?:as `([\w./-]+)`:\n\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_SERVER = re.compile(r"nodeagent (lab|fleet)( --|$)")
# These change nothing, so a reader who came too early would ask again.
_QUESTION = re.compile(r"nodeagent (pods|images|why|fleet status)|kubectl get")
# What differs from run to run: ages, addresses, tokens and temporary names.
_VARYING = re.compile(
    r"\b(\d+m)?\d+s(?= ago| +10\.244\.)|(?<=after )\d+s|(?<=\d {3}) *(\d+m)?\d+s$"
    r"|10\.244\.0\.\d+|127\.0\.0\.1:\d+|token=\S+|nodeagent-(lab|fleet)-\w+|/\S+\.sock",
    re.MULTILINE,
)
_ADDRESS = re.compile(r"^  (Manifests|Kubeconfig|Socket) +(\S+)$", re.MULTILINE)


def is_shown_by(shown, printed):
    """Where lines break and how wide columns are is left to the terminal."""
    shown, printed = (" ".join(_VARYING.sub("*", text).split()) for text in (shown, printed))
    pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
    return re.fullmatch(pattern, printed) is not None


class Reader(ExitStack):
    """Leaving it presses Ctrl-C in each terminal."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._real_paths = folder, {}
        programs = [Path(sys.executable).parent, *(Path(each).parent for each in [find("kubectl")] if each)]
        self._environment = os.environ | {
            "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
            "COLUMNS": "110",
            "KUBECACHEDIR": str(folder / "kubectl"),
            # Never the machine's own agent or cluster, nor another test's.
            "NODEAGENT_SOCKET": str(folder / "none"),
            "KUBECONFIG": str(folder / "none"),
        }

    def follow(self, text):
        """Returns the commands that it ran."""
        commands = []
        for name, language, body in _BLOCK.findall(text):
            if name:
                (self._folder / name).write_text(body)
            elif language == "console":
                for step in re.split(r"^\$ ", body.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                    command, _, shown = step.partition("\n")
                    self._type(command.removeprefix("sudo "), shown)
                    commands.append(command)
        return commands

    def _type(self, command, shown):
        for shown_path, real in self._real_paths.items():
            command = command.replace(shown_path, real)
        if exported := re.fullmatch(r"export (\w+)=(\S+)", command):
            assert exported[2] in self._real_paths.values(), f"nothing has printed {exported[2]}"
            self._environment[exported[1]] = exported[2]
        elif _SERVER.match(command):
            self._start(command, shown)
        else:
            self._run(command, shown)

    def _open(self, command, **streams):
        return subprocess.Popen(
            ["bash", "-c", f"exec {command}"], cwd=self._folder, env=self._environment, text=True, **streams
        )

    def _run(self, command, shown):
        outcome = None

        def is_as_shown():
            nonlocal outcome
            with self._open(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
                outcome = process.communicate()[0], process.returncode
            return is_shown_by(shown, outcome[0])

        if _QUESTION.match(command):
            with suppress(AssertionError):  # the one below says more
                wait_until(is_as_shown, command, timeout=60)
        else:
            is_as_shown()
        printed, status = outcome
        assert is_shown_by(shown, printed), f"$ {command}\n{printed}\nThe page shows:\n{shown}"
        assert status == ("\nerror: " in f"\n{shown}"), f"$ {command}\nexited with {status}"

    def _start(self, command, shown):
        output = self._folder / "terminal"
        with output.open("w") as stdout:
            process = self._open(command, stdout=stdout)
        self.callback(_interrupt, process)
        wait_until(lambda: process.poll() is not None or "Try, " in output.read_text(), command, timeout=120)
        printed = output.read_text()
        assert is_shown_by(shown, printed), f"$ {command}\n{printed}\nThe page shows:\n{shown}"
        real = dict(_ADDRESS.findall(printed))
        self._real_paths = {path: real[label] for label, path in _ADDRESS.findall(shown)}
        self._environment["NODEAGENT_SOCKET"] = real["Socket"]


def _interrupt(process):
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
