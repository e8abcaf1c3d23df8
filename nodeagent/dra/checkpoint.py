"""Which claims may be prepared, and for which pods. It outlasts the agent, the drivers and a reboot."""

from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct, json, structs

from nodeagent.dra.claims import ClaimUse, HeldClaim, PreparedDevice
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.state import CheckpointFile

FORMAT = 1
# On each container, its pod's claims, in JSON: a lost file must not make them look unused.
CLAIMS_ANNOTATION = "nodeagent.claims"


class _StoredClaims(Struct, frozen=True):
    claims: tuple[HeldClaim, ...] = ()


class DeviceHolder(Struct, frozen=True):
    pod_uid: str
    container: str  # empty: the pod has the claim, and no container names this device
    claim: str  # in the pod's namespace
    driver: str
    pool: str
    device: str


class ClaimCheckpoint:
    def __init__(self, host: Host, journal: Journal, path: str) -> None:
        self.path = path
        self._file = CheckpointFile(host, journal, path, _StoredClaims(), FORMAT)
        self._claims: dict[str, HeldClaim] = {}
        self.claims: Mapping[str, HeldClaim] = self._claims  # by UID

    async def load(self) -> None:
        self._claims.update((claim.uid, claim) for claim in (await self._file.load()).claims)

    async def save(self) -> bool:
        """False if the disk refuses."""
        return await self._file.update(lambda: _StoredClaims(tuple(self._claims.values())))

    @property
    def pod_uids(self) -> Collection[str]:
        return dict.fromkeys(uid for claim in self._claims.values() for uid in claim.pods)

    def claims_of(self, pod_uid: str) -> list[HeldClaim]:
        return [claim for claim in self._claims.values() if pod_uid in claim.pods]

    def uses(self, pod_uid: str, container: str) -> Iterator[tuple[ClaimUse, HeldClaim]]:
        for claim in self.claims_of(pod_uid):
            yield from ((use, claim) for use in claim.pods[pod_uid] if use.container == container)

    def holders(self) -> list[DeviceHolder]:
        return [
            DeviceHolder(uid, container, claim.name, driver, device.pool, device.name)
            for claim in self._claims.values()
            for driver, device in claim.devices()
            for uid, uses in claim.pods.items()
            for container in sorted({use.container for use in uses if device.serves(use.request)}) or [""]
        ]

    def add(self, new: HeldClaim) -> None:
        """What is known of it already stays, where `new` says nothing."""
        old = self._claims.get(new.uid, new)
        told = {d: devices for d, devices in new.drivers.items() if devices is not None}
        self._claims[new.uid] = structs.replace(
            new,
            drivers=new.drivers | old.drivers | told,
            pods=old.pods | new.pods,
            allocated=new.allocated or old.allocated,
        )

    def set_devices(self, uid: str, driver: str, devices: tuple[PreparedDevice, ...] | None) -> None:
        claim = self._claims[uid]
        self._claims[uid] = structs.replace(claim, drivers=claim.drivers | {driver: devices})

    def drop(self, uid: str, pod_uid: str) -> None:
        """With its last pod, the claim is forgotten."""
        claim = self._claims[uid]
        if others := {each: uses for each, uses in claim.pods.items() if each != pod_uid}:
            self._claims[uid] = structs.replace(claim, pods=others)
        else:
            del self._claims[uid]

    def annotation(self, pod_uid: str) -> str:
        own = [structs.replace(c, pods={pod_uid: c.pods[pod_uid]}) for c in self.claims_of(pod_uid)]
        return json.encode(own).decode()
