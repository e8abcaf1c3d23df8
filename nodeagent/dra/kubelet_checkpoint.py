"""Reads which claims a kubelet has prepared, and for which pods."""

import zlib

import msgspec
from msgspec import Struct, field

from nodeagent.dra.claims import HeldClaim, PreparedDevice
from nodeagent.dra.cluster import DraFault
from nodeagent.host.seam import Host


class _KubeletDraDevice(Struct, rename="pascal"):
    pool_name: str
    device_name: str
    request_names: tuple[str, ...] | None = None
    cdi_ids: tuple[str, ...] | None = field(default=None, name="CDIDeviceIDs")


class _KubeletDraDriver(Struct, rename="pascal"):
    devices: list[_KubeletDraDevice] | None = None


class _KubeletDraEntry(Struct, rename="pascal"):
    namespace: str
    claim_name: str
    claim_uid: str = field(name="ClaimUID")
    pod_uids: dict[str, object] | None = field(default=None, name="PodUIDs")
    driver_state: dict[str, _KubeletDraDriver] | None = None


class _KubeletDraData(Struct, rename="pascal"):
    claim_info_state_list: list[_KubeletDraEntry] | None = None


class _KubeletDraCheckpoint(Struct, rename="pascal"):
    data: str  # JSON again
    checksum: int


async def kubelets_claims(host: Host, path: str) -> list[HeldClaim]:
    """It does not say which containers use them. Raises DraFault."""
    try:
        file = msgspec.json.decode(
            await host.offload_at(path, host.files.read, path), type=_KubeletDraCheckpoint
        )
        if zlib.crc32(file.data.encode()) != file.checksum:
            raise ValueError("its checksum is wrong")
        entries = msgspec.json.decode(file.data, type=_KubeletDraData).claim_info_state_list
    except FileNotFoundError:
        return []
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise DraFault(f"Cannot use {path} ({error}), so the cluster is asked instead") from None
    return [_claim(entry) for entry in entries or ()]


def _claim(entry: _KubeletDraEntry) -> HeldClaim:
    drivers = {
        name: tuple(map(_device, driver.devices)) if driver.devices else None
        for name, driver in (entry.driver_state or {}).items()
    }
    pods = dict.fromkeys(entry.pod_uids or (), ())
    return HeldClaim(entry.namespace, entry.claim_name, entry.claim_uid, drivers, dict(pods))


def _device(theirs: _KubeletDraDevice) -> PreparedDevice:
    return PreparedDevice(
        theirs.pool_name, theirs.device_name, theirs.request_names or (), theirs.cdi_ids or ()
    )
