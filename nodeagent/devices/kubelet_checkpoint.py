"""Reads which devices a kubelet has given to which containers."""

from collections.abc import Collection

import msgspec
from msgspec import Struct, field

from nodeagent.devices.checkpoint import DeviceAllocation, DeviceCheckpoint
from nodeagent.host.seam import Host
from nodeagent.model.problem import Problem, Refusal


class _Entry(Struct, rename="pascal"):
    container_name: str
    resource_name: str
    pod_uid: str = field(name="PodUID")
    device_ids: dict[str, list[str]] = field(name="DeviceIDs")  # by NUMA node


class _Data(Struct, rename="pascal"):
    pod_device_entries: list[_Entry] | None = None
    registered_devices: dict[str, list[str] | None] | None = None


class _Checkpoint(Struct, rename="pascal"):
    data: _Data


async def import_allocations(
    ours: DeviceCheckpoint, host: Host, root_dir: str, uids: Collection[str]
) -> frozenset[str]:
    """Those of these pods. Returns the resources that had plugins. Raises Refusal."""
    path = f"{root_dir}/device-plugins/kubelet_internal_checkpoint"
    try:
        theirs = msgspec.json.decode(
            await host.offload_at(path, host.files.read, path), type=_Checkpoint
        ).data
    except FileNotFoundError:
        return frozenset()
    except (OSError, msgspec.DecodeError) as error:
        remedy = "Remove the file if no pod has a device; otherwise drain those pods first."
        raise Refusal(Problem(f"cannot tell which devices are in use: {error}", remedy, path)) from None
    for entry in theirs.pod_device_entries or ():
        if entry.pod_uid in uids:
            ids = tuple(sorted({name for names in entry.device_ids.values() for name in names}))
            ours.record(entry.pod_uid, entry.container_name, entry.resource_name, DeviceAllocation(ids))
    return frozenset(theirs.registered_devices or ())
