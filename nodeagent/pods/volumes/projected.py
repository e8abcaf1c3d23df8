"""projected: the files of several sources in one folder. Of two with one path, the later wins."""

import re
from collections.abc import Iterable

from nodeagent.model.pod import PodCertificateFiles, PodSpec, TrustBundleFile, Volume
from nodeagent.pods.context import PodContext
from nodeagent.pods.references import IssuedCertificate, ReferenceMissing, TrustBundleKey, either
from nodeagent.pods.selectors import selects
from nodeagent.pods.volumes.atomic import FileProjection, Payload, publish
from nodeagent.pods.volumes.downward_api import downward_payload
from nodeagent.pods.volumes.empty_dir import mount_memory
from nodeagent.pods.volumes.key_files import key_payload
from nodeagent.pods.volumes.refreshed import RefreshedPlugin

_BEGIN, _END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
_PEM_WIDTH = 64


class ProjectedPlugin(RefreshedPlugin):
    field, folder = "projected", "projected"

    def fill(self, context: PodContext, volume: Volume, path: str) -> None:
        source = volume.projected
        assert source
        files: Payload = {}
        spec, mode = context.pod.spec, source.default_mode
        for index, projection in enumerate(source.sources):
            if projection.downward_api:
                files |= downward_payload(context, projection.downward_api.items, mode)
            for kind, keys in either(projection.config_map, projection.secret):
                files |= key_payload(context, kind, keys, mode)
            if token := projection.service_account_token:
                files[token.path] = _private(context.references.token(token), spec, mode)
            if trust := projection.cluster_trust_bundle:
                files[trust.path] = _private(_trust_anchors(context, trust), spec, mode)
            if wanted := projection.pod_certificate:
                issued = _certificate_files(wanted, context.references.certificate(volume, index, wanted))
                files |= {name: _private(data, spec, mode) for name, data in issued.items() if name}
        mount_memory(context, path)
        publish(context, volume.name, path, files)


def _private(data: bytes, spec: PodSpec, default_mode: int) -> FileProjection:
    """Closed to others where we know who reads it: the pod's fsGroup, or the one user of all containers."""
    shared = spec.security_context
    own = (container.security_context.run_as_user for container in spec.all_containers())
    users = {shared.run_as_user if user is None else user for user in own}
    owner = users.pop() if len(users) == 1 else None
    return FileProjection(data, default_mode if owner is None and shared.fs_group is None else 0o600, owner)


def _certificate_files(wanted: PodCertificateFiles, issued: IssuedCertificate) -> dict[str, bytes]:
    chain = _as_pem(_certificates_in(issued.chain))
    return {
        wanted.credential_bundle_path: issued.key + chain,
        wanted.key_path: issued.key,
        wanted.certificate_chain_path: chain,
    }


def _trust_anchors(context: PodContext, file: TrustBundleFile) -> bytes:
    """Each certificate once, without the text between them, in an order that depends on nothing else."""
    selector = file.label_selector
    bundles = [
        bundle
        for bundle in context.references.trust_bundles(file)
        if file.name or (selector and selects(selector, bundle.labels))
    ]
    if not bundles and not file.optional:
        need = TrustBundleKey(file.name, file.signer_name)
        raise ReferenceMissing(f"{need}: none matches; create one, or set optional: true")
    return _as_pem(sorted(set(_certificates_in("".join(bundle.pem for bundle in bundles)))))


def _certificates_in(pem: str) -> list[str]:
    """In base64, without the headers that a block may have."""
    blocks = re.findall(f"{_BEGIN}(.*?){_END}", pem, re.DOTALL)
    return [
        "".join(word for line in block.splitlines() if ":" not in line for word in line.split())
        for block in blocks
    ]


def _as_pem(certificates: Iterable[str]) -> bytes:
    lines = []
    for body in certificates:
        lines += [_BEGIN, *(body[at : at + _PEM_WIDTH] for at in range(0, len(body), _PEM_WIDTH)), _END]
    return "".join(f"{line}\n" for line in lines).encode()
