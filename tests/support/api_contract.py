"""What every implementation of the API server seam must do. It keeps the simulation true to kube-apiserver.

Each check takes an `ApiSubject`. tests/unit/cluster/test_contract.py runs them on the simulated server, and
tests/integration/test_api_contract.py on the real one.
"""

import asyncio
import itertools
from contextlib import aclosing
from random import Random

import pytest

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.errors import Conflict, Expired, Invalid, NotFound, Unreachable
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.api.seam import ApiRequest, Bookmark, Changed
from nodeagent.cluster.node.lease import LEASES
from nodeagent.cluster.reviews import ACCESS_REVIEWS, TOKEN_REVIEWS
from nodeagent.sim.api.pods import DEBUGGERS, INITS, MAINS, refusals

DEFAULT, NODES = "/api/v1/namespaces/default", "/api/v1/nodes"
PODS, MAPS, SECRETS = f"{DEFAULT}/pods", f"{DEFAULT}/configmaps", f"{DEFAULT}/secrets"
RUNNING = {"running": {}}
CHECKS = []


class ApiSubject:
    """A server on which we may do anything. `compact(version)` drops the history of Secrets before that."""

    def __init__(self, server, compact):
        self.server, self.compact = server, compact
        self.api = ApiClient(server, 0, 0, Random(0))

    async def list(self, path, selector):
        return await self.server.call(ApiRequest("list", path, query={"fieldSelector": selector}))

    async def names(self, path, selector):
        return [item["metadata"]["name"] for item in (await self.list(path, selector))["items"]]

    async def changes(self, path, selector, after, count):
        watch, seen = self.server.watch(path, selector), []
        async with watch.open(after, 60, False):
            while len(seen) < count:
                if isinstance(event := await watch.next(), Changed):
                    seen.append(event)
        return seen

    async def pod(self, name, metadata=None, **spec):
        spec = {"nodeName": "elsewhere", "containers": [{"name": "main", "image": "i"}]} | spec
        return await self.api.create(PODS, {"metadata": {"name": name, **(metadata or {})}, "spec": spec})

    async def status(self, name, **fields):
        return (await self.api.patch(f"{PODS}/{name}/status", {"status": fields}))["status"]


def check(function):
    CHECKS.append(function)
    return function


def named(name, **fields):
    return {"metadata": {"name": name}, **fields}


def version(item):
    return item["metadata"]["resourceVersion"]


def condition(kind, status="True", **more):
    return {"type": kind, "status": status, **more}


@check
async def each_verb_works_and_each_refusal_has_its_kind(subject):
    api, path = subject.api, f"{MAPS}/verbs"
    first = await api.create(MAPS, named("verbs", data={"a": "1", "b": "2"}))
    assert first["metadata"].keys() == {"name", "namespace", "uid", "resourceVersion", "creationTimestamp"}
    second = await api.replace(path, first | {"data": {"a": "2", "b": "2"}})
    assert int(version(second)) > int(version(first))
    await api.patch(path, {"data": {"b": None, "c": "3"}})
    assert (await api.get(path))["data"] == {"a": "2", "c": "3"}
    for refused in (
        api.create(MAPS, named("verbs")),
        api.replace(path, first),
        api.delete(path, {"preconditions": {"uid": "another"}}),
    ):
        with pytest.raises(Conflict):
            await refused
    for name in ("Not A Name", "a" * 254, "a..b"):
        with pytest.raises(Invalid, match=r"metadata\.name"):
            await api.create(MAPS, named(name))
    await api.delete(path)
    for refused in (api.get(path), api.patch(path, {}), api.replace(path, named("verbs")), api.delete(path)):
        with pytest.raises(NotFound):
            await refused
    assert (await api.create(MAPS, named("verbs")))["metadata"]["uid"] != first["metadata"]["uid"]
    generated = await api.create(MAPS, {"metadata": {"generateName": "made-"}})
    assert await api.get(f"{MAPS}/{generated['metadata']['name']}") == generated


