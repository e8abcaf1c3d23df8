"""Reads which claims a kubelet has prepared, and for which pods."""

import zlib

import msgspec
from msgspec import Struct, field

from nodeagent.dra.claims import Claim, Device
from nodeagent.dra.cluster import ClaimFault
from nodeagent.host.seam import Host


class _Device(Struct, rename="pascal"):
    pool_name: str
    device_name: str
    request_names: tuple[str, ...] | None = None
    cdi_ids: tuple[str, ...] | None = field(default=None, name="CDIDeviceIDs")


class _Driver(Struct, rename="pascal"):
    devices: list[_Device] | None = None


class _Entry(Struct, rename="pascal"):
    namespace: str
    claim_name: str
    claim_uid: str = field(name="ClaimUID")
    pod_uids: dict[str, object] | None = field(default=None, name="PodUIDs")
    driver_state: dict[str, _Driver] | None = None


class _Data(Struct, rename="pascal"):
    claim_info_state_list: list[_Entry] | None = None


class _Checkpoint(Struct, rename="pascal"):
    data: str  # JSON again
    checksum: int


async def kubelets_claims(host: Host, path: str) -> list[Claim]:
    """It does not say which containers use them. Raises ClaimFault."""
    try:
        file = msgspec.json.decode(await host.offload_at(path, host.files.read, path), type=_Checkpoint)
        if zlib.crc32(file.data.encode()) != file.checksum:
            raise ValueError("its checksum is wrong")
        entries = msgspec.json.decode(file.data, type=_Data).claim_info_state_list
    except FileNotFoundError:
        return []
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise ClaimFault(f"Cannot use {path} ({error}), so the cluster is asked instead") from None
    return [_claim(entry) for entry in entries or ()]


def _claim(entry: _Entry) -> Claim:
    drivers = {
        name: tuple(map(_device, driver.devices)) if driver.devices else None
        for name, driver in (entry.driver_state or {}).items()
    }
    pods = dict.fromkeys(entry.pod_uids or (), ())
    return Claim(entry.namespace, entry.claim_name, entry.claim_uid, drivers, dict(pods))


def _device(theirs: _Device) -> Device:
    return Device(theirs.pool_name, theirs.device_name, theirs.request_names or (), theirs.cdi_ids or ())
