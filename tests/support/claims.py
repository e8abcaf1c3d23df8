"""Claims and their volumes, and what the controllers would do about them, on either API server."""

import base64

from nodeagent.cluster.storage.api import STORAGE
from nodeagent.csi.layout import VolumeKey
from nodeagent.model.quantity import to_units
from nodeagent.testing.kube import DEFAULT
from tests.support.pods import NODE_NAME

DRIVER = "disk.example.com"
CLAIMS, VOLUMES = f"{DEFAULT}/persistentvolumeclaims", "/api/v1/persistentvolumes"
USUAL_SPEC = {
    "attachRequired": False,
    "podInfoOnMount": True,
    "volumeLifecycleModes": ["Persistent", "Ephemeral"],
}


def claim(name, **more):
    return {"persistentVolumeClaim": {"claimName": name, **more}}


def inline(**more):
    return {"csi": {"driver": DRIVER, **more}}


def add_claim(api, name, mode="ReadWriteOnce", csi=None, metadata=None, size="1Gi", **spec):
    """Bound to the volume "pv-NAME", whose handle is NAME."""
    common = {"accessModes": [mode], "volumeMode": spec.pop("volumeMode", "Filesystem")}
    wanted = common | {"volumeName": f"pv-{name}", "resources": {"requests": {"storage": size}}}
    wanted["storageClassName"] = common["storageClassName"] = spec.pop("storageClassName", "")
    made = api.create(CLAIMS, {"metadata": {"name": name} | (metadata or {}), "spec": wanted})
    attributes = {"size": str(to_units(size))}
    source = {"csi": {"driver": DRIVER, "volumeHandle": name, "volumeAttributes": attributes} | (csi or {})}
    owner = {"namespace": "default", "name": name, "uid": made["metadata"]["uid"]}
    whole = common | {"capacity": {"storage": size}, "claimRef": owner} | spec
    is_other = spec.keys() & {"local", "nfs", "iscsi", "hostPath"}
    api.create(VOLUMES, {"metadata": {"name": f"pv-{name}"}, "spec": whole | ({} if is_other else source)})
    api.patch(f"{CLAIMS}/{name}/status", {"status": {"phase": "Bound", "capacity": {"storage": size}}})


def grow(api, name, size):
    """What the resizer does."""
    api.patch(f"{VOLUMES}/pv-{name}", {"spec": {"capacity": {"storage": size}}})
    conditions = [{"type": kind, "status": "True"} for kind in ("Resizing", "FileSystemResizePending")]
    pending = {
        "allocatedResourceStatuses": {"storage": "NodeResizePending"},
        "allocatedResources": {"storage": size},
    }
    api.patch(f"{CLAIMS}/{name}/status", {"status": pending | {"conditions": conditions}})


def attach(api, handle, node=NODE_NAME, driver=DRIVER, **status):
    """What the controller manager and the attacher do."""
    key = VolumeKey(driver, handle)
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": f"pv-{handle}"}}
    path = f"{STORAGE}/volumeattachments/{key.attachment(node)}"
    if not api.get(path):
        api.create(path.rpartition("/")[0], {"metadata": {"name": key.attachment(node)}, "spec": spec})
    status = {"attached": True, "attachmentMetadata": {"slot": "3"}} | status
    api.patch(f"{path}/status", {"status": status})
    if status["attached"]:
        listed = api.get(f"/api/v1/nodes/{node}")["status"].get("volumesAttached", [])
        others = [each for each in listed if each["name"] != key.name_in_node]
        attached = [*others, {"name": key.name_in_node, "devicePath": ""}]
        api.patch(f"/api/v1/nodes/{node}/status", {"status": {"volumesAttached": attached}})


def add_secret(api, name, value):
    data = {"key": base64.b64encode(value if isinstance(value, bytes) else value.encode()).decode()}
    api.create(f"{DEFAULT}/secrets", {"metadata": {"name": name}, "data": data})
    return {"name": name, "namespace": "default"}
