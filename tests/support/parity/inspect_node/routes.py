"""The routes that give no figures of use: /pods, /runningpods, /containerLogs, /logs and /metrics/probes."""

import hashlib

from tests.support.scrapes import Page

_LOG_QUERIES = ("", "?limitBytes=5", "?timestamps=true&tailLines=2", "?previous=true")
_NODE_LOGS = {"folder": "staged/", "file": "staged/a%20%3Cb%3E.log", "absent": "staged/absent"}
_STATUS_LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")


class Answers:
    def __init__(self, side):
        self._side = side
        self._lists = {name: side.get(f"/{name}/").json() for name in ("pods", "runningpods")}
        # Asked at the same moment, since a pod that is backing off goes on changing.
        in_api = side.cluster.get("/api/v1/pods")["items"] if side.cluster else ()
        self._in_api = {pod["metadata"]["uid"]: pod for pod in in_api}
        self._probes = Page(side.get("/metrics/probes").body)

    def of_pod(self, pod):
        uid = pod["metadata"]["uid"]
        listed, running = (
            next((each for each in answer["items"] or () if each["metadata"]["uid"] == uid), None)
            for answer in self._lists.values()
        )
        if running:
            running["spec"]["containers"] = {
                each["name"]: each for each in running["spec"]["containers"] or ()
            }
        return {
            "pods": listed and _beside(listed, self._in_api.get(uid, pod)),
            "runningpods": running,
            "containerLogs": self._logs(pod),
            "probes": self._probe_series(uid),
        }

    def of_node(self):
        envelopes = {name: answer | {"items": "..."} for name, answer in self._lists.items()}
        absent = self._side.get("/containerLogs/absent/absent/absent")
        logs = {name: _text(self._side.get(f"/logs/{path}")) for name, path in _NODE_LOGS.items()}
        return envelopes | {"containerLogs": {"of no pod": _text(absent)}, "logs": logs}

    def _logs(self, pod):
        path = "/containerLogs/{namespace}/{name}".format_map(pod["metadata"])
        statuses = [status for kind in _STATUS_LISTS for status in pod["status"].get(kind, ())]
        asked = {each["name"]: _LOG_QUERIES if "containerID" in each else ("",) for each in statuses}
        return {
            name: {query or "all": _text(self._side.get(f"{path}/{name}{query}")) for query in queries}
            for name, queries in asked.items()
        }

    def _probe_series(self, uid):
        """How often a probe has run is chance, and so is a failure on the way."""
        samples = [s for s in self._probes.samples if s.labels.get("pod_uid") == uid]
        pods = {(s.labels["namespace"], s.labels["pod"]) for s in samples}
        samples += [
            s for s in self._probes.samples if (s.labels.get("namespace"), s.labels.get("pod")) in pods
        ]
        series = {}
        for sample in samples:
            labels = {key: value for key, value in sample.labels.items() if key not in ("le", "result")}
            series[f"{labels['container']}/{labels['probe_type']}/{sample.name}"] = labels
        return series


def _beside(listed, known, path=""):
    """Path -> value, where /pods departs from the API's pod. Statuses as such are compared elsewhere."""
    if listed == known or path in ("/metadata/managedFields", "/metadata/resourceVersion"):
        return {}
    if isinstance(listed, list) and isinstance(known, list):
        listed, known = dict(enumerate(listed)), dict(enumerate(known))
    if not isinstance(listed, dict) or not isinstance(known, dict):
        return {path[1:]: "left out" if listed is None else listed}
    inner = (
        _beside(listed.get(key), known.get(key), f"{path}/{key}") for key in listed.keys() | known.keys()
    )
    return {key: value for found in inner for key, value in found.items()}


def _text(answer):
    text = answer.body.decode(errors="backslashreplace")
    if len(text) > 2000:
        text = f"{len(text)} characters that end in {hashlib.sha256(answer.body[-1000:]).hexdigest()[:8]}"
    return f"{answer.status} {text}"
