"""The simulated API server. Its own methods are an administrator's: at once, and whatever the faults.

    api = SimApiServer(clock)
    seam = api.connect("node-1")                    for one agent, and one life of it
    api.create("/api/v1/namespaces/default/pods", {...}); api.get(path); api.patch(path, {...})
    api.faults.fail("patch", "pods/status")         see `ApiFaults`

Every namespace and service account exists, everyone may do anything, a list is one page, and of an object
only its name and a pod's status are validated. tests/support/api_contract.py holds the rest to the real one.
"""

import re
from collections.abc import Callable

from msgspec import Struct

from nodeagent.cluster.api.errors import Conflict, Invalid, NotFound
from nodeagent.cluster.api.seam import ApiRequest, Json
from nodeagent.host.clock import Clock
from nodeagent.model.times import rfc3339
from nodeagent.sim.api import pods
from nodeagent.sim.api.connection import ApiFaults, SimApiConnection, TracedCall, WatchCache, copied
from nodeagent.sim.api.patches import patched
from nodeagent.sim.api.storage import ApiStorage, EtcdSnapshot, FieldSelector, ResourcePath, Write, parse_path

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LONGEST_NAME = 253
# Theirs is written through /status alone.
_WITH_STATUS = ("pods", "nodes", "certificatesigningrequests", "persistentvolumeclaims", "resourceclaims")
_SERVERS_OWN = ("uid", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds")
_TOKEN_SECONDS = 3600


class BadStatus(Struct, frozen=True):
    pod: str  # its UID
    faults: list[str]
    old: Json
    new: Json


class SimApiServer:
    def __init__(self, clock: Clock) -> None:
        self._clock, self._storage, self._serial = clock, ApiStorage(), 0
        self._watches = WatchCache(self._storage)
        self.faults = ApiFaults(self._watches)
        self.trace: list[TracedCall] = []  # of calls through a connection, as they reach the server
        self.refused_statuses: list[BadStatus] = []
        self.untrue_statuses: list[BadStatus] = []  # taken, though no kubelet would send them
        # Webhooks: each sees an object before and after a write, and may raise ApiError.
        self.admission: list[Callable[[ResourcePath, Json | None, Json], None]] = []
        self.users: dict[str, Json] = {}  # by token, for a TokenReview
        self.allows: Callable[[Json], bool] = lambda _: False  # given the spec of a SubjectAccessReview
        self.create(
            "/api/v1/namespaces/default/services",
            {
                "metadata": {"name": "kubernetes"},
                "spec": {"clusterIP": "10.96.0.1", "ports": [{"name": "https", "port": 443}]},
            },
        )

    def connect(self, client: str = "") -> SimApiConnection:
        """`client` names it in the trace, and for faults."""
        return SimApiConnection(client, self._serve, self._watches, self.faults, self.trace)

    def subscribe(self, listener: Callable[[Write], None]) -> None:
        """Called within each write. It must change nothing, neither what it is given nor the server."""
        self._storage.listeners.append(listener)

    def get(self, path: str) -> Json | None:
        item = self._storage.get(parse_path(path))
        return item and copied(item)

    def items(self, path: str, field_selector: str = "") -> list[Json]:
        listed = self._administer(ApiRequest("list", path, query={"fieldSelector": field_selector}))
        return list(listed["items"])

    def create(self, path: str, body: Json) -> Json:
        return self._administer(ApiRequest("create", path, body))

    def replace(self, path: str, body: Json) -> Json:
        return self._administer(ApiRequest("update", path, body))

    def patch(self, path: str, body: Json) -> Json:
        return self._administer(ApiRequest("patch", path, body))

    def delete(self, path: str, **options: object) -> None:
        self._administer(ApiRequest("delete", path, options))

    def watched(self) -> list[str]:
        """The paths of the watches that are open."""
        return [watch.path for watch in self._watches.all()]

    def compact(self) -> None:
        """From now on, a watch from before this moment gets 410."""
        self._storage.compact()

    def snapshot(self) -> EtcdSnapshot:
        return self._storage.snapshot()

    def restore(self, snapshot: EtcdSnapshot, bump: int = 0) -> None:
        """Revisions go back too, unless `bump` adds enough. Watches break, but for those that are silent."""
        self.faults.break_watches()
        self._storage.restore(snapshot, bump)

    def _administer(self, request: ApiRequest) -> Json:
        return copied(self._serve(request, copied(request.body or {})))

    def _serve(self, request: ApiRequest, body: Json) -> Json:
        at = parse_path(request.path)
        if request.verb == "create":
            return self._create(at, body)
        if request.verb == "list" or (request.verb == "delete" and not at.name):
            selector = FieldSelector(request.query.get("fieldSelector", ""), at.namespace)
            items = self._storage.select(at.resource, selector)
            for item in items if request.verb == "delete" else ():
                names = item["metadata"]
                self._delete(at._replace(namespace=names.get("namespace", ""), name=names["name"]), item, {})
            return {"metadata": {"resourceVersion": str(self._storage.revision)}, "items": items}
        if request.verb == "update":
            return self._replace(at, body)
        old = self._existing(at)
        if request.verb == "patch":
            return self._update(at, old, patched(old, body))
        return self._delete(at, old, body) if request.verb == "delete" else old

    def _existing(self, at: ResourcePath) -> Json:
        if not (item := self._storage.get(at)):
            raise NotFound(f'{at.resource} "{at.name}" not found', 404)
        return item

    def _create(self, at: ResourcePath, body: Json) -> Json:
        if at.subresource == "token":
            return self._issue_token(at, body)
        if at.resource == "tokenreviews":
            user = self.users.get(body["spec"]["token"])
            return body | {"status": {"authenticated": True, "user": user} if user else {"user": {}}}
        if at.resource == "subjectaccessreviews":
            return body | {"status": {"allowed": self.allows(body["spec"])}}
        self._serial += 1  # not part of a snapshot, so that no UID comes twice
        given = body.get("metadata", {})
        name = given.get("name") or f"{given.get('generateName', '.')}{self._serial:05x}"
        if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
            raise Invalid(f'{at.resource} "{name}" is invalid: metadata.name: Invalid value', 422)
        if self._storage.get(at := at._replace(name=name)):
            raise Conflict(f'{at.resource} "{name}" already exists', 409)
        metadata = {field: value for field, value in given.items() if value and field not in _SERVERS_OWN}
        metadata |= {"namespace": at.namespace} if at.namespace else {}
        metadata["name"], metadata["creationTimestamp"] = name, rfc3339(self._clock.wall())
        metadata["uid"] = f"{self._serial:08x}-0000-4000-8000-00000000a910"
        item = body | {"metadata": metadata}
        return self._store(at, None, pods.as_created(item) if at.resource == "pods" else item)

    def _replace(self, at: ResourcePath, body: Json) -> Json:
        uid, old = body["metadata"].get("uid"), self._storage.get(at)
        if at.resource == "leases" and not (old or uid):
            return self._create(at, body)
        if uid and uid != (old["metadata"]["uid"] if old else "") and (old or at.resource == "leases"):
            raise _precondition_failed(at, uid)
        if at.resource == "leases" and not body["metadata"].get("resourceVersion"):
            raise Invalid(f'leases "{at.name}" is invalid: metadata.resourceVersion: must be specified', 422)
        return self._update(at, self._existing(at), body)

    def _update(self, at: ResourcePath, old: Json, new: Json) -> Json:
        was, given = old["metadata"], new["metadata"]
        if given.get("resourceVersion", was["resourceVersion"]) != was["resourceVersion"]:
            raise Conflict(f'{at.resource} "{at.name}": the object has been modified', 409)
        if given.get("uid", was["uid"]) != was["uid"]:
            raise Invalid(f'{at.resource} "{at.name}" is invalid: metadata.uid: field is immutable', 422)
        if at.subresource == "status":
            return self._store(
                at, old, old | {"status": self._checked_status(at, old, new.get("status", {}))}
            )
        kept = (*_SERVERS_OWN, "name", "namespace", "resourceVersion")
        metadata = {field: value for field, value in given.items() if value and field not in kept}
        metadata |= {field: was[field] for field in kept if field in was}
        if "generation" in was and new["spec"] != old["spec"]:
            metadata["generation"] += 1
        new = new | {"metadata": metadata}
        if at.resource in _WITH_STATUS:
            new["status"] = old.get("status", {})
        if metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers"):
            self._storage.remove(at)
            return new
        return self._store(at, old, new)

    def _checked_status(self, at: ResourcePath, old: Json, status: Json) -> Json:
        if at.resource != "pods":
            return {field: value for field, value in status.items() if value != []}
        uid, before = old["metadata"]["uid"], old["status"]
        status = pods.stored_status(before, status)
        if faults := pods.refusals(old["spec"], before, status):
            self.refused_statuses.append(BadStatus(uid, faults, before, status))
            raise Invalid(f'Pod "{at.name}" is invalid: {", ".join(faults)}', 422)
        if faults := pods.untruths(before, status):
            self.untrue_statuses.append(BadStatus(uid, faults, before, status))
        return status

    def _store(self, at: ResourcePath, old: Json | None, new: Json) -> Json:
        for webhook in self.admission:
            webhook(at, old, new)
        return self._storage.put(at, new)

    def _delete(self, at: ResourcePath, old: Json, options: Json) -> Json:
        metadata, asked = old["metadata"], options.get("gracePeriodSeconds")
        if (uid := options.get("preconditions", {}).get("uid")) and uid != metadata["uid"]:
            raise _precondition_failed(at, uid)
        earlier = metadata.get("deletionGracePeriodSeconds")
        if earlier is not None and (asked is None or asked >= earlier):
            return old
        grace = (asked or 0) if earlier else pods.grace_period(old, asked) if at.resource == "pods" else 0
        if at.resource == "pods" or metadata.get("finalizers"):
            metadata = metadata | {
                "deletionTimestamp": rfc3339(self._clock.wall() + grace),
                "deletionGracePeriodSeconds": grace,
            }
            if earlier is None and "generation" in metadata:
                metadata["generation"] += 1
            old = self._storage.put(at, old | {"metadata": metadata})
        if not grace and not metadata.get("finalizers"):
            self._storage.remove(at)
        return old

    def _issue_token(self, at: ResourcePath, request: Json) -> Json:
        spec = {"expirationSeconds": _TOKEN_SECONDS} | request["spec"]
        if bound := spec.get("boundObjectRef"):
            pod = ResourcePath(at.namespace, "pods", bound["name"], "")
            if bound["uid"] != self._existing(pod)["metadata"]["uid"]:
                raise _precondition_failed(pod, bound["uid"])
        token = f"token-{len(self.users) + 1}"
        self.users[token] = {"username": f"system:serviceaccount:{at.namespace}:{at.name}"}
        ends = rfc3339(self._clock.wall() + spec["expirationSeconds"])
        return request | {"spec": spec, "status": {"token": token, "expirationTimestamp": ends}}


def _precondition_failed(at: ResourcePath, uid: str) -> Conflict:
    return Conflict(f'{at.resource} "{at.name}": Precondition failed: UID in precondition: {uid}', 409)
