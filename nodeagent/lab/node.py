"""A throw-away node: containerd or CRI-O, runc and CNI in namespaces of their own."""

import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

import msgspec
import psutil

import nodeagent
from nodeagent.lab import blueprint, cgroups, crio, folder, images, ports, programs
from nodeagent.lab.blueprint import Blueprint, Options, RuntimeName
from nodeagent.model.problem import Problem, Refusal

_START_SECONDS = 120  # generous, for emulated machines
_NAMESPACES = ("--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup")
# These speak of the host's service manager and runtime, which the lab must not reach.
_HOST_ONLY: tuple[str, ...] = ("NOTIFY_SOCKET", "WATCHDOG_", "XDG_RUNTIME_DIR", "DBUS_", "CONTAINERD_")
_HOST_ONLY += ("CONTAINER_", "CONTAINERS_", "STORAGE_")  # CRI-O takes any setting from these
_HOST_ONLY += ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")  # a lab has no route to one


class Process:
    """A process that runs inside a lab.

    nsenter stays outside as the parent. It repeats the command's exit status but passes on no signal.
    """

    def __init__(self, nsenter: subprocess.Popen[bytes]) -> None:
        self._nsenter = nsenter

    @property
    def pid(self) -> int | None:
        """The command's PID as the host sees it; None once it has ended."""
        while self.poll() is None:
            if children := psutil.Process(self._nsenter.pid).children():
                return children[0].pid
            time.sleep(0.005)
        return None

    def poll(self) -> int | None:
        return self._nsenter.poll()

    def wait(self, timeout: float | None = None) -> int:
        return self._nsenter.wait(timeout)

    def send_signal(self, number: int) -> None:
        if pid := self.pid:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).send_signal(number)
            if number in (signal.SIGCONT, signal.SIGKILL):
                self._nsenter.send_signal(signal.SIGCONT)  # nsenter stops itself when its child stops

    def stop(self, grace_seconds: float = 10) -> int:
        self.send_signal(signal.SIGTERM)
        try:
            return self.wait(grace_seconds)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self.send_signal(signal.SIGKILL)
        return self.wait()


def obstacles(runtime: RuntimeName = "containerd") -> list[Problem]:
    """Everything that keeps a lab from starting on this machine."""
    return programs.obstacles(runtime) + folder.obstacles()