@check
async def a_write_that_changes_nothing_keeps_the_version(subject):
    await subject.pod("same")
    path, patch = f"{PODS}/same/status", {"status": {"phase": "Running", "conditions": [condition("Ready")]}}
    assert version(await subject.api.patch(path, patch)) == version(await subject.api.patch(path, patch))


@check
async def field_selectors_choose_what_is_listed(subject):
    for name, node in (("listed-b", "one"), ("listed-a", "one"), ("listed-c", "two")):
        await subject.pod(name, nodeName=node)
    assert await subject.names("/api/v1/pods", "spec.nodeName=one") == ["listed-a", "listed-b"]
    assert await subject.names(PODS, "spec.nodeName=one,metadata.name!=listed-a") == ["listed-b"]
    assert await subject.names(PODS, "metadata.name=listed-c") == ["listed-c"]
    assert await subject.names("/api/v1/namespaces/kube-system/pods", "metadata.name=listed-c") == []
    assert await subject.names(PODS, r"metadata.name=listed-c\,a\=b") == []
    await subject.api.create(f"{DEFAULT}/services", named("headless", spec={"clusterIP": "None"}))
    assert await subject.names("/api/v1/services", "spec.clusterIP!=None") == ["kubernetes"]


@check
async def a_watch_tells_of_what_matches_from_its_version_on(subject):
    api, selector = subject.api, "metadata.name=watched"
    since = version(await subject.list(MAPS, selector))
    await api.create(MAPS, named("unwatched"))
    made = await api.create(MAPS, named("watched"))
    watching = asyncio.create_task(subject.changes(MAPS, selector, since, 3))
    edited = await api.patch(f"{MAPS}/watched", {"data": {"a": "1"}})
    await api.delete(f"{MAPS}/watched")
    seen = await watching
    assert [change.kind for change in seen] == ["ADDED", "MODIFIED", "DELETED"]
    assert [version(change.item) for change in seen[:2]] == [version(made), version(edited)]
    assert seen[2].item["data"] == {"a": "1"} and int(version(seen[2].item)) > int(version(edited))
    assert (await subject.changes(MAPS, selector, version(made), 1))[0].kind == "MODIFIED"


@check
async def what_stops_matching_is_deleted_from_a_watch(subject):
    since = version(await subject.pod("moving"))
    for phase in ("Running", "Succeeded"):
        await subject.status("moving", phase=phase)
    seen = await subject.changes(PODS, "metadata.name=moving,status.phase=Running", since, 2)
    phases = [(change.kind, change.item["status"]["phase"]) for change in seen]
    assert phases == [("ADDED", "Running"), ("DELETED", "Running")]


@check
async def deleting_a_collection_takes_just_what_is_selected(subject):
    for name in ("doomed", "spared"):
        await subject.api.create(MAPS, named(name))
    await subject.api.delete_collection(MAPS, "metadata.name=doomed")
    assert {"doomed", "spared"} & set(await subject.names(MAPS, "")) == {"spared"}


@check
async def a_quiet_watch_gets_a_bookmark_and_ends_in_order(subject):
    watch, events = subject.server.watch(MAPS, "metadata.name=quiet"), []
    async with watch.open(version(await subject.list(MAPS, "")), 5, False):
        other = await subject.api.create(MAPS, named("loud"))
        while event := await watch.next():
            events.append(event)
    assert {type(event) for event in events} == {Bookmark}
    assert int(events[-1].version) >= int(version(other))


@check
async def a_watch_from_compacted_history_has_expired_and_a_client_lists_again(subject):
    api, selector = subject.api, "metadata.name=old"
    async with aclosing(api.watch(SECRETS, selector, pytest.fail)) as updates:
        assert await anext(updates) == Listed([])
        first = await api.create(SECRETS, named("old"))
        for value in ("MQ==", "Mg==", "Mw=="):
            latest = await api.patch(f"{SECRETS}/old", {"data": {"a": value}})
        subject.compact(version(latest))
        with pytest.raises(Expired):
            await subject.changes(SECRETS, selector, version(first), 1)
        assert [item["data"] for item in (await anext(updates)).items] == [{"a": "Mw=="}]


