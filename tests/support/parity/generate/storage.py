"""Gives a pod volumes of the sample CSI driver."""

from tests.support import claims
from tests.support.parity.generate import objects

_SIZE = {"storage": "16Mi"}


def add_volumes(draft, dice, pod):
    """With dice of its own, and last, so that a case is the same but for these."""
    spec, kinds = (
        pod["spec"],
        [_claim, _claim, _inline, _ephemeral] + [_block] * (not draft.has_user_namespace),
    )
    container = dice.choice(spec["containers"])
    for kind in dict.fromkeys(dice.few(kinds, 2)):
        name = f"csi{kind.__name__.replace('_', '-')}"
        spec["volumes"] = [*spec.get("volumes", ()), {"name": name} | kind(draft, dice, name, pod)]
        if kind is _block:
            container["volumeDevices"] = [{"name": name, "devicePath": dice.pick("/dev/xvda", "/disk")}]
        else:
            mount = {"name": name, "mountPath": f"/{name}"} | dice.some(0.3, readOnly=True)
            is_writable = not any(
                each.get("readOnly") for each in spec["volumes"][-1].values() if each != name
            )
            mount |= dice.some(0.3 * is_writable, subPath=("inner", "made/on/demand"))
            container["volumeMounts"] = [*container.get("volumeMounts", ()), mount]


def _secret(draft):
    return draft.add("Secret", "for-the-driver", data={"key": objects.encoded("a word")})


def _claim(draft, dice, name, pod, mode="Filesystem", claim_name=None):
    secret = {"name": _secret(draft), "namespace": draft.name}
    source = {"driver": claims.DRIVER, "volumeHandle": f"{draft.name}-{name}"}
    source |= dice.some(0.5, fsType="ext4", nodeStageSecretRef=secret, nodePublishSecretRef=secret)
    modes = ("ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod")
    common = {"accessModes": [dice.choice(modes)], "volumeMode": mode}
    options = dice.some(0.3 * (mode != "Block"), mountOptions=["noatime", "nodev"])
    volume = draft.add(
        "PersistentVolume", f"{draft.name}-{name}", spec=common | options | {"capacity": _SIZE, "csi": source}
    )
    spec = common | {"resources": {"requests": _SIZE}, "volumeName": volume}
    claim = draft.add("PersistentVolumeClaim", claim_name or name, spec=spec)
    return claims.claim(claim, **dice.some(0.2, readOnly=True))


def _block(draft, dice, name, pod):
    return _claim(draft, dice, name, pod, "Block")


def _ephemeral(draft, dice, name, pod):
    _claim(draft, dice, name, pod, claim_name=f"{pod['metadata']['name']}-{name}")
    template = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": _SIZE}}}
    return {"ephemeral": {"volumeClaimTemplate": template | dice.some(0.5, metadata={"labels": {"a": "b"}})}}


def _inline(draft, dice, name, pod):
    return claims.inline(
        **dice.some(
            0.5,
            fsType="ext4",
            readOnly=(True, False),
            volumeAttributes={"size": "8388608", "odd key": ""},
            nodePublishSecretRef=lambda: {"name": _secret(draft)},
        )
    )
