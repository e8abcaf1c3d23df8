"""What lies under the root and log directories."""

import os

from tests.support.parity.inspect_node import files

ROOT = "/var/lib/kubelet"
LINKS = "/var/log/containers"


class Disk:
    def __init__(self, side):
        self._lab = side.lab
        self._logs = side.get("/configz").json()["kubeletconfig"]["podLogsDir"]
        self._mounts = files.mounts(side.lab.path("/proc/1"))
        self._links = files.tree(side.lab.path(LINKS), "")

    def of_pod(self, pod):
        metadata = pod["metadata"]
        home = f"{ROOT}/pods/{metadata['uid']}"
        logs = f"{self._logs}/{metadata['namespace']}_{metadata['name']}_{metadata['uid']}"
        log_files = files.tree(self._lab.path(logs), ".", contents=False)
        return {
            "folder": self._numbered(files.tree(self._lab.path(home), "."), home),
            "mounts": {
                f".{at.removeprefix(home)}": how for at, how in self._mounts.items() if at.startswith(home)
            },
            "logs": log_files,
            "links": {name[1:]: line for name, line in self._links.items() if f" -> {logs}/" in line},
        }

    def _numbered(self, entries, home):
        """A termination message has a random name. Only the last container's is still read."""
        messages = [name for name in entries if name.startswith("./containers/") and name.count("/") == 3]
        kept = {name: line for name, line in entries.items() if name not in messages}
        for name in sorted(messages, key=lambda name: self._made(f"{home}/{name}")):
            kept[f"{os.path.dirname(name)}/<the last>"] = entries[name]
        return kept

    def _made(self, path):
        try:
            return self._lab.path(path).lstat().st_ctime_ns
        except FileNotFoundError:
            return 0

    def of_node(self):
        root = files.tree(self._lab.path(ROOT), ".", depth=1, contents=False)
        for name in [name for name in root if name not in (".", "./pods")]:
            root |= files.tree(self._lab.path(f"{ROOT}/{name}"), name, depth=1, contents=False)
        return {
            "root": root,
            "logs": files.tree(self._lab.path(self._logs), ".", depth=0),
            "links": files.tree(self._lab.path(LINKS), ".", depth=0),
        }