@check
async def a_new_pod_gets_defaults_and_a_class(subject):
    made = await subject.pod("defaults")
    assert (made["status"], made["metadata"]["generation"]) == (
        {"phase": "Pending", "qosClass": "BestEffort"},
        1,
    )
    defaults = {
        "restartPolicy": "Always",
        "terminationGracePeriodSeconds": 30,
        "serviceAccountName": "default",
    }
    assert (defaults | {"dnsPolicy": "ClusterFirst", "enableServiceLinks": True}).items() <= made[
        "spec"
    ].items()
    both = {"cpu": "1", "memory": "1Gi"}
    for qos, resources in (("Guaranteed", {"limits": both}), ("Burstable", {"requests": both})):
        made = await subject.pod(
            qos.lower(), containers=[{"name": "a", "image": "i", "resources": resources}]
        )
        assert (made["status"]["qosClass"], made["spec"]["containers"][0]["resources"]["requests"]) == (
            qos,
            both,
        )


@check
async def status_and_spec_are_written_apart_and_a_new_spec_is_a_new_generation(subject):
    await subject.pod("apart")
    both = {"spec": {"containers": [{"name": "main", "image": "new"}]}, "status": {"message": "new"}}
    for path, image, message, generation in (("apart/status", "i", "new", 1), ("apart", "new", None, 2)):
        found = await subject.api.patch(f"{PODS}/{path}", both)
        assert (found["spec"]["containers"][0]["image"], found["status"].get("message")) == (image, message)
        assert found["metadata"]["generation"] == generation
        await subject.status("apart", message=None)


@check
async def a_status_for_an_earlier_pod_of_the_name_is_invalid(subject):
    await subject.pod("reborn")
    with pytest.raises(Invalid, match=r"metadata\.uid"):
        await subject.api.patch(
            f"{PODS}/reborn/status", {"metadata": {"uid": "old"}, "status": {"reason": "a"}}
        )


@check
async def conditions_are_merged_by_type_ordered_and_deleted(subject):
    await subject.pod("merged")
    await subject.status("merged", conditions=[condition("A", reason="Old"), condition("B"), condition("C")])
    changes = [condition("A", "False", reason=None), {"type": "B", "$patch": "delete"}, condition("D")]
    order = {"$setElementOrder/conditions": [{"type": kind} for kind in "CDA"]}
    with pytest.raises(Unreachable, match="The order in patch list"):
        await subject.status("merged", conditions=changes, **order)
    status = await subject.status("merged", conditions=changes[::-1], **order)
    times = {"lastProbeTime": None, "lastTransitionTime": None}
    wanted = [condition("C", **times), condition("D", **times), condition("A", "False", **times)]
    assert status["conditions"] == wanted


@check
async def addresses_are_merged_unless_replaced_and_container_statuses_never(subject):
    await subject.pod("addressed")
    status = await subject.status("addressed", podIP="10.0.0.1", **{MAINS: [entry("main", RUNNING)]})
    assert status["podIPs"] == [{"ip": "10.0.0.1"}]
    await subject.status("addressed", hostIP="10.0.1.1", hostIPs=[{"ip": "10.0.1.1"}])
    with pytest.raises(Invalid):
        await subject.status("addressed", hostIP="10.0.1.2", hostIPs=[{"ip": "10.0.1.2"}])
    new = [{"ip": "10.0.0.2"}, {"ip": "fd00::2"}]
    status = await subject.status("addressed", podIP="10.0.0.2", podIPs=[*new, {"$patch": "replace"}])
    assert status["podIPs"] == new
    status = await subject.status("addressed", podIP=None, podIPs=None, qosClass=None, **{MAINS: []})
    assert status.keys() == {"phase", "qosClass", "hostIP", "hostIPs"}