class LabNode:
    """Runs for the length of a `with` block, and then leaves nothing behind."""

    folder: Path  # on the host
    pid: int  # of the lab's first process, as the host sees it
    containerd: Process  # this or the next, as the options say
    crio: Process

    def __init__(self, options: Options) -> None:
        self.options = options
        self._cleanup = ExitStack()
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        if problems := obstacles(self.options.runtime):
            raise Refusal(*problems)
        folder.sweep()
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def path(self, inside: str | Path) -> Path:
        """Where the host finds a path of the lab. Do not resolve() it: that would lead back out."""
        relative = Path(inside).relative_to("/")
        if relative.is_relative_to("etc/kubernetes") or relative.is_relative_to("run/nodeagent"):
            return self.folder / relative
        return Path(f"/proc/{self.pid}/root", relative)

    def log_path(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def spawn(self, *command: str | Path, log: str | None = None) -> Process:
        """Starts a command inside. Its output goes to the end of `log_path(log)`, or else where ours goes."""
        if log is None:
            return Process(self._launch(self._entering(command)))
        with self.log_path(log).open("ab") as file:
            return Process(self._launch(self._entering(command), stdout=file, stderr=file))

    def run(
        self, *command: str | Path, stdin: bytes = b"", check: bool = True, timeout: float = _START_SECONDS
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command inside, to its end. With `check`, a failure is a Refusal that quotes its stderr."""
        pipe = subprocess.PIPE
        running = self._launch(self._entering(command), stdin=pipe, stdout=pipe, stderr=pipe)
        shown = shlex.join(map(str, command))
        try:
            out, err = (data.decode(errors="replace") for data in running.communicate(stdin, timeout))
        except subprocess.TimeoutExpired:
            Process(running).kill()
            raise Refusal(Problem(f"did not end within {timeout:g} s", source=shown)) from None
        if check and running.returncode:
            raise Refusal(Problem(f"exit status {running.returncode}: {err.strip()}", source=shown))
        return subprocess.CompletedProcess(command, running.returncode, out, err)

    def publish(self, port: int, preferred: int = 0) -> int:
        """Relays a port of the host's loopback to this port of the lab's, and returns its number."""
        published = ports.PublishedPort(self.pid, port, preferred)
        self._cleanup.callback(published.close)
        return published.port

    def link(self, link: Path, inside: str) -> None:
        """Makes `link`, on the host, lead to a path of the lab. Raises FileExistsError if it is taken."""
        self._folder.link(link, self.path(inside))

    def import_image(self, image: images.OciImage) -> None:
        if self.options.runtime == "cri-o":
            self.run(sys.executable, "-Pm", "nodeagent.lab.crio_import", stdin=msgspec.msgpack.encode(image))
        else:
            self.run("ctr", "--namespace=k8s.io", "images", "import", "-", stdin=image.archive())

    def start_containerd(self) -> None:
        """Returns once it accepts connections."""
        self.containerd = self.spawn("containerd", log="containerd")
        self._wait_for_runtime(self.containerd)

    def start_crio(self) -> None:
        """Returns once it accepts connections."""
        self.path("/etc/crio/crio.conf.d").mkdir(exist_ok=True)
        self.crio = self.spawn(*crio.COMMAND, log="cri-o")
        self._wait_for_runtime(self.crio)

    def _wait_for_runtime(self, process: Process) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(str(self.path(self.options.runtime_socket))) == 0:
                    return
            time.sleep(0.02)
        raise self.failure(f"{self.options.runtime} did not start", self.options.runtime)

    def failure(self, message: str, log: str) -> Refusal:
        last_lines = self.log_path(log).read_text(errors="replace").splitlines()[-3:]
        return Refusal(Problem(f"{message}: {' / '.join(last_lines) or 'it gave no reason'}"))

    def _start(self) -> None:
        self._cleanup.callback(self._reap)
        self._folder = folder.Folder.create()
        self._cleanup.callback(self._folder.remove)
        self.folder = self._folder.path
        self._cgroups = cgroups.plan(self.folder.name)
        named = programs.named_by(self.options.runtime)
        self._folder.record(Blueprint(self.options, self._cgroups, str(programs.cni_folder()), named))
        self._start_init()
        if self.options.runtime == "cri-o":
            self.start_crio()
        else:
            self.start_containerd()
        self.import_image(images.build(blueprint.PAUSE_IMAGE, command=images.PAUSE_COMMAND))
        self.import_image(images.build(blueprint.BUSYBOX_IMAGE))

    def _start_init(self) -> None:
        command = [*self._cgroups.launcher, sys.executable, "-Pm", "nodeagent.lab.init", str(self.folder)]
        with self.log_path("init").open("wb") as log:
            init = self._launch(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        self._cleanup.callback(_end_init, init)
        assert init.stdout
        report = init.stdout.readline() if select.select([init.stdout], [], [], _START_SECONDS)[0] else b""
        if not report:
            raise self.failure("cannot set up the lab", "init")
        self.pid = int(report)

    def _entering(self, command: tuple[str | Path, ...]) -> list[str]:
        joins = [f"echo 0 > {shlex.quote(str(home / 'cgroup.procs'))}" for home in self._cgroups.homes]
        script = " && ".join([*joins, 'exec "$@"'])
        nsenter = ["nsenter", f"--target={self.pid}", *_NAMESPACES]
        return ["sh", "-c", script, "lab", *nsenter, "--", *map(str, command)]

    def _launch(
        self,
        command: list[str],
        stdin: int = subprocess.DEVNULL,
        stdout: int | IO[bytes] | None = None,
        stderr: int | IO[bytes] | None = None,
    ) -> subprocess.Popen[bytes]:
        # A session of its own keeps Ctrl-C for the owner, which then ends things in order.
        process = subprocess.Popen(
            command, stdin=stdin, stdout=stdout, stderr=stderr, env=_environment(), start_new_session=True
        )
        self._processes = [*(other for other in self._processes if other.poll() is None), process]
        return process

    def _reap(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()


def _end_init(init: subprocess.Popen[bytes]) -> None:
    # Closes its stdin. Should that not be enough, removing the cgroups kills the rest.
    with suppress(subprocess.TimeoutExpired):
        init.communicate(timeout=3)


def _environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_HOST_ONLY)}
    # Python inside must find this very nodeagent, installed or not.
    python_path = filter(None, [str(Path(nodeagent.__file__).parent.parent), os.environ.get("PYTHONPATH")])
    return inherited | {"PATH": programs.search_path(), "PYTHONPATH": ":".join(python_path)}
