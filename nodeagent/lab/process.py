"""A process that runs inside a lab."""

import signal
import subprocess
import time
from contextlib import suppress

import psutil


class Process:
    """nsenter stays outside as the parent. It repeats the command's exit status but passes on no signal."""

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
