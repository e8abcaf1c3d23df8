"""Demos of the section "In a cluster"."""

import base64
import re
import signal

import yaml

from nodeagent.lab.cluster_files import API_PORT, NODE_KUBECONFIG
from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support.parity.demos import alone
from tests.support.parity.demos.listener import heard, listen
from tests.support.parity.demos.looking import (
    PATIENCE,
    api_pod,
    container_ids,
    execute,
    happens,
    join,
    run_pods,
)

PORT = 7443


@alone()
def node_deleted(side):
    join(side)
    side.cluster.delete(f"{NODES}/lab")
    return {"back within a minute": happens(lambda: side.cluster.get(f"{NODES}/lab"), 60)}


@alone()
def runtime_hangs(side):
    def is_not_ready():
        conditions = side.cluster.get(f"{NODES}/lab")["status"]["conditions"]
        return any((each["type"], each["status"]) == ("Ready", "False") for each in conditions)

    join(side)
    run_pods(side, pod("web"))
    wait_until(lambda: not is_not_ready(), "a ready Node", PATIENCE)
    side.lab.containerd.send_signal(signal.SIGSTOP)
    try:
        return {"not ready within 80 s": happens(is_not_ready, 80)}
    finally:
        side.lab.containerd.send_signal(signal.SIGCONT)


def _start_with(side, server):
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": {}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    side.lab.write(NODE_KUBECONFIG, config)
    side.spawn("--kubeconfig", NODE_KUBECONFIG)


@alone(cluster=False)
def protocol(side):
    def first_bytes(scheme, port, holding):
        listen(side.lab, port)
        _start_with(side, f"{scheme}://127.0.0.1:{port}")
        found = wait_until(lambda: [c for c in heard(side.lab, port) if holding in c], "a call", PATIENCE)
        side.stop()
        return found[0]

    request, hello = (
        first_bytes("http", PORT, b"GET /api/v1/services"),
        first_bytes("https", PORT + 1, b"\x16"),
    )
    accepted = re.search(r"(?i)accept: ([^,\s]+)", request.decode())[1]
    return {"asks for": accepted, "offers HTTP/2": b"\x02h2\x08http/1.1" in hello}


@alone()
def broken_watch(side):
    def calls(verb):
        about_pods = (each for each in side.cluster.audit() if each["requestURI"].startswith("/api/v1/pods?"))
        return sum(each["verb"] == verb for each in about_pods)

    config = yaml.safe_load(side.lab.path(NODE_KUBECONFIG).read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{PORT}"
    side.lab.write(NODE_KUBECONFIG, config)
    relay = listen(side.lab, PORT, onward=API_PORT)
    join(side)
    run_pods(side, pod("web"))
    lists, watches = calls("list"), calls("watch")
    relay.kill()
    listen(side.lab, PORT, onward=API_PORT)
    wait_until(lambda: calls("watch") > watches, "the next watch of pods", PATIENCE)
    return {"lists the pods again": calls("list") > lists}


@alone()
def held_as_terminated(side):
    def states():
        containers = api_pod(side, "web")["status"].get("containerStatuses", ())
        return [key for each in containers for key in each["state"]]

    join(side)
    (found,) = run_pods(side, pod("web", restartPolicy="Never"))
    status = found["status"]["containerStatuses"][0] | {"state": {"terminated": {"exitCode": 1}}}
    side.cluster.patch(f"{DEFAULT}/pods/web/status", {"status": {"containerStatuses": [status]}})
    happens(lambda: "running" in states(), 45)
    return {"runs": execute(side, "web", "echo yes") == "yes\n", "shown as": states()}


@alone()
def restart_in_outage(side):
    join(side)
    run_pods(side, pod("web"))
    (first,) = container_ids(side, "web")
    side.cluster.stop_api_server()
    side.stop()
    side.start()
    side.lab.ctr("tasks", "kill", "--signal=9", first)
    return {"a killed container is restarted": happens(lambda: set(container_ids(side, "web")) - {first}, 60)}


@alone()
def joining(side):
    config = yaml.safe_load(side.cluster.kubeconfig_for("system:node:lab", "system:nodes"))
    user = config["users"][0]["user"]
    for part in ("client-certificate", "client-key"):
        side.lab.write(f"/run/{part}", base64.b64decode(user.pop(f"{part}-data")))
        user[part] = f"/run/{part}"
    side.lab.write(NODE_KUBECONFIG, config)
    join(side, settings={"rotateCertificates": True})
    return {
        "label": "nodeagent/version" in side.cluster.get(f"{NODES}/lab")["metadata"]["labels"],
        "stored": side.lab.path("/var/lib/kubelet/pki/kubelet-client-current.pem").is_symlink(),
    }
