"""A real API server that hangs, and an etcd that is put back to an older state."""

import asyncio
import signal
from contextlib import aclosing
from random import Random
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from nodeagent.cluster.api import streams
from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.node.lease import LEASES
from nodeagent.lab import cluster_files
from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support.balancer import Balancer
from tests.support.cluster import connected
from tests.support.sim import until

MAPS = f"{DEFAULT}/configmaps"


@pytest.fixture(scope="module")
def node(cluster):
    agent = cluster.agent().start()
    cluster.wait_for_node()
    return agent


async def test_the_api_server_answers_pings_and_a_silent_watch_is_replaced(cluster, monkeypatch):
    monkeypatch.setattr(streams, "PING_SECONDS", 0.1)
    config = cluster.kubeconfig()
    async with (
        asyncio.timeout(50),
        Balancer(urlsplit(config.server).port) as balancer,
        connected(replace(config, server=f"https://127.0.0.1:{balancer.port}")) as server,
    ):
        api = ApiClient(server, 0, 0, Random(0))
        async with aclosing(api.watch(MAPS, "metadata.name=m")) as updates:
            assert await anext(updates) == Listed([])
            update = asyncio.ensure_future(anext(updates))
            await until(lambda: server._link.pings_work)
            monkeypatch.setattr(streams, "PONG_SECONDS", 1)
            balancer.hang()
            await api.heartbeats.create(MAPS, {"metadata": {"name": "m"}})
            assert [item["metadata"]["name"] for item in (await update).items] == ["m"]


def test_status_names_what_a_frozen_api_server_has_not_answered(cluster, node):
    wait_until(lambda: "connected" in node.cli("status").stdout, "a connection")
    cluster.api_server.send_signal(signal.SIGSTOP)
    try:
        shown = wait_until(lambda: "No answer" in (said := node.cli("status")).stderr and said, "a late call")
    finally:
        cluster.api_server.send_signal(signal.SIGCONT)
    assert "connected" not in shown.stdout
    assert f"{LEASES}/lab" in shown.stderr or "the watch of" in shown.stderr
    wait_until(lambda: "connected" in node.cli("status").stdout, "the recovery")


def test_all_is_put_right_after_a_restore_whose_revisions_have_passed_the_old_ones(cluster, node):
    lab, etcd = cluster.lab, cluster._servers["etcd"]
    cluster.create(MAPS, {"metadata": {"name": "conf"}, "data": {"key": "old"}})
    mounts = {"volumeMounts": [{"name": "conf", "mountPath": "/conf"}]}
    volumes = [{"name": "conf", "configMap": {"name": "conf"}}]
    node.process.send_signal(signal.SIGSTOP)  # so that the snapshot has the pod as Pending
    kept = cluster.run_pod(pod("kept", container=mounts, volumes=volumes))["metadata"]["uid"]
    etcd.send_signal(signal.SIGSTOP)
    lab.run("cp", "-a", "/run/etcd", "/run/etcd-old")
    etcd.send_signal(signal.SIGCONT)
    node.process.send_signal(signal.SIGCONT)

    def mounted():
        return lab.path(f"/var/lib/kubelet/pods/{kept}/volumes/kubernetes.io~configmap/conf/key").read_text()

    cluster.patch(f"{MAPS}/conf", {"data": {"key": "lost"}})
    lab.add_manifest("static", pod("static"))
    lab.add_image("localhost/later:1")
    cluster.run_pod(pod("lost"))
    last, *_ = map(cluster.wait_for_pod, ("kept", "lost", "static-lab"))
    wait_until(lambda: mounted() == "lost", "the edit")
    revision = int(cluster.get(MAPS)["metadata"]["resourceVersion"])

    node.process.send_signal(signal.SIGSTOP)
    cluster.stop_api_server()
    etcd.kill()
    lab.run("sh", "-c", "rm -r /run/etcd && mv /run/etcd-old /run/etcd")
    cluster._spawn(*cluster_files.ETCD)
    cluster.start_api_server()
    cluster.run_pod(pod("new"))
    renewed = cluster.get(f"{LEASES}/lab")["spec"]["renewTime"]
    while (
        int(cluster.create(MAPS, {"metadata": {"generateName": "x"}})["metadata"]["resourceVersion"])
        < revision
    ):
        pass
    node.process.send_signal(signal.SIGCONT)

    again, *_ = map(cluster.wait_for_pod, ("kept", "new", "static-lab"))
    assert again["status"]["containerStatuses"] == last["status"]["containerStatuses"]
    node.wait_for_no_pod("lost")
    wait_until(lambda: mounted() == "old", "the restored ConfigMap")
    cluster.wait_for(f"{LEASES}/lab", lambda lease: lease["spec"]["renewTime"] > renewed)
    cluster.wait_for(f"{NODES}/lab", lambda found: "localhost/later:1" in str(found["status"]["images"]))
