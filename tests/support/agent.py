"""The real agent in a lab. The `agent` fixture gives one that is not started; or make `Agent(lab)`.

    agent.start("--v=2", settings={"imageMinimumGCAge": "1s"})    flags and a drop-in; waits until it answers
    agent.spawn(...)                              the same without waiting, for an agent that is to refuse
    agent.stop(), agent.kill()                    SIGTERM, SIGKILL -> exit status
    agent.reload({"maxPods": 3})                  replaces that drop-in, then SIGHUP
    agent.log, agent.wait_for_log("reloaded")     the output of the latest start

    agent.get("/pods").json()                     over the Unix socket, which serves every route
    agent.get("/metrics", port=10255).text        over a port; 10250 uses TLS (tls=SSLContext for your own)
    agent.cli("images").stdout                    `nodeagent images --socket ...`; check=False lets it fail
    agent.cli_json("images")                      the same with `-o json`, decoded

    agent.pods()                                  name -> pod, from /pods
    agent.wait_for_pod("web")                     until Ready; "web" also finds the static pod "web-lab"
    agent.wait_for_pod("job", lambda pod: pod["status"]["phase"] == "Succeeded")
    agent.wait_for_no_pod("web")

A command that reads the lab's files runs inside: lab.run(*NODEAGENT, "doctor", "--config-dir", DROP_INS).
"""

import json
import signal
import sys

from nodeagent.lab.blueprint import AGENT_SOCKET, DROP_INS
from tests.support import web
from tests.support.waiting import wait_until

NODEAGENT = (sys.executable, "-m", "nodeagent")
TLS_PORT = 10250


def is_ready(pod):
    conditions = pod.get("status", {}).get("conditions", [])
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


class Agent:
    def __init__(self, lab, name="agent"):
        """A second agent in the same lab needs a `name` of its own, for its socket and its log."""
        self.lab, self.name = lab, name
        self.socket_inside = AGENT_SOCKET.replace("lab.sock", f"{name}.sock")
        self.socket = lab.path(self.socket_inside)
        self.drop_in = lab.path(f"{DROP_INS}/50-test.conf")
        self.program = NODEAGENT
        self.process = None
        self._log_start = 0

    def configure(self, settings):
        self.lab.write_drop_in(self.drop_in.stem, settings)

    def spawn(self, *flags, settings=None):
        """Without `settings`, those of the last start stay in force."""
        assert not self.running, "this agent is already running"
        if settings is not None:
            self.configure(settings)
        log = self.lab.log_path(self.name)
        self._log_start = log.stat().st_size if log.exists() else 0
        command = (*self.program, "--config-dir", DROP_INS, "--socket", self.socket_inside, *flags)
        self.process = self.lab.spawn(*command, log=self.name)
        return self.process

    def start(self, *flags, settings=None):
        self.spawn(*flags, settings=settings)

        def answers():
            assert self.running, f"the agent exited with status {self.process.poll()}:\n{self.log}"
            return self.get("/healthz")

        wait_until(answers, "the agent to answer on its socket", timeout=60)
        return self

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def stop(self):
        return self.process.stop()

    def kill(self):
        return self.process.kill()

    def reload(self, settings=None):
        if settings is not None:
            self.configure(settings)
        self.process.send_signal(signal.SIGHUP)

    @property
    def log(self):
        return self.lab.log_path(self.name).read_bytes()[self._log_start :].decode(errors="replace")

    def wait_for_log(self, text, timeout=30):
        wait_until(lambda: text in self.log, f"{text!r} in the agent's log", timeout)

    def get(self, path, port=None, tls=None, **request):
        """The other keywords are method, body and headers."""
        if port is None:
            return web.request(web.unix_socket(self.socket), path, **request)
        tls = tls or (web.unverified_tls() if port == TLS_PORT else None)
        return self.lab.get(port, path, tls=tls, **request)

    def cli(self, *arguments, check=True):
        return self.lab.run(*self.program, *arguments, "--socket", self.socket_inside, check=check)

    def cli_json(self, *arguments):
        return json.loads(self.cli(*arguments, "-o", "json").stdout)

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.get("/pods").json()["items"] or ()}

    def pod(self, name):
        pods = self.pods()
        return pods.get(name) or pods.get(f"{name}-{self.lab.options.hostname}")

    def wait_for_pod(self, name, condition=is_ready, timeout=30):
        def matching():
            pod = self.pod(name)
            return pod if pod and condition(pod) else None

        def what():
            return (
                f"pod {name} to meet {condition.__name__}; its status: {(self.pod(name) or {}).get('status')}"
            )

        return wait_until(matching, what, timeout)

    def wait_for_no_pod(self, name, timeout=30):
        wait_until(lambda: self.pod(name) is None, f"pod {name} to go", timeout)

    def output(self, pod, container="main"):
        """What the latest run of a container of this pod (from /pods) has written."""
        folder = "{namespace}_{name}_{uid}".format(**pod["metadata"])
        logs = self.lab.path(f"/var/log/pods/{folder}/{container}").glob("*.log")
        latest = max(logs, key=lambda path: int(path.stem), default=None)
        lines = latest.read_text().splitlines() if latest else []
        return "".join(f"{line.split(' ', 3)[3]}\n" for line in lines)
