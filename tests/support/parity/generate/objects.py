"""The objects that a pod refers to. Each function adds one to the case, and returns its name."""

import base64
import functools
import json
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from nodeagent.lab.blueprint import HOSTNAME
from tests.support.parity import steering

KEYS = ("plain", "app.conf", "EMPTY", ".hidden", "1st-key")
ABSENT = "absent"  # the name of no object, and of no key
_VALUES = ("value", "a = 1\nb = $(plain)\n", "", "żółć ☃", " padded ")


def encoded(text):
    return base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode()


def config_map(draft):
    data = dict(zip(KEYS, _VALUES, strict=True))
    extra = draft.some(0.3, binaryData={"blob": encoded(b"\0\xff\xfe")}) | draft.some(0.1, immutable=True)
    return draft.add("ConfigMap", draft.pick("settings", "more.settings"), data=data, **extra)


def secret(draft):
    data = {
        key: encoded(f"secret {value}" if value else "") for key, value in zip(KEYS, _VALUES, strict=True)
    }
    return draft.add("Secret", draft.pick("keys", "more.keys"), data=data, **draft.some(0.1, immutable=True))


def pull_secret(draft):
    if draft.chance(0.3):
        return ABSENT
    config = json.dumps({"auths": {steering.REGISTRY: {"auth": encoded("someone:anything")}}})
    kind = "kubernetes.io/dockerconfigjson"
    return draft.add("Secret", "registry", type=kind, data={".dockerconfigjson": encoded(config)})


def services(draft):
    """The API server gives out their addresses."""
    kinds = {
        "db": {"ports": [{"port": 5432}]},
        "my-cache": {
            "ports": [{"name": "a-b", "port": 53, "protocol": "UDP"}, {"name": "c", "port": 80}],
        },
        "headless": {"clusterIP": "None", "ports": [{"port": 80}]},
        "outside": {"type": "ExternalName", "externalName": "outside.example"},
    }
    for name in draft.few(kinds):
        draft.add("Service", name, spec=kinds[name])


def claim(draft):
    path, modes = (
        f"{draft.folder}/claimed",
        [draft.pick("ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod")],
    )
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [HOSTNAME]}]}
    source = draft.pick(
        {"hostPath": {"path": path}},
        {"local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}},
    )
    size = {"storage": "1Gi"}
    volume = draft.add("PersistentVolume", draft.name, spec={"capacity": size, "accessModes": modes} | source)
    spec = {"accessModes": modes, "resources": {"requests": size}, "volumeName": volume}
    return draft.add("PersistentVolumeClaim", "data", spec=spec)


def runtime_class(draft, overhead):
    extra = {"overhead": {"podFixed": overhead}} if overhead else {}
    return draft.add("RuntimeClass", draft.name, "node.k8s.io/v1", handler="runc", **extra)


def signer(draft):
    return f"example.com/{draft.name}"


def trust_bundle(draft):
    name, pem = f"example.com:{draft.name}:roots", "".join(map(_authority, draft.few(range(3))))
    spec = {"signerName": signer(draft), "trustBundle": pem}
    return draft.add("ClusterTrustBundle", name, "certificates.k8s.io/v1beta1", {"live": "yes"}, spec=spec)


@functools.cache
def _authority(number):
    """Ed25519 signs without chance, so this is the same each time."""
    key = Ed25519PrivateKey.from_private_bytes(bytes([number]) * 32)
    name = x509.Name.from_rfc4514_string(f"CN=root {number}")
    valid = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), number + 1, *valid)
    builder = builder.add_extension(x509.BasicConstraints(True, None), critical=True)
    return builder.sign(key, None).public_bytes(Encoding.PEM).decode()
