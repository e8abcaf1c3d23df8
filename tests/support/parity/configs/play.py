"""Starts one agent on one configuration after another, in one lab, and says what came of each.

outcome    "starts", "refuses", "ends" (with status 0, as after --help) or "hangs"
listens    each port that it opened -> those of the lab's addresses at which it is reached
answer     the status of /configz on the secure port, for a caller with a certificate and a token
configz    its `kubeletconfig`; ours is read from the agent's socket if the port withholds it
said       the last errors in its log, which are shown but not compared
"""

import http.client
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from nodeagent.config import places
from nodeagent.lab import ports
from nodeagent.lab.blueprint import AGENT_SOCKET, NODE_IP
from nodeagent.testing import web
from tests.support.parity.configs import layout, reviews
from tests.support.parity.configs.choices import CGROUPS
from tests.support.parity.side import KUBELET, started

ROOT = "/etc/kubernetes/case"
CONTAINERD = "2.1"
_NOTIFY_SOCKET = "/run/nodeagent/notify.sock"
# The last thing that the kubelet makes as it starts. It reports readiness earlier, and may still refuse.
_DEVICE_SOCKET = f"{places.ROOT_DIR}/device-plugins/kubelet.sock"
_ADDRESSES = ("127.0.0.1", "127.0.0.2", NODE_IP, "::1")
_LISTENING = "0A"
_TROUBLE = re.compile(
    r'^(panic|fatal error|error): |^[EF]\d{4} |"err":|the settings reserve|a kubelet would refuse'
)
_PATIENCE = 45


@contextmanager
def player(agent, program=None):
    with started(agent, cluster=False, containerd=CONTAINERD) as side:
        lab = side.lab
        # Should a drawn value ever be wrong: for this lab, the machine's files and sysctls are read-only.
        lab.run("mount", "--rbind", "/proc/sys", "/proc/sys")
        for mount in ("/proc/sys", "/"):
            lab.run("mount", "-o", "remount,bind,ro", mount)
        certificate = lab.write("/run/reviews.pem", layout.given_files()["server.pem"])
        with reviews.approving(lab, certificate):
            yield Player(lab, agent, program or side.program)


class Player:
    def __init__(self, lab, agent, program):
        self.lab, self.agent = lab, agent
        self._program = program if agent == KUBELET else (*program, "--socket", AGENT_SOCKET)
        self._ports_of_others = self._ports()
        self._cgroups_of_others = set(self._cgroups())
        self._tls = web.unverified_tls()
        self._tls.load_cert_chain(lab.write("/run/client.pem", layout.given_files()["client.pem"]))

    def play(self, case, watch=0.1):
        """An agent has started if it still runs `watch` seconds after it said so."""
        self._restore()
        case, root = layout.at_root(case, ROOT), self.lab.path(ROOT)
        layout.add_given_files(root)
        argv = layout.lay_out(case, root, ROOT) + case["flags"]
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
            notices.bind(str(self.lab.path(_NOTIFY_SOCKET)))
            launcher = ("env", f"--chdir={ROOT}/cwd", f"NOTIFY_SOCKET={_NOTIFY_SOCKET}")
            process = self.lab.spawn(*launcher, *self._program, *argv, log="agent")
            try:
                seen = self._observe(process, notices, watch)
            finally:
                process.kill()
        return seen | {"said": self._last_words()}

    def _observe(self, process, notices, watch):
        seen = {"outcome": "hangs"}
        if self._becomes_ready(process, notices):
            with suppress(subprocess.TimeoutExpired):
                process.wait(watch)
            listens = {port: self._reached_at(port) for port in sorted(self._ports() - self._ports_of_others)}
            seen = {"outcome": "starts", "listens": {str(port): at for port, at in listens.items()}}
            seen |= self._configz(listens)
        if (status := process.poll()) is not None:
            has_crashed = "Traceback (most recent call last)" in self.lab.log("agent")
            return {"outcome": "crashes" if has_crashed else "refuses" if status else "ends"}
        return seen

    def _becomes_ready(self, process, notices):
        deadline, has_said = time.monotonic() + _PATIENCE, False
        notices.settimeout(0.02)
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(TimeoutError):
                has_said |= b"READY=1" in notices.recv(4096)
            if has_said and (self.agent != KUBELET or self.lab.path(_DEVICE_SOCKET).exists()):
                return True
        return False

    def _ports(self):
        tables = (Path(f"/proc/{self.lab.pid}/net/{name}") for name in ("tcp", "tcp6"))
        rows = (line.split() for table in tables if table.exists() for line in table.read_text().splitlines())
        return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING}

    def _reached_at(self, port):
        reached = []
        for address in _ADDRESSES:
            with suppress(OSError), ports.connect(self.lab.pid, port, address, timeout=10):
                reached.append(address)
        return reached

    def _configz(self, listens):
        answer = None
        for port, addresses in listens.items():
            # Only the secure port gets through a handshake.
            with suppress(OSError, http.client.HTTPException, IndexError):
                headers = {"Authorization": "Bearer token"}
                answer = self.lab.get(port, "/configz", host=addresses[0], tls=self._tls, headers=headers)
                break
        seen = {"answer": answer and answer.status}
        if seen["answer"] != 200 and self.agent != KUBELET:
            with suppress(OSError, http.client.HTTPException):
                answer = web.request(web.unix_socket(self.lab.path(AGENT_SOCKET)), "/configz")
        return seen | ({"configz": answer.json()["kubeletconfig"]} if answer and answer.status == 200 else {})

    def _last_words(self):
        lines = self.lab.log("agent").splitlines()
        telling = [line for line in lines if _TROUBLE.search(line)][-6:]
        return " / ".join(line[-500:] for line in telling or lines[-1:])

    def _cgroups(self):
        """Innermost first."""
        return [folder for folder, _, _ in os.walk(self.lab.path("/sys/fs/cgroup"), topdown=False)]

    def _restore(self):
        """Only the self-signed pair stays, which takes long to make."""
        lab = self.lab
        # By way of the lab's own folder, from which no link of the machine's can lead elsewhere.
        left = [*lab.folder.glob("var/lib/kubelet/*"), *lab.folder.glob("var/log/*"), lab.path(ROOT)]
        for path in (*left, lab.path(_NOTIFY_SOCKET), lab.log_path("agent")):
            if path.is_symlink() or not path.is_dir():
                path.unlink(missing_ok=True)
            elif path.name != "pki" or sorted(os.listdir(path)) != ["kubelet.crt", "kubelet.key"]:
                shutil.rmtree(path)
        for folder in self._cgroups():
            if folder not in self._cgroups_of_others:
                with suppress(OSError):  # a child of the last agent may still be ending
                    os.rmdir(folder)
        top = lab.path("/sys/fs/cgroup")
        for hierarchy in [top] if (top / "cgroup.controllers").exists() else top.iterdir():
            for name in CGROUPS:
                (hierarchy / name).mkdir(exist_ok=True)
