"""Which of the supported fields of the field table some cases reach. A field is named as "Type.field"."""

from msgspec import Struct

from nodeagent.pods.manifests.fields import TYPES, parts
from tests.support.parity.generate import gated

_GATES = frozenset(gated.GATES)
# Field -> why no case sets it.
EXCUSED = {
    "ObjectMeta.uid": "the API server sets it",
    "ObjectMeta.generation": "the API server sets it, and raises it at a change of image or resources",
    "ObjectMeta.deletionTimestamp": "the API server sets it at a deletion or an eviction",
    "ObjectMeta.deletionGracePeriodSeconds": "the API server sets it at a deletion or an eviction",
    "AppArmorProfile.localhostProfile": "it needs a profile in the machine's own kernel",
    **dict.fromkeys(
        (
            *(
                "PodSpec.resourceClaims",
                "ResourceRequirements.claims",
                "ResourceClaim.name",
                "ResourceClaim.request",
            ),
            *(
                f"PodResourceClaim.{name}"
                for name in ("name", "resourceClaimName", "resourceClaimTemplateName")
            ),
        ),
        "it needs the scheduler and a driver, as in `scripts/parity dra`",
    ),
    **dict.fromkeys(
        ("Volume.nfs", "NFSVolumeSource.server", "NFSVolumeSource.path", "NFSVolumeSource.readOnly"),
        "it needs NFS in the machine's own kernel",
    ),
    **dict.fromkeys(
        (
            "Volume.iscsi",
            *(
                f"ISCSIVolumeSource.{name}"
                for name, field in TYPES["ISCSIVolumeSource"].items()
                if field.fate == "supported"
            ),
        ),
        "it needs iSCSI in the machine's own kernel, as in tests/vm/iscsi_journey.py",
    ),
    **dict.fromkeys(
        (
            "VolumeProjection.podCertificate",
            *(f"PodCertificateProjection.{name}" for name in TYPES["PodCertificateProjection"]),
        ),
        "it needs a signer, which demos/pod_certificates.py has",
    ),
}


class Coverage(Struct, frozen=True):
    reached: frozenset[str]
    missed: frozenset[str]  # the excused ones too

    @property
    def share(self):
        return len(self.reached) / (len(self.reached) + len(self.missed))

    def __str__(self):
        total = len(self.reached) + len(self.missed)
        return f"{len(self.reached)} of {total} supported Pod fields ({self.share:.0%})"


def coverage(cases):
    supported = frozenset(_supported("Pod"))
    found = {
        _name(type_name, field)
        for case in cases
        for type_name, part, _ in parts("Pod", _with_ephemeral_containers(case), gates=_GATES)
        for field in part
    }
    return Coverage(supported & found, supported - found)


def _supported(type_name):
    for name, field in TYPES[type_name].items():
        if field.is_acted_on(_GATES):
            yield _name(type_name, name)
            if field.type in TYPES:
                yield from _supported(field.type)


def _name(type_name, field):
    is_inherited = type_name == "EphemeralContainer" and field in TYPES["Container"]
    return f"{'Container' if is_inherited else type_name}.{field}"


def _with_ephemeral_containers(case):
    added = [each.arguments["container"] for each in case.happenings if each.kind == "debug"]
    return case.pod | {"spec": case.pod["spec"] | ({"ephemeralContainers": added} if added else {})}
