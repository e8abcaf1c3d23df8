"""Puts a name in the place of what must differ between two labs: IDs, times, addresses and keys."""

import re

from nodeagent.lab.cluster_files import AUTHORITY

_PATTERNS = {
    r"kube-api-access-[a-z0-9]{5}": "kube-api-access",
    r"\.\.\d{4}(_\d\d){5}\.\d+": "..<time>",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)": "<time>",
    r"(?<=/containers/)([^/]+)/[0-9a-f]{8}\b": r"\1/<random>",
    r"/proc/\d+/": "/proc/<pid>/",
    r"cni-[0-9a-f-]{36}": "cni-<random>",
    r"(?<!sha256:)\b[0-9a-f]{64}\b": "<id>",
    r"\b10\.244\.\d+\.\d+\b": "<an address that it had>",
}
_ID_RANGE_KEYS = ("host_id", "hostID")  # a user namespace gets whichever range is free


class Scrubber:
    def __init__(self, side):
        self._names = {side.lab.folder.name: "<lab>"}
        if side.cluster:
            self._names[side.lab.path(AUTHORITY).read_text()] = "<the cluster's authority>"
            for service in side.cluster.get("/api/v1/services")["items"]:
                if (address := service["spec"].get("clusterIP", "None")) != "None":
                    self._names[address] = f"<the address of {service['metadata']['name']}>"

    def of_node(self, seen):
        return _scrubbed(seen, _replacer(self._names))

    def of_pod(self, seen, pod, in_runtime):
        names = self._names | {pod["metadata"]["uid"]: "<uid>"}
        for each in (*in_runtime.sandboxes, *in_runtime.containers):
            names[each.id] = f"<{each.name[:20] or 'sandbox'} {each.attempt}>"
            names |= dict.fromkeys(each.addresses, "<its address>")
        return _scrubbed(seen, _replacer(names))


def _replacer(names):
    known = re.compile(f"(?:{'|'.join(map(re.escape, names))})(?!\\d)")
    done = {}

    def replace(text):
        if text not in done:
            done[text] = known.sub(lambda found: names[found[0]], text)
            for pattern, name in _PATTERNS.items():
                done[text] = re.sub(pattern, name, done[text])
        return done[text]

    return replace


def _scrubbed(value, replace):
    if isinstance(value, dict):
        return {
            replace(key): "<its first ID>" if key in _ID_RANGE_KEYS and inner else _scrubbed(inner, replace)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [_scrubbed(inner, replace) for inner in value]
    return replace(value) if isinstance(value, str) else value
