"""A pod's volumes, and how its containers mount them."""

from tests.support.parity import steering
from tests.support.parity.generate import downward, objects
from tests.support.parity.generate.environment import reference

_MODES = (0, 0o400, 0o440, 0o600, 0o644, 0o755, 0o777)
_PATHS = ("one", "deep/er/two", "with space", ".dot", "a..b")
_FILLED = {"configMap", "secret", "downwardAPI", "projected"}  # the agent makes the mount points within these
# In the case's folder on the node; see stage.py.
_HOST_PATHS = (
    ("folder", "Directory"),
    ("folder/", ""),
    ("link", "Directory"),
    ("new/folder", "DirectoryOrCreate"),
    ("unchecked", ""),
    ("file", "File"),
    ("new-file", "FileOrCreate"),
    ("socket", "Socket"),
    ("null", "CharDevice"),
)


def volumes(draft):
    kinds = [
        _empty_dir,
        _empty_dir,
        _host_path,
        _config_map,
        _secret,
        _downward,
        _projected,
        _projected,
        _claim,
    ]
    if draft.has_gate("ImageVolume"):
        kinds.append(_image)
    return [{"name": f"v{index}"} | kind(draft) for index, kind in enumerate(draft.few(kinds, 4))]


def _empty_dir(draft):
    drawn = draft.some(0.4, medium=("Memory", "Memory", ""), sizeLimit=("1Mi", "5M", "1Ti", "0"))
    return {"emptyDir": drawn} if drawn or draft.chance(0.8) else {}


def _host_path(draft):
    name, kind = draft.choice(_HOST_PATHS)
    return {"hostPath": {"path": f"{draft.folder}/{name}"} | ({"type": kind} if kind else {})}


def _config_map(draft):
    return {"configMap": _keys(draft, objects.config_map) | draft.some(0.4, defaultMode=_MODES)}


def _secret(draft):
    return {"secret": _keys(draft, objects.secret, "secretName") | draft.some(0.4, defaultMode=_MODES)}


def _keys(draft, make, field="name", prefix=""):
    source = reference(draft, make, field)
    keys = objects.KEYS + (objects.ABSENT,) * source.get("optional", 0)
    items = [{"key": draft.choice(keys)} | file for file in _files(draft, prefix)]
    return source | draft.some(0.5, items=items)


def _files(draft, prefix):
    return [{"path": prefix + path} | draft.some(0.3, mode=_MODES) for path in draft.few(_PATHS)]


def _downward(draft):
    return {"downwardAPI": {"items": _downward_items(draft)} | draft.some(0.4, defaultMode=_MODES)}


def _downward_items(draft, prefix=""):
    def content():
        return (
            downward.field(draft, downward.IN_FILES) if draft.chance(0.6) else downward.resource(draft, True)
        )

    return [file | content() for file in _files(draft, prefix)]


def _projected(draft):
    sources = {
        "configMap": lambda: _keys(draft, objects.config_map, prefix="config/"),
        "secret": lambda: _keys(draft, objects.secret, prefix="secret-"),
        "downwardAPI": lambda: {"items": _downward_items(draft, "self/")},
        "serviceAccountToken": lambda: _token(draft),
    }
    if draft.has_gate("ClusterTrustBundleProjection"):
        sources["clusterTrustBundle"] = lambda: _trust_bundle(draft)
    drawn = [{kind: sources[kind]()} for kind in draft.few(sources, 4)]
    return {"projected": {"sources": drawn} | draft.some(0.4, defaultMode=_MODES)}


def _token(draft):
    drawn = draft.some(0.5, audience=("vault", "https://example.com/a"), expirationSeconds=(600, 7200, 2**32))
    return {"path": draft.pick("token", "tokens/api")} | drawn


def _trust_bundle(draft):
    name, signed = objects.trust_bundle(draft), {"signerName": objects.signer(draft)}
    expression = draft.pick({"operator": "In", "values": ["yes"]}, {"operator": "Exists"}) | {"key": "live"}
    return {"path": "roots.pem"} | draft.pick(
        {"name": name},
        {"name": objects.ABSENT, "optional": True},
        signed | {"labelSelector": {"matchLabels": {"live": "yes"}}},
        signed | {"labelSelector": {"matchExpressions": [expression]}},
        signed | {"labelSelector": {"matchLabels": {"live": "no"}}, "optional": True},
    )


def _claim(draft):
    return {"persistentVolumeClaim": {"claimName": objects.claim(draft)} | draft.some(0.3, readOnly=True)}


def _image(draft):
    return {"image": {"reference": steering.BUSYBOX} | draft.some(0.5, pullPolicy=("IfNotPresent", "Never"))}


def mount(draft, container, sub_paths=True):
    """Gives it most of the pod's volumes."""
    mounts, hosts = [], [each["name"] for each in draft.spec.get("volumes", ()) if each.keys() & _FILLED]
    for volume in draft.spec.get("volumes", ()):
        for place in (
            draft.few(_places(volume, mounts, hosts), draft.pick(1, 1, 2)) if draft.chance(0.8) else ()
        ):
            asked = {"name": volume["name"], "mountPath": place} | _access(draft, container, volume)
            mounts.append(asked | (_sub_path(draft, container, volume) if sub_paths else {}))
    if mounts:
        container["volumeMounts"] = mounts


def _places(volume, earlier, hosts):
    name = volume["name"]
    places = [f"/mnt/{name}", f"/srv/{name}/", f"relative/{name}", f"/odd place/.//{name}"]
    whole = (each for each in earlier if each["name"] in hosts and "subPath" not in each)
    if "hostPath" not in volume and (outer := next(whole, None)):
        places.append(f"{outer['mountPath']}/nested-{name}")
    return places


def _access(draft, container, volume):
    if draft.chance(0.2):
        return {"readOnly": True} | draft.some(0.6, recursiveReadOnly=("Disabled", "IfPossible", "Enabled"))
    two_way = container.get("securityContext", {}).get("privileged") and not draft.has_user_namespace
    modes = ("None", "HostToContainer", *("Bidirectional",) * (2 if two_way else 0))
    return draft.some(0 if "image" in volume else 0.2, mountPropagation=modes, readOnly=False)


def _sub_path(draft, container, volume):
    if not draft.chance(0.3):
        return {}
    if "emptyDir" in volume or "persistentVolumeClaim" in volume:
        if draft.chance(0.5):
            return {"subPath": draft.pick("inner", "made/on/demand", "./dot/")}
        own = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
        container["env"] = [*container.get("env", ()), own]
        return {"subPathExpr": draft.pick("$(POD)", "logs/$(POD)-$$x")}
    source = volume.get("configMap") or volume.get("secret") or volume.get("downwardAPI")
    if source and not source.get("optional"):
        return {"subPath": draft.choice([item["path"] for item in source.get("items", ())] or objects.KEYS)}
    return {}
