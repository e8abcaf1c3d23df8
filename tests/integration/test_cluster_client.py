"""The API client against the real API server. Without its watch cache, it answers from etcd's own history."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager

import pytest
from msgspec import Struct
from msgspec.structs import replace

from nodeagent.cluster import errors
from nodeagent.cluster.api import ApiClient, Changed, Listed
from nodeagent.cluster.credentials import Credentials
from nodeagent.cluster.kubeconfig import KubeconfigField, Material, load_kubeconfig
from nodeagent.cluster.watching import PAGE_SIZE
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from tests.support.cluster import DEFAULT

API_SERVER_FLAGS = ("--watch-cache-sizes=configmaps#0",)
MAPS = f"{DEFAULT}/configmaps"


@asynccontextmanager
async def client(cluster, token_file=None):
    host = LinuxHost()
    config = load_kubeconfig(host.files, cluster.publish())
    if token_file:
        config = replace(
            config, certificate=None, key=None, token=Material(KubeconfigField(), file=str(token_file))
        )
    credentials = Credentials(host, SystemClock())
    await credentials.use(config)
    async with asyncio.timeout(120), ApiClient(credentials, 0, 0) as api:
        yield api


def config_map(name, **data):
    return {"metadata": {"name": name}, "data": data}


async def test_each_verb_works_and_each_refusal_has_its_kind(cluster):
    class Data(Struct):
        data: dict[str, str]

    path = f"{MAPS}/verbs"
    async with client(cluster) as api:
        first = await api.create(MAPS, config_map("verbs", a="1"))
        assert "managedFields" not in first["metadata"]
        await api.replace(path, first | {"data": {"a": "2"}})
        await api.patch(path, {"data": {"b": "3"}})
        assert await api.get(path, Data) == Data({"a": "2", "b": "3"})
        with pytest.raises(errors.Conflict):
            await api.replace(path, first)
        with pytest.raises(errors.Conflict):
            await api.delete(path, {"preconditions": {"uid": "another"}})
        with pytest.raises(errors.Invalid, match=r"metadata\.name"):
            await api.create(MAPS, config_map("Not A Name"))
        await api.delete(path)
        with pytest.raises(errors.NotFound):
            await api.get(path)


async def test_a_list_of_several_pages_arrives_whole(cluster):
    cluster.create("/api/v1/namespaces", {"metadata": {"name": "many"}})
    path, names = "/api/v1/namespaces/many/configmaps", {f"map-{n}" for n in range(PAGE_SIZE + 3)}
    async with client(cluster) as api:
        for name in names:
            await api.create(path, config_map(name))
        async with aclosing(api.watch(path)) as updates:
            listed = await anext(updates)
    assert sorted(item["metadata"]["name"] for item in listed.items) == sorted(names)
    assert not any("managedFields" in item["metadata"] for item in listed.items)


async def test_a_watch_tells_of_its_own_object_however_large(cluster):
    async with client(cluster) as api, aclosing(api.watch(MAPS, "metadata.name=large")) as updates:
        assert await anext(updates) == Listed([])
        await api.create(MAPS, config_map("other"))
        await api.create(MAPS, config_map("large", text="\n" * 1_000_000))
        await api.patch(f"{MAPS}/large", {"data": {"text": "short"}})
        await api.delete(f"{MAPS}/large")
        seen = [await anext(updates) for _ in range(3)]
    sizes = [(change.kind, len(change.item["data"]["text"])) for change in seen]
    assert sizes == [("ADDED", 1_000_000), ("MODIFIED", 5), ("DELETED", 5)]


async def test_a_watch_lists_again_when_its_history_was_compacted(cluster):
    failures = []
    async with (
        client(cluster) as api,
        aclosing(api.watch(MAPS, "metadata.name=old", failures.append)) as updates,
    ):
        assert await anext(updates) == Listed([])
        await api.create(MAPS, config_map("old"))
        for value in "123":
            latest = await api.patch(f"{MAPS}/old", {"data": {"a": value}})
        compaction = json.dumps({"revision": latest["metadata"]["resourceVersion"], "physical": True})
        cluster.lab.get(2379, "/v3/kv/compaction", method="POST", body=compaction).json()
        again = await anext(updates)
    assert [item["data"] for item in again.items] == [{"a": "3"}]
    assert failures == []


async def test_a_token_that_is_refused_is_read_again(cluster, tmp_path):
    token = tmp_path / "token"
    token.write_text("no-longer-valid\n")
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    valid = cluster.token("reader", rules)
    async with client(cluster, token) as api:
        token.write_text(f"{valid}\n")
        assert "ca.crt" in (await api.get(f"{MAPS}/kube-root-ca.crt"))["data"]
        with pytest.raises(errors.Forbidden):
            await api.get(f"{DEFAULT}/secrets")


async def test_a_watch_goes_on_after_the_api_server_has_restarted(cluster):
    failures, failed = [], asyncio.Event()

    def note(error):
        failures.append(error)
        failed.set()

    async with client(cluster) as api, aclosing(api.watch(MAPS, "metadata.name=later", note)) as updates:
        assert await anext(updates) == Listed([])
        update = asyncio.ensure_future(anext(updates))
        await api.get(f"{MAPS}/kube-root-ca.crt")
        await asyncio.to_thread(cluster.stop_api_server)
        await failed.wait()
        with pytest.raises(errors.Unreachable):
            await api.get(f"{MAPS}/later")
        await asyncio.to_thread(cluster.start_api_server)
        cluster.create(MAPS, config_map("later"))
        while (seen := await update) == Listed([]):
            update = anext(updates)
    assert (seen.item if isinstance(seen, Changed) else seen.items[0])["metadata"]["name"] == "later"
    assert isinstance(failures[0], errors.Unreachable)
