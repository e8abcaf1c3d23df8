"""Everything that one side's API server has seen of pods and events, kept by watches."""

import threading
from collections import defaultdict

NODE = "node"  # stands for a case's name, where the Node is meant


class History:
    """The lists only grow, so a reader needs no lock."""

    def __init__(self, cluster):
        self.pods = defaultdict(list)  # namespace -> each version of its pod; None once it is gone
        self.events = defaultdict(list)  # namespace or NODE -> each version of each event
        self._followers = [
            threading.Thread(target=follow, args=(cluster.watch(path),), daemon=True)
            for follow, path in ((self._follow_pods, "/api/v1/pods"), (self._follow_events, "/api/v1/events"))
        ]
        for follower in self._followers:
            follower.start()

    def require_complete(self):
        assert all(follower.is_alive() for follower in self._followers), "a watch broke off"

    def _follow_pods(self, changes):
        for kind, pod in changes:
            pod["metadata"].pop("managedFields", None)
            self.pods[pod["metadata"]["namespace"]] += [pod, None] if kind == "DELETED" else [pod]

    def _follow_events(self, changes):
        for _, event in changes:
            event["metadata"].pop("managedFields", None)
            self.events[event["involvedObject"].get("namespace") or NODE].append(event)
