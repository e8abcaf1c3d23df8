"""Demos of the section "Volumes and logs"."""

import json
from contextlib import suppress

from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.broken_mounts import hang
from tests.support.lab import MIB
from tests.support.parity.demos import Shared, alone
from tests.support.parity.demos.looking import (
    PATIENCE,
    api_pod,
    container_ids,
    execute,
    happens,
    join,
    output,
    run_pods,
    run_static,
    static_pod,
    wait_for_output,
)

standalone = Shared(cluster=False, new_runc=True, settings={"containerLogMaxSize": "256Ki"})
clustered = Shared()


def _mounting(name, volume, *mounts, script="sleep 86400"):
    """The volume is at /v, and in any further mounts."""
    mounts = [{"name": "v"} | mount for mount in ({"mountPath": "/v"}, *mounts)]
    return pod(name, script, {"volumeMounts": mounts}, volumes=[{"name": "v"} | volume])


@standalone
def projected(side):
    labels = {"downwardAPI": {"items": [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]}}
    side.lab.add_manifest("projected", _mounting("projected", {"projected": {"sources": [labels]}}))
    run_static(side, _mounting("witness", labels))
    happens(lambda: is_ready(static_pod(side, "projected")), 30)
    return static_pod(side, "projected")["status"]["phase"]


@standalone
def recursive_read_only(side):
    mount = {"mountPath": "/ro", "readOnly": True, "recursiveReadOnly": "IfPossible"}
    run_static(side, _mounting("rro", {"emptyDir": {}}, mount))
    spec = json.loads(side.lab.ctr("containers", "info", *container_ids(side, "rro-lab")))["Spec"]
    (options,) = (each["options"] for each in spec["mounts"] if each["destination"] == "/ro")
    return sorted({"ro", "rro"} & set(options))


@clustered
def config_map(side):
    def edit(**data):
        side.cluster.patch(f"{DEFAULT}/configmaps/edited", {"data": data})
        return lambda: execute(side, "edited", "cat /v/folder/a") == data["a"]

    side.cluster.create(f"{DEFAULT}/configmaps", {"metadata": {"name": "edited"}, "data": {"a": "1"}})
    items = [{"key": "a", "path": "folder/a"}, {"key": "late", "path": "late"}]
    volume = {"configMap": {"name": "edited", "items": items, "optional": True}}
    mounts = [{"mountPath": f"/{path}", "subPath": path} for path in ("folder", "late")]
    run_pods(side, _mounting("edited", volume, *mounts))
    assert execute(side, "edited", "cat /folder/a") == "1"
    wait_until(edit(a="2", late="here"), "the first edit", PATIENCE)
    late = execute(side, "edited", "stat -Lc %F /v/late").strip()
    # The first edit may have met one of the syncs of a pod's start.
    quick = all(happens(edit(a=value), 15) for value in "345")
    return {
        "edit": {"arrives within 15 s": quick},
        "folder": execute(side, "edited", "ls /folder").split(),
        "missing_key": {"in the volume, once it is added": late},
    }


@alone()
def hung_path(side):
    join(side)
    side.lab.run("mkdir", "/run/share")
    daemon = hang(side.lab, "/run/share")

    def is_named():
        return "/run/share/data" in json.dumps([api_pod(side, "hung")["status"], side.cluster.events("hung")])

    try:
        volume = {"hostPath": {"path": "/run/share/data", "type": "Directory"}}
        side.cluster.run_pod(_mounting("hung", volume))
        # The kubelet waits for a pod's volumes for a little over two minutes.
        return {"names the path": happens(is_named, 140), "phase": api_pod(side, "hung")["status"]["phase"]}
    finally:
        daemon.kill()


def _log_folder(side, found):
    return side.lab.path("/var/log/pods/{namespace}_{name}_{uid}/main".format(**found["metadata"]))


@standalone
def replaced_log(side):
    folder = _log_folder(side, run_static(side, pod("replaced", "while sleep 0.5; do echo tick; done")))
    wait_for_output(side, "replaced-lab", "tick")
    (folder / "other").touch()
    (folder / "other").rename(folder / "0.log")
    return {"new lines can be read": happens(lambda: "tick" in output(side, "replaced-lab"), 35)}


@standalone
def fast_log(side):
    """About 200 KiB a second, for two of the kubelet's intervals."""
    script = "for i in $(seq 250); do yes $(printf %0999d 0) | head -n 20; sleep 0.1; done"
    manifest = pod("fast", script, restartPolicy="Never")
    folder, sizes = _log_folder(side, run_static(side, manifest)), {0}

    def has_ended():
        for path in folder.iterdir():
            with suppress(FileNotFoundError):
                sizes.add(path.stat().st_size)
        return static_pod(side, "fast")["status"]["phase"] == "Succeeded"

    wait_until(has_ended, "the writer to end", PATIENCE)
    return {"a file grew to 4 times the limit": max(sizes) >= MIB}


@standalone
def rotated_log(side):
    script = "echo first; yes $(printf %0999d 0) | head -n 300; while sleep 0.5; do echo tick; done"
    folder = _log_folder(side, run_static(side, pod("rotated", script)))
    wait_until(lambda: list(folder.glob("0.log.*")), "a rotation", PATIENCE)
    wait_for_output(side, "rotated-lab", "tick")
    return {"has the first line": output(side, "rotated-lab").startswith("first\n")}


@alone(cluster=False)
def page_in_node_logs(side):
    side.lab.write("/var/log/site/index.html", "<html>by a pod</html>")
    side.lab.write("/var/log/site/out", "<html>by a pod</html>")
    side.start()
    kind = side.get("/logs/site/out").headers["Content-Type"].partition(";")[0]
    return {
        "a file of HTML": kind,
        "index.html hides the listing": "by a pod" in side.get("/logs/site/").text,
    }
