"""The PersistentVolume behind a pod's claim, and whether the pod may use it."""

from nodeagent.model.pod import Volume
from nodeagent.pods.context import PodContext
from nodeagent.pods.errors import ClaimFault
from nodeagent.pods.references import BoundVolume, ReferenceMissing
from nodeagent.pods.selectors import why_not_selected


def bound_volume(context: PodContext, volume: Volume) -> BoundVolume:
    try:
        return context.references.bound_volume(volume)
    except ReferenceMissing as error:
        raise ClaimFault(str(error), "claim") from None


def require_usable(context: PodContext, volume: Volume, bound: BoundVolume) -> None:
    """Before the pod first gets it."""
    pod, containers = context.pod, list(context.pod.spec.every_container())
    if bound.is_claim_deleted:
        claim = f"{pod.metadata.namespace}/{volume.claim_of(pod.metadata.name)}"
        raise ClaimFault(f"error processing PVC {claim}: PVC is being deleted; give the pod another", "claim")
    mode, wrong, right = (
        ("Block", "Mounts", "Devices") if bound.is_block else ("Filesystem", "Devices", "Mounts")
    )
    misused = (each.volume_mounts if bound.is_block else each.volume_devices for each in containers)
    if any(use.name == volume.name for uses in misused for use in uses):
        fault = f"volume {volume.name} has volumeMode {mode}, but is specified in volume{wrong}"
        raise ClaimFault(f"{fault}; list it in volume{right}", "claim")
    if miss := why_not_selected(bound.nodes, context.node):
        wants = f'its claim is bound to volume "{bound.name}", whose nodeAffinity wants {miss}'
        message = f"no matching NodeSelectorTerms: {wants}; run the pod on such a node"
        raise ClaimFault(message, "affinity", bound.name)
