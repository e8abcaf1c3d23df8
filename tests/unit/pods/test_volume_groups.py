"""The gid annotation, where the real thing is slow to show it. See also test_node_beside_kubelet.py."""

import pytest

from tests.support.claims import VOLUMES, claim
from tests.support.sim import simulated, until
from tests.support.sim_csi import CsiNode


async def run(world, gid="42", **source):
    node = await CsiNode(world).start()
    node.add_claim("data", **source)
    node.api.patch(f"{VOLUMES}/pv-data", {"metadata": {"annotations": {"pv.beta.kubernetes.io/gid": gid}}})
    node.run("web", claim("data"), securityContext={"fsGroup": 5})
    await node.until("web")
    return node


def running(node):
    status = node.container("web")
    return status.state.running and node.runtime.container(status.container_id.rpartition("://")[2])


@simulated
async def test_a_csi_volume_gives_its_group_to_the_sandbox_and_the_container(world):
    container = running(await run(world))
    assert container.config.security.supplemental_groups == (5, 42)
    assert container.sandbox.config.security.supplemental_groups == (5, 42)


@simulated
async def test_a_container_that_restarts_while_the_claim_cannot_be_read_keeps_the_group(world):
    node = await run(world, hostPath={"path": "/data", "type": "DirectoryOrCreate"})
    node.api.faults.hang("get", "persistentvolumeclaims", times=None)
    await node.restart()
    await node.until("web")
    running(node).exit(1)
    container = await until(lambda: node.container("web").restart_count and running(node), 120)
    assert container.config.security.supplemental_groups == (5, 42)


@pytest.mark.parametrize(
    ("gid", "passed_on", "warning"),
    [
        ("2147483647", True, None),
        ("-5", True, "InvalidVolumeGroup"),
        ("2147483648", True, "InvalidVolumeGroup"),
        ("9223372036854775807", True, "InvalidVolumeGroup"),
        ("9223372036854775808", False, "FieldIgnored"),
    ],
)
@simulated
async def test_what_is_no_group_id_is_treated_as_by_the_kubelet_and_is_named(world, gid, passed_on, warning):
    node = await run(world, gid)
    assert (int(gid) in running(node).config.security.supplemental_groups) == passed_on
    naming = [event.reason for event in node.core.journal.events() if repr(gid) in event.message]
    assert naming == ([warning] if warning else [])