def ended(code):
    return {"terminated": {"exitCode": code}}


def entry(name, state, **more):
    return {
        "name": name,
        "state": state,
        "image": "i",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
    } | more


def transitions():
    kinds = ((INITS, "init"), (INITS, "sidecar"), (MAINS, "main"), (DEBUGGERS, "debug"))
    for (field, name), old in itertools.product(kinds, (RUNNING, ended(0), ended(1))):
        for new in (RUNNING, {"waiting": {"reason": "CrashLoopBackOff"}}, ended(2), None):
            yield {field: [entry(name, old)]}, {field: [entry(name, new)] if new else None}
    for user in ({"uid": 2**31 - 1}, {"uid": 2**31}, {"gid": 2**31}, {"supplementalGroups": [2**31]}):
        yield {}, {MAINS: [entry("main", RUNNING, user={"linux": {"uid": 0, "gid": 0} | user})]}
    for kind, second in itertools.product(("pod", "host"), ("10.0.0.2", "fd00::2")):
        yield {}, {f"{kind}IP": "10.0.0.1", f"{kind}IPs": [{"ip": "10.0.0.1"}, {"ip": second}]}
    yield {}, {"hostIP": "10.0.0.9", "hostIPs": [{"ip": "10.0.0.1"}]}
    yield {"podIP": "10.0.0.1"}, {"podIP": "10.0.0.2"}
    yield {"qosClass": "BestEffort"}, {"qosClass": "Burstable"}
    yield {}, {"observedGeneration": -1}
    yield {"phase": "Failed"}, {"phase": "Running"}


@check
async def a_status_is_refused_exactly_where_our_rules_say(subject):
    inits = [{"name": "init", "image": "i"}, {"name": "sidecar", "image": "i", "restartPolicy": "Always"}]
    debugger = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "i"}]}}
    blank = dict.fromkeys((INITS, MAINS, DEBUGGERS, "podIP", "podIPs", "hostIP", "hostIPs"))
    refused = 0
    for policy in ("Always", "OnFailure", "Never"):
        made = await subject.pod(name := policy.lower(), restartPolicy=policy, initContainers=inits)
        await subject.api.patch(f"{PODS}/{name}/ephemeralcontainers", debugger)
        for old, new in transitions():
            await subject.status(name, **blank)
            await subject.status(name, **old)
            if refusals(made["spec"], old, new):
                refused += 1
                with pytest.raises(Invalid):
                    await subject.status(name, **new)
            else:
                await subject.status(name, **new)
    assert refused == 48


@check
async def a_pod_on_a_node_is_deleted_gracefully_and_its_grace_only_shortens(subject):
    api, path = subject.api, f"{PODS}/graceful"
    made = await subject.pod("graceful", terminationGracePeriodSeconds=40)
    for asked, grace in ((None, 40), (50, 40), (None, 40), (20, 20)):
        await api.delete(path, {} if asked is None else {"gracePeriodSeconds": asked})
        metadata = (await api.get(path))["metadata"]
        assert (metadata["deletionGracePeriodSeconds"], metadata["generation"]) == (grace, 2)
        assert metadata["deletionTimestamp"] > metadata["creationTimestamp"]
    await api.delete(path, {"gracePeriodSeconds": 0, "preconditions": {"uid": made["metadata"]["uid"]}})
    seen = await subject.changes(PODS, "metadata.name=graceful", version(made), 4)
    graces = [(change.kind, change.item["metadata"]["deletionGracePeriodSeconds"]) for change in seen]
    assert graces == [("MODIFIED", 40), ("MODIFIED", 20), ("MODIFIED", 0), ("DELETED", 0)]


