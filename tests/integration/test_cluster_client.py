"""The API client against the real API server, beyond the contract of the seam."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from random import Random

import pytest
from msgspec.structs import replace

from nodeagent.cluster.api import errors
from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.reflector import PAGE_SIZE, Listed
from nodeagent.cluster.api.seam import Changed
from nodeagent.cluster.auth.kubeconfig import KubeconfigField, Material
from nodeagent.testing.kube import DEFAULT
from tests.support.cluster import connected

MAPS = f"{DEFAULT}/configmaps"


@asynccontextmanager
async def client(cluster, token_file=None):
    config = cluster.kubeconfig()
    if token_file:
        config = replace(
            config, certificate=None, key=None, token=Material(KubeconfigField(), file=str(token_file))
        )
    async with asyncio.timeout(120), connected(config) as server:
        yield ApiClient(server, 0, 0, Random(0))


def config_map(name, **data):
    return {"metadata": {"name": name}, "data": data}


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
