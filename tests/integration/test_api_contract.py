"""The API server seam's contract, on kube-apiserver. For Secrets it answers from etcd's own history."""

import asyncio
import json

import pytest

from tests.support.api_contract import CHECKS, ApiSubject
from tests.support.cluster import connected

API_SERVER_FLAGS = ("--watch-cache-sizes=secrets#0",)


@pytest.mark.parametrize("check", CHECKS)
async def test_the_real_api_server(cluster, check):
    def compact(version):
        compaction = json.dumps({"revision": version, "physical": True})
        cluster.lab.get(2379, "/v3/kv/compaction", method="POST", body=compaction).json()

    async with asyncio.timeout(120), connected(cluster.kubeconfig()) as server:
        await check(ApiSubject(server, compact))
