"""Everything in the cluster that a pod refers to. Pure."""

from collections.abc import Iterator

from nodeagent.model.pod import Pod, PodSpec, Reference
from nodeagent.pods.references import ClaimKey, DataKey, DataKind, ObjectKey, TokenKey, TrustBundleKey, either
from nodeagent.pods.volumes.plugin import mounted_volumes


def needs_of(pod: Pod) -> set[ObjectKey]:
    namespace = pod.metadata.namespace
    needs: set[ObjectKey] = {
        DataKey(kind, namespace, each.name) for kind, each in _references(pod.spec) if each.name
    }
    for volume in mounted_volumes(pod.spec):
        if volume.persistent_volume_claim:
            needs.add(ClaimKey(namespace, volume.persistent_volume_claim.claim_name))
        for source in volume.projected.sources if volume.projected else ():
            if source.service_account_token:
                needs.add(TokenKey.of(pod, source.service_account_token))
            if trust := source.cluster_trust_bundle:
                needs.add(TrustBundleKey(trust.name, trust.signer_name))
    return needs


def _references(spec: PodSpec) -> Iterator[tuple[DataKind, Reference]]:
    for secret in spec.image_pull_secrets:
        yield "secret", Reference(secret.name)
    for container in spec.every_container():
        for whole in container.env_from:
            yield from either(whole.config_map_ref, whole.secret_ref)
        for one in filter(None, (variable.value_from for variable in container.env)):
            yield from either(one.config_map_key_ref, one.secret_key_ref)
    for volume in mounted_volumes(spec):
        yield from either(volume.config_map, volume.secret)
        for source in volume.projected.sources if volume.projected else ():
            yield from either(source.config_map, source.secret)
