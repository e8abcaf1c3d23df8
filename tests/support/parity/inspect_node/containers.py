"""A pod's last sandbox and containers: what was asked for, what containerd made of it, and what runs."""

import posixpath
from contextlib import suppress

from tests.support.parity.generate.stage import HOST_FOLDERS
from tests.support.parity.inspect_node import cgroups, files

_STATUS_LINES = ("Uid", "Gid", "Groups", "CapEff", "CapBnd", "NoNewPrivs", "Seccomp")
_NAMESPACES = ("net", "pid", "ipc", "uts", "user")
_NAME_FILES = ("/etc/hosts", "/etc/hostname", "/etc/resolv.conf")


def describe(lab, pod):
    if not pod.sandboxes:
        return {}
    sandbox = pod.sandboxes[-1]
    containers = {name: _instance(lab, each, sandbox) for name, each in pod.latest.items()}
    return {"sandbox": _instance(lab, sandbox, sandbox), "containers": containers}


def _instance(lab, instance, sandbox):
    seen = {
        "request": _request(instance.info.get("config") or {}),
        "oci": _oci(instance.info.get("runtimeSpec")),
    }
    if not instance.name:
        seen["handler"] = instance.info.get("runtimeHandler", "")
    if instance.pid:
        with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            seen["cgroup"] = cgroups.values(lab, instance.cgroup)
            seen["process"] = _process(lab, instance.pid, sandbox.pid)
            if instance.name:
                seen |= _view(lab.path(f"/proc/{instance.pid}"), instance.info["config"].get("mounts", ()))
    return seen


def _request(config):
    """The kubelet lists variables and resolver options in the order of a Go map, which is random."""
    shown = dict(config)
    if "envs" in config:
        shown["envs"] = _by_key([(each["key"], each.get("value", "")) for each in config["envs"]])
    if "mounts" in config:
        shown["mounts"] = _by_key([(each["container_path"], each) for each in config["mounts"]])
        shown["mount_order"] = " ".join(each["container_path"] for each in config["mounts"])
    if (security := config.get("linux", {}).get("security_context", {})).get("capabilities") == {}:
        del security["capabilities"]  # in protobuf, the same as none
    # The kubelet has these in the order of a directory.
    config.get("linux", {}).get("resources", {}).get("hugepage_limits", []).sort(key=str)
    if options := config.get("dns_config", {}).get("options"):
        shown["dns_config"] = config["dns_config"] | {"options": sorted(options)}
    return shown


def _oci(spec):
    if not spec:
        return None
    variables = _by_key([each.partition("=")[::2] for each in spec["process"].get("env", ())])
    # containerd sorts mounts by depth alone, and not stably.
    mounts = _by_key([(each["destination"], each) for each in spec.get("mounts", ())])
    linux = spec["linux"] | {
        "namespaces": {n["type"]: n.get("path", "") for n in spec["linux"]["namespaces"]}
    }
    if seccomp := linux.get("seccomp"):
        linux["seccomp"] = f"{seccomp['defaultAction']} and {len(seccomp.get('syscalls', ()))} rules"
    if devices := linux.get("devices"):  # a privileged container gets the machine's, which come and go
        linux["devices"] = sorted(
            each["path"] for each in devices if not each["path"].startswith("/dev/loop")
        )
    return spec | {"process": spec["process"] | {"env": variables}, "mounts": mounts, "linux": linux}


def _by_key(pairs):
    """A key that comes twice still shows."""
    found = {}
    for key, value in pairs:
        found[f"{key} (again)" if key in found else key] = value
    return found


def _process(lab, pid, sandbox_pid):
    folder = lab.path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    first_user = files.first_mapped_id(folder)
    seen = {name: status[name].split() for name in _STATUS_LINES}
    for name in ("Uid", "Gid", "Groups"):
        seen[name] = [int(number) - first_user for number in seen[name]]
    seen = {name: " ".join(map(str, words)) for name, words in seen.items()}
    seen["oom_score_adj"] = int((folder / "oom_score_adj").read_text())
    others = {"node": 1} | ({"sandbox": sandbox_pid} if sandbox_pid else {})
    for kind in _NAMESPACES:
        own = (folder / "ns" / kind).readlink()
        sharing = (
            who for who, other in others.items() if lab.path(f"/proc/{other}/ns/{kind}").readlink() == own
        )
        seen[f"{kind} namespace"] = next(sharing, "own")
    return seen


def _view(process, requested):
    """The mounts that the agent asked for, as the container has them, and the files in them."""
    table, first_user = files.mounts(process), files.first_mapped_id(process)
    places = {posixpath.normpath(each["container_path"]): each.get("host_path", "") for each in requested}
    found = {}
    for place in (*places, *_NAME_FILES):
        # Never through the whole of an image, nor of a folder that no case has made.
        is_small = places.get(place, "").startswith(("/var/lib/kubelet/pods/", f"{HOST_FOLDERS}/"))
        found |= files.tree(process / "root" / place[1:], place, depth=8 * is_small, first_user=first_user)
    return {"mounts": {place: table.get(place) for place in places}, "files": found}
