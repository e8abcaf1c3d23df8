"""Which claims a pod asks for, whether it may have them, and what each container gets. Pure."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from msgspec import Struct, json

from nodeagent.dra.cluster import DraFault
from nodeagent.model.pod import Pod


class _StoredPart(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class PreparedDevice(_StoredPart, frozen=True):
    """As its driver has prepared it."""

    pool: str
    name: str
    requests: tuple[str, ...] = ()  # none: it serves all
    cdi_ids: tuple[str, ...] = ()

    def serves(self, request: str) -> bool:
        """A driver may name the subrequest that was chosen, as in gpu/large. A container cannot."""
        return not (request and self.requests) or any(r.partition("/")[0] == request for r in self.requests)


class ClaimUse(_StoredPart, frozen=True):
    container: str
    alias: str  # the claim's name within the pod; empty where it stands for an extended resource
    request: str = ""


class HeldClaim(_StoredPart, frozen=True):
    """One that a driver may have prepared."""

    namespace: str
    name: str
    uid: str
    drivers: dict[str, tuple[PreparedDevice, ...] | None]  # None: it has yet to answer
    pods: dict[str, tuple[ClaimUse, ...]]  # by UID
    # By driver/pool/device: whether no other claim may have it too. Empty if that is not known.
    allocated: dict[str, bool] = {}

    @property
    def is_answered(self) -> bool:
        return None not in self.drivers.values()

    def devices(self, request: str = "") -> Iterator[tuple[str, PreparedDevice]]:
        """Each with its driver."""
        for driver, devices in self.drivers.items():
            yield from ((driver, device) for device in devices or () if device.serves(request))


class WantedClaim(Struct):
    is_generated: bool  # from a template, so the pod must own it
    uses: tuple[ClaimUse, ...] = ()


def wanted_claims(pod: Pod, status_json: bytes, with_extended_resources: bool) -> dict[str, WantedClaim]:
    """By name. The pod's status in the cluster names those that were made for it. Raises DraFault."""
    status, wanted = json.decode(status_json), dict[str, WantedClaim]()
    made = {each["name"]: each.get("resourceClaimName") for each in status.get("resourceClaimStatuses", ())}
    for entry in pod.spec.resource_claims:
        if not entry.resource_claim_name and entry.name not in made:
            raise DraFault(
                f'pod "{pod.metadata.namespace}/{pod.metadata.name}": ResourceClaim not created yet. The'
                f" controller manager makes it from the template {entry.resource_claim_template_name}"
            )
        if name := entry.resource_claim_name or made[entry.name]:
            wanted.setdefault(name, WantedClaim(not entry.resource_claim_name)).uses += tuple(
                ClaimUse(container.name, entry.name, asked.request)
                for container in pod.spec.all_containers()
                for asked in container.resources.claims
                if asked.name == entry.name
            )
    if with_extended_resources and (extended := status.get("extendedResourceClaimStatus")):
        uses = (ClaimUse(m["containerName"], "", m["requestName"]) for m in extended["requestMappings"])
        wanted[extended["resourceClaimName"]] = WantedClaim(False, tuple(uses))
    return wanted


def claim_for(pod: Pod, wanted: WantedClaim, item: Mapping[str, Any]) -> HeldClaim:
    """From the ResourceClaim as the API server has it. Raises DraFault if the pod may not use it."""
    metadata, status, own = item["metadata"], item.get("status") or {}, pod.metadata
    name, owners = metadata["name"], metadata.get("ownerReferences", ())
    if wanted.is_generated and not any(o["uid"] == pod.uid and o.get("controller") for o in owners):
        raise DraFault(
            f"ResourceClaim {own.namespace}/{name} was not created for pod {own.namespace}/{own.name}"
            " (pod is not owner). Make the pod anew"
        )
    if not any(consumer["uid"] == pod.uid for consumer in status.get("reservedFor", ())):
        raise DraFault(
            f"pod {own.name} ({pod.uid}) is not allowed to use ResourceClaim {name} ({metadata['uid']})."
            " It is not reserved for the pod. The scheduler does that, so leave nodeName unset"
        )
    if status.get("allocation") is None:
        raise DraFault(f"ResourceClaim {name}: not allocated. Look at the scheduler")
    results = status["allocation"].get("devices", {}).get("results", ())
    allocated: dict[str, bool] = {}
    for result in results:
        device = f"{result['driver']}/{result['pool']}/{result['device']}"
        is_shared = result.get("adminAccess") or result.get("shareID")
        allocated[device] = allocated.get(device, False) or not is_shared
    drivers = dict.fromkeys(result["driver"] for result in results)
    return HeldClaim(own.namespace, name, metadata["uid"], drivers, {pod.uid: wanted.uses}, allocated)


def may_share(claim: HeldClaim, holder: Pod, other: Pod | None) -> bool:
    """Whether another pod may use this claim too, by the specs alone. None is a pod whose spec is lost."""
    if other is None:
        return True
    mine, theirs = (
        {each.resource_claim_name for each in pod.spec.resource_claims} for pod in (holder, other)
    )
    # Only its status names a claim that was made for a pod, and any other pod can name that too.
    limits = (name for container in other.spec.all_containers() for name in container.resources.limits)
    has_generated = "" in theirs or any("/" in name for name in limits)  # from a template, or the scheduler
    may_be_generated_for_it = has_generated and (claim.name in mine or not holder.spec.containers)
    return other.metadata.namespace == claim.namespace and (claim.name in theirs or may_be_generated_for_it)


def require_free(new: HeldClaim, held: Collection[HeldClaim]) -> None:
    """The cluster frees a claim when its pod is deleted by force, though that may still be running here."""
    for old in held:
        if old.pods.keys() <= new.pods.keys():
            continue
        if old.uid == new.uid:
            fault = f"ResourceClaim {new.name} is still prepared with its earlier devices"
            is_in_the_way = bool(old.allocated) and old.allocated.keys() != new.allocated.keys()
        elif (old.namespace, old.name) == (new.namespace, new.name):
            fault = f"old ResourceClaim with same name {old.name} and different UID {old.uid} still exists"
            is_in_the_way = True
        else:
            both = [device for device, alone in new.allocated.items() if alone and old.allocated.get(device)]
            fault = f"{', '.join(both)} is still prepared for ResourceClaim {old.namespace}/{old.name}"
            is_in_the_way = bool(both)
        if is_in_the_way:
            raise DraFault(f"{fault} (previous pod force-deleted?!). This pod starts once that has stopped")
