"""Applies the API server's rules, and the kubelet's, to every status of an agent in no cluster."""

import msgspec

from nodeagent.cluster.pods.status_patch import allowed_after
from nodeagent.sim.api.pods import FINAL, INITS, refusals, untruths


def as_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


class StatusAudit:
    def __init__(self):
        self.faults = []
        self._stored = {}  # by UID
        self._ended_earlier = set()  # an agent that could not record the end finds it out again

    def follow(self, manager):
        self._ended_earlier = {uid for uid, status in self._stored.items() if status["phase"] in FINAL}
        manager.subscribe(lambda uid: self._check(manager, uid))

    def _check(self, manager, uid):
        view = manager.view(uid)
        if view is None or view.terminating:
            self._stored.pop(uid, None)  # a static pod may come back, as a new pod
            self._ended_earlier.discard(uid)
        elif manager.state_of(uid) and (view.status.finished or uid not in self._ended_earlier):
            self._ended_earlier.discard(uid)
            old, spec = self._stored.get(uid, {}), as_json(view.pod.spec_json)
            # Only an init container that starts over in a new sandbox may need the reporter's help.
            allowed = allowed_after(view.status, old, view.pod.spec)
            new = self._stored[uid] = as_json(view.status) | {INITS: as_json(allowed.init_container_statuses)}
            if faults := refusals(spec, old, new) + untruths(old, new):
                self.faults.append((view.pod.metadata.name, faults, old, new))
