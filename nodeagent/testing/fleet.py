"""`nodeagent fleet` for the length of a `with` block. It has every call of FleetClient.

with Fleet(nodes=50) as fleet:                    on a private cluster; or Fleet("fleet.yaml"), or a dict
    fleet.cluster.apply(deployment)               see kube.py; fleet.kubeconfig is for other clients
    fleet.partition("sim-3", seconds=60)
    fleet.node("sim-4").why("web")
"""

import functools
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import yaml

from nodeagent.client import FleetClient
from nodeagent.model.problem import Problem, Refusal
from nodeagent.testing.agent import NODEAGENT
from nodeagent.testing.kube import KubeconfigApi
from nodeagent.testing.objects import Json
from nodeagent.testing.waiting import comes_true

STOP_SECONDS = 300


class Fleet(FleetClient):
    """Entering returns once every node is Ready, or raises Refusal. Then it has these:"""

    process: subprocess.Popen[bytes]
    kubeconfig: str
    page: str  # the address of the status page, which works once

    def __init__(
        self,
        file: str | os.PathLike[str] | Json | None = None,
        *,
        nodes: int | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
        flags: Sequence[str] = (),
        timeout: float = 300,
    ) -> None:
        """`flags` are further ones of `nodeagent fleet`, the kubelet's too."""
        self._temporary = tempfile.TemporaryDirectory(prefix="nodeagent-test-")
        self._folder, self._timeout = Path(self._temporary.name), timeout
        self.socket = str(self._folder / "fleet.sock")
        super().__init__(self.socket)
        if isinstance(file, dict):
            (self._folder / "fleet.yaml").write_text(yaml.safe_dump(file))
            file = self._folder / "fleet.yaml"
        self._arguments = [
            *([] if file is None else [os.path.abspath(file)]),
            *([] if nodes is None else [f"--nodes={nodes}"]),
            *([] if kubeconfig is None else [f"--kubeconfig={os.fspath(kubeconfig)}"]),
            *flags,
        ]

    def __enter__(self) -> Self:
        result = self._folder / "result"
        # It cleans up and ends even if the test run is killed.
        command = ["setpriv", "--pdeathsig=TERM", *NODEAGENT, "fleet", "-o", "json", "--socket", self.socket]
        with result.open("wb") as output, (self._folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [*command, *self._arguments], stdout=output, stderr=log, start_new_session=True
            )
        try:
            comes_true(
                lambda: result.read_text().endswith("\n") or self.process.poll() is not None, self._timeout
            )
            if not result.read_text().endswith("\n"):
                raise Refusal(Problem(f"the fleet has not come up:\n{self.log}"))
            facts = json.loads(result.read_text())
        except BaseException:
            self.__exit__()
            raise
        self.kubeconfig, self.page = facts["kubeconfig"], facts["ui"]
        return self

    def __exit__(self, *_: object) -> None:
        with self._temporary:
            self.end()

    @functools.cached_property
    def cluster(self) -> KubeconfigApi:
        return KubeconfigApi(self.kubeconfig)

    @property
    def log(self) -> str:
        return (self._folder / "log").read_text(errors="replace")

    def end(self) -> int:
        """As Ctrl-C does. Returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(STOP_SECONDS)
        finally:
            self.process.kill()

    def cli(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Such as cli("fleet", "status"), or cli("pods", "--node", "sim-0")."""
        done = subprocess.run(
            [*NODEAGENT, *arguments, "--socket", self.socket], capture_output=True, text=True
        )
        assert not (check and done.returncode), f"nodeagent {' '.join(arguments)}: {done.stderr}"
        return done
