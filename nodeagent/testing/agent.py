"""The real agent in a lab: `LabAgent(lab)` gives one that is not started.

    agent.start("--v=2", settings={"imageMinimumGCAge": "1s"})    flags and a drop-in; waits until it answers
    agent.spawn(...)                              the same without waiting, for an agent that is to refuse
    agent.stop(), agent.kill()                    SIGTERM, SIGKILL -> exit status
    agent.reload({"maxPods": 3})                  replaces that drop-in, then SIGHUP
    agent.log, agent.wait_for_log("reloaded")     the output of the latest start

    agent.get("/pods").json()                     over the Unix socket, which serves every route
    agent.get("/metrics", port=10255).text        over a port; 10250 uses TLS (tls=SSLContext for your own)
    agent.cli("images").stdout                    `nodeagent images --socket ...`; check=False lets it fail
    agent.cli_json("images")                      the same with `-o json`, decoded
    agent.client.images()                         typed answers; see nodeagent.client

    agent.pods()                                  name -> pod, from /pods
    agent.wait_for_pod("web")                     until Ready; "web" also finds the static pod "web-lab"
    agent.wait_for_pod("job", lambda pod: pod["status"]["phase"] == "Succeeded")
    agent.wait_for_no_pod("web")

A command that reads the lab's files runs inside: lab.run(*NODEAGENT, "doctor", "--config-dir", DROP_INS).
"""

import json
import signal
import ssl
import subprocess
import sys
from typing import Any, Self

from nodeagent.client import AgentClient
from nodeagent.lab.blueprint import AGENT_SOCKET, DROP_INS
from nodeagent.lab.node import Process
from nodeagent.testing import web
from nodeagent.testing.lab import Lab
from nodeagent.testing.objects import Condition, Json, is_ready
from nodeagent.testing.waiting import wait_until

NODEAGENT = (sys.executable, "-m", "nodeagent")
TLS_PORT = 10250


class LabAgent:
    def __init__(self, lab: Lab, name: str = "agent") -> None:
        """A second agent in the same lab needs a `name` of its own, for its socket and its log."""
        self.lab, self.name = lab, name
        self.socket_inside = AGENT_SOCKET.replace("lab.sock", f"{name}.sock")
        self.socket = lab.path(self.socket_inside)
        self.drop_in = lab.path(f"{DROP_INS}/50-test.conf")
        self.client = AgentClient(self.socket)
        self.program: tuple[str, ...] = NODEAGENT
        self.process: Process | None = None
        self._log_start = 0

    def configure(self, settings: Json | str) -> None:
        self.lab.write_drop_in(self.drop_in.stem, settings)

    def spawn(self, *flags: str, settings: Json | None = None) -> Process:
        """Without `settings`, those of the last start stay in force."""
        assert not self.running, "this agent is already running"
        if settings is not None:
            self.configure(settings)
        log = self.lab.log_path(self.name)
        self._log_start = log.stat().st_size if log.exists() else 0
        command = (*self.program, "--config-dir", DROP_INS, "--socket", self.socket_inside, *flags)
        self.process = self.lab.spawn(*command, log=self.name)
        return self.process

    def start(self, *flags: str, settings: Json | None = None) -> Self:
        process = self.spawn(*flags, settings=settings)

        def answers() -> web.Response:
            assert self.running, f"the agent exited with status {process.poll()}:\n{self.log}"
            return self.get("/healthz")

        wait_until(answers, "the agent to answer on its socket", timeout=60)
        return self

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def stop(self) -> int:
        return self._started().stop()

    def kill(self) -> int:
        return self._started().kill()

    def reload(self, settings: Json | None = None) -> None:
        if settings is not None:
            self.configure(settings)
        self._started().send_signal(signal.SIGHUP)

    def _started(self) -> Process:
        assert self.process, "this agent has not been started"
        return self.process

    @property
    def log(self) -> str:
        return self.lab.log_path(self.name).read_bytes()[self._log_start :].decode(errors="replace")

    def wait_for_log(self, text: str, timeout: float = 30) -> None:
        wait_until(lambda: text in self.log, f"{text!r} in the agent's log", timeout)

    def get(
        self, path: str, port: int | None = None, tls: ssl.SSLContext | None = None, **request: Any
    ) -> web.Response:
        """The other keywords are method, body and headers."""
        if port is None:
            return web.request(web.unix_socket(self.socket), path, **request)
        tls = tls or (web.unverified_tls() if port == TLS_PORT else None)
        return self.lab.get(port, path, tls=tls, **request)

    def cli(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.lab.run(*self.program, *arguments, "--socket", self.socket_inside, check=check)

    def cli_json(self, *arguments: str) -> Any:
        return json.loads(self.cli(*arguments, "-o", "json").stdout)

    def pods(self) -> dict[str, Json]:
        return {pod["metadata"]["name"]: pod for pod in self.get("/pods").json()["items"] or ()}

    def pod(self, name: str) -> Json | None:
        pods = self.pods()
        return pods.get(name) or pods.get(f"{name}-{self.lab.options.hostname}")

    def wait_for_pod(self, name: str, condition: Condition = is_ready, timeout: float = 30) -> Json:
        def matching() -> Json | None:
            pod = self.pod(name)
            return pod if pod and condition(pod) else None

        def what() -> str:
            return (
                f"pod {name} to meet {condition.__name__}; its status: {(self.pod(name) or {}).get('status')}"
            )

        return wait_until(matching, what, timeout)

    def wait_for_no_pod(self, name: str, timeout: float = 30) -> None:
        wait_until(lambda: self.pod(name) is None, f"pod {name} to go", timeout)

    def output(self, pod: Json, container: str = "main") -> str:
        """What the latest run of a container of this pod (from /pods) has written."""
        folder = "{namespace}_{name}_{uid}".format(**pod["metadata"])
        logs = self.lab.path(f"/var/log/pods/{folder}/{container}").glob("*.log")
        latest = max(logs, key=lambda path: int(path.stem), default=None)
        lines = latest.read_text().splitlines() if latest else []
        return "".join(f"{line.split(' ', 3)[3]}\n" for line in lines)