@check
async def a_finished_or_unbound_pod_goes_at_once_unless_a_finalizer_keeps_it(subject):
    await subject.pod("unbound", nodeName="")
    await subject.pod("finished")
    await subject.pod("kept", {"finalizers": ["example.com/keep"]})
    for name in ("finished", "kept"):
        await subject.status(name, phase="Succeeded")
    for name in ("unbound", "finished", "kept"):
        await subject.api.delete(f"{PODS}/{name}")
    assert (await subject.api.get(f"{PODS}/kept"))["metadata"]["deletionGracePeriodSeconds"] == 0
    assert (await subject.status("kept", message="still here"))["message"] == "still here"
    await subject.api.patch(f"{PODS}/kept", {"metadata": {"finalizers": None}})
    assert not {"unbound", "finished", "kept"} & set(await subject.names(PODS, ""))


@check
async def a_node_keeps_its_first_status_and_what_a_patch_does_not_name(subject):
    internal = [{"type": "InternalIP", "address": ip} for ip in ("10.0.0.1", "fd00::1")]
    room = {"cpu": "2", "example.com/gpu": "1"}
    status = {"capacity": room, "allocatable": room, "conditions": [condition("Theirs")]}
    await subject.api.create(NODES, named("patched", status=status))
    patch = {
        "allocatable": {"example.com/gpu": None},
        "conditions": [condition("Ready")],
        "addresses": [*internal, {"$patch": "replace"}],
        "images": [],
    }
    status = (await subject.api.patch(f"{NODES}/patched/status", {"status": patch}))["status"]
    assert (status["capacity"], status["allocatable"], status["addresses"]) == (room, {"cpu": "2"}, internal)
    assert {each["type"] for each in status["conditions"]} == {"Theirs", "Ready"} and "images" not in status


@check
async def a_lease_is_replaced_only_as_it_was_read(subject):
    api, path = subject.api, f"{LEASES}/held"
    first = await api.replace(path, named("held", spec={"holderIdentity": "a"}))
    second = await api.replace(path, first | {"spec": {"holderIdentity": "b"}})
    with pytest.raises(Conflict):
        await api.replace(path, first)
    with pytest.raises(Invalid):
        await api.replace(path, named("held", spec={}))
    await api.delete(path)
    with pytest.raises(Conflict):
        await api.replace(path, second)
    await api.create(LEASES, named("held"))
    with pytest.raises(Conflict):
        await api.replace(path, second)


@check
async def an_event_is_counted_up_by_a_patch(subject):
    about = {"kind": "Pod", "namespace": "default", "name": "web"}
    await subject.api.create(f"{DEFAULT}/events", named("web.1", involvedObject=about, reason="Why", count=1))
    await subject.api.patch(f"{DEFAULT}/events/web.1", {"count": 2})
    (event,) = (await subject.list("/api/v1/events", "involvedObject.name=web"))["items"]
    assert (event["reason"], event["count"]) == ("Why", 2)


@check
async def a_token_is_issued_for_the_very_pod_and_passes_a_review(subject):
    api, uid = subject.api, (await subject.pod("holder"))["metadata"]["uid"]

    def request(name, uid):
        bound = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}
        spec = {"expirationSeconds": 700, "boundObjectRef": bound}
        return api.create(f"{DEFAULT}/serviceaccounts/default/token", {"spec": spec})

    async def review(token):
        return (await api.create(TOKEN_REVIEWS, {"spec": {"token": token}}))["status"]

    with pytest.raises(NotFound):
        await request("nobody", uid)
    with pytest.raises(Conflict):
        await request("holder", "another")
    issued = await request("holder", uid)
    assert issued["spec"]["expirationSeconds"] == 700
    user = (await review(issued["status"]["token"]))["user"]["username"]
    assert user == "system:serviceaccount:default:default"
    assert not (await review("made-up")).get("authenticated")
    question = {"user": user, "resourceAttributes": {"resource": "nodes", "verb": "get"}}
    assert (await api.create(ACCESS_REVIEWS, {"spec": question}))["status"]["allowed"] is False
