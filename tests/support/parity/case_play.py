"""One case on one side, step by step. A step is a happening, and what follows until the case has settled."""

import json
import time

from nodeagent.lab.blueprint import HOSTNAME
from nodeagent.lab.cluster_files import AUTHORITY
from tests.support.parity import pod_view, settle
from tests.support.parity.generate import stage
from tests.support.parity.happenings import TO_A_POD, Skipped

PATIENCE = 50  # seconds without news, after which a step is given up. The third restart alone waits 20
# Conditions cannot tell that nothing more will come. So a step also ends only after this many seconds
# without a new kind of status or event; the kubelet lists containers once a second.
_QUIET, _QUIET_WHEN_STUCK, _QUIET_UNTIL_RETRY = 2.5, 6, 20
_POLL = 0.5
_CLUSTER_WIDE = ("PersistentVolume", "RuntimeClass", "PriorityClass", "StorageClass", "ClusterTrustBundle")


class CasePlay:
    def __init__(self, side, history, throttle, case):
        self._side, self._throttle = side, throttle
        self.lab, self.cluster, self.case = side.lab, side.cluster, case
        self.versions, self.events = history.pods[case.name], history.events[case.name]
        self.pod_name = case.pod["metadata"]["name"]
        self.path = f"/api/v1/namespaces/{case.name}/pods/{self.pod_name}"
        self.uid = None
        self.steps = []
        self.crashing = set()  # containers that end again and again by themselves
        self.pod = None  # the latest version that has been looked at

    @property
    def folder(self):
        return self.lab.path(f"/var/lib/kubelet/pods/{self.uid}")

    def versions_of(self, name):
        found = (pod_view.containers(pod).get(name) for pod in self.versions if pod)
        return [container for container in found if container]

    def call(self, method, path, body):
        status, answer = self.cluster.request(method, path, body, patch="strategic-merge")
        answer = json.loads(answer)
        assert status < 500, f"{method} {path}: {status} {answer}"
        if status >= 300:
            raise Skipped(f"refused with {status}", answer.get("message"))
        if answer.get("kind") == "Pod":
            self._written = int(answer["metadata"]["resourceVersion"])
        return answer

    def expect_retry(self):
        """What a stuck pod lacked may now be there, which shows only when the agent tries again."""
        self._quiet_when_stuck = _QUIET_UNTIL_RETRY

    def create(self):
        self._throttle.wait()
        self._begin("create")
        try:
            self._create()
        except Skipped as refusal:
            return self._end(skipped=refusal.args)
        return self.settle()

    def happen(self, happening):
        self._throttle.wait()
        self._begin(happening.kind)
        try:
            if self.pod is None:
                raise Skipped("the pod is gone")
            is_answered = TO_A_POD[happening.kind](self, **happening.arguments)
        except Skipped as reason:
            return self._end(skipped=reason.args)
        except (FileNotFoundError, ProcessLookupError):
            return self._end(skipped=("the container does not run",))
        return self.settle(is_answered)

    def await_node(self, happening):
        """Call `settle` once the happening is over."""
        self._begin(happening.kind)
        self._quiet = _QUIET_WHEN_STUCK

    def settle(self, is_answered=None):
        if self.uid is None:
            return self._end(skipped=("the pod is gone",))
        seen, awaited = set(), "quiet"
        in_vain = {step.get("unsettled") for step in self.steps} - {"an answer"}
        last_news = stirred = time.monotonic()
        while (now := time.monotonic()) < last_news + (_QUIET_WHEN_STUCK if awaited in in_vain else PATIENCE):
            if news := self._look() - seen:
                seen, last_news, stirred = seen | news, now, now
            try:
                if self._is_behind() or (is_answered and self.pod and not is_answered()):
                    raise settle.UnderWay("an answer")
                is_answered, awaited = None, "quiet"
                if now - stirred >= (self._quiet_when_stuck if settle.is_stuck(self) else self._quiet):
                    return self._end()
            except settle.UnderWay as under_way:
                awaited, stirred = str(under_way), now
            time.sleep(_POLL)
        return self._end(unsettled=awaited)

    def _create(self):
        name = self.case.name
        self.cluster.create("/api/v1/namespaces", {"metadata": {"name": name}})
        # What the controllers would make.
        authority = {"ca.crt": self.lab.path(AUTHORITY).read_text()}
        usual = [
            {"kind": "ServiceAccount", "metadata": {"name": "default"}},
            {"kind": "ConfigMap", "metadata": {"name": "kube-root-ca.crt"}, "data": authority},
        ]
        for thing in [*self.case.objects, *usual]:
            status, answer = self.cluster.request("POST", _collection(thing, name), thing)
            if status >= 300 and status != 409:
                raise Skipped(f"a {thing['kind']} is refused with {status}", answer.decode())
        stage.bind_claims(self._side, self.case)
        metadata = self.case.pod["metadata"] | {"namespace": name}
        claims = stage.ephemeral_claims(self.case)  # they need its UID before the node sees it
        spec = self.case.pod["spec"] | {"nodeName": "" if claims else HOSTNAME}
        pod = self.case.pod | {"metadata": metadata, "spec": spec}
        self.uid = self.call("POST", self.path.rpartition("/")[0], pod)["metadata"]["uid"]
        owner = {
            "apiVersion": "v1",
            "kind": "Pod",
            "name": self.pod_name,
            "uid": self.uid,
            "controller": True,
        }
        for claim in claims:
            path = f"/api/v1/namespaces/{name}/persistentvolumeclaims/{claim}"
            self.cluster.patch(path, {"metadata": {"ownerReferences": [owner]}})
        if claims:
            binding = {"metadata": {"name": self.pod_name}, "target": {"name": HOSTNAME}}
            self.call("POST", f"{self.path}/binding", binding)

    def _is_behind(self):
        """The watch has yet to bring our own last change."""
        if not self.versions:
            return True
        return self.pod is not None and int(self.pod["metadata"]["resourceVersion"]) < self._written

    def _look(self):
        """Moves on to the latest version. Returns marks of all that has come since the last look."""
        versions, events = self.versions[self._looked[0] :], self.events[self._looked[1] :]
        self._looked = self._looked[0] + len(versions), self._looked[1] + len(events)
        marks = {(event["reason"], event["involvedObject"].get("fieldPath")) for event in events}
        for self.pod in versions:
            marks.add(self.pod and self._mark(self.pod))
        return marks

    def _mark(self, pod):
        states = []
        for name, container in pod_view.containers(pod).items():
            restarts = container.status.get("restartCount", 0)
            if restarts >= self._restarts_before.get(name, 0) + 2:
                self.crashing.add(name)
            if name not in self.crashing:
                states.append((container.state, container.details.get("reason"), restarts))
        conditions = [(kind, said["status"]) for kind, said in pod_view.conditions(pod).items()]
        return pod["status"].get("phase"), *states, *conditions

    def _begin(self, kind):
        self._kind, self._began, self._written = kind, time.time(), 0
        self._quiet, self._quiet_when_stuck = _QUIET, _QUIET_WHEN_STUCK
        self._looked = len(self.versions), len(self.events)
        self.pod = self.versions[self._looked[0] - 1] if self._looked[0] else None
        known = pod_view.containers(self.pod) if self.pod else {}
        self._restarts_before = {name: one.status.get("restartCount", 0) for name, one in known.items()}
        if self.steps:  # what came late belongs to the step before
            self.steps[-1] |= {"pods": self._looked[0], "events": self._looked[1]}

    def _end(self, **outcome):
        ends = {"pods": len(self.versions), "events": len(self.events)}
        seconds = round(time.time() - self._began, 1)
        self.steps.append(
            {"kind": self._kind, "seconds": seconds, "crashing": sorted(self.crashing), **ends, **outcome}
        )


def _collection(thing, namespace):
    version, kind = thing.get("apiVersion", "v1"), thing["kind"]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    return f"{root}/{plural}" if kind in _CLUSTER_WIDE else f"{root}/namespaces/{namespace}/{plural}"
