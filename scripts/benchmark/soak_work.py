"""One round of the soak's churn. Every round has new names, and deletes all that it made."""

import base64
import contextlib
import re

from nodeagent.lab.cluster_files import ADMIN_KUBECONFIG
from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT
from scripts.benchmark.job import JOBS
from tests.support import claims, dra_driver

RESIDENT = "resident"  # the one pod that stays, so that what a stream or an update leaves in a pod adds up
PODS = f"{DEFAULT}/pods"
_JOB_PODS, _PORT = 5, 8080
_SERVES = f"echo started; httpd -f -p {_PORT} -h /"
_SCRAPED = (
    "/metrics",
    "/metrics/resource",
    "/metrics/cadvisor",
    "/metrics/probes",
    "/stats/summary",
    "/pods",
)


def start_resident(cluster):
    _add_data(cluster, RESIDENT)
    cluster.run_pod(_server(RESIDENT))
    cluster.wait_for_pod(RESIDENT)


def play_round(cluster, agent, number):
    """Returns how many pods it ran."""
    job, web, crashing, stored, device = (
        f"{kind}-{number}" for kind in ("job", "web", "crashing", "stored", "device")
    )
    template = {"spec": pod(job, container={"command": ["true"]}, restartPolicy="Never")["spec"]}
    spec = {"completions": _JOB_PODS, "parallelism": 2, "template": template}
    cluster.create(JOBS, {"metadata": {"name": job}, "spec": spec})
    _add_data(cluster, web)
    cluster.run_pod(_server(web))
    cluster.run_pod(pod(crashing, container={"command": ["false"]}))
    claims.add_claim(cluster, stored, csi={"fsType": "ext4"}, size="16Mi")
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    cluster.run_pod(pod(stored, container=mount, volumes=[{"name": "v", **claims.claim(stored)}]))
    dra_driver.add_claim(cluster, device, any=[number % 4])
    dra_driver.add_user(cluster, device, device)

    for name in (web, stored, device):
        cluster.wait_for_pod(name, timeout=180)
    for name in (web, RESIDENT):
        _update_data(cluster, name, f"round-{number}")
        _forward_port(cluster, name)
    for path in _SCRAPED:
        assert agent.get(path, port=10255).status == 200, path
    cluster.wait_for_pod(crashing, _has_restarted, timeout=180)
    cluster.wait_for(f"{JOBS}/{job}", lambda found: found["status"].get("succeeded") == _JOB_PODS, 180)

    pods = (web, crashing, stored, device)
    with _following(cluster, RESIDENT), _following(cluster, web) as log:
        cluster.delete(f"{JOBS}/{job}", propagationPolicy="Background")
        for name in pods:
            cluster.delete(f"{PODS}/{name}")
        log.read()  # this follower ends with its pod; the resident's is abandoned
    for path in (f"{DEFAULT}/configmaps/{web}", f"{DEFAULT}/secrets/{web}", f"{dra_driver.CLAIMS}/{device}"):
        cluster.delete(path)
    cluster.delete(f"{claims.CLAIMS}/{stored}")
    cluster.delete(f"{claims.VOLUMES}/pv-{stored}")
    return _JOB_PODS + len(pods)


def _server(name):
    """With each kind of probe, and each kind of volume that the agent fills."""
    sources = [{"configMap": {"name": name}}, {"serviceAccountToken": {"path": "token"}}]
    volumes = {
        "config": {"configMap": {"name": name}},
        "secret": {"secret": {"secretName": name}},
        "projected": {"projected": {"sources": sources}},
        "disk": {"emptyDir": {}},
        "memory": {"emptyDir": {"medium": "Memory"}},
    }
    mounts = [{"name": volume, "mountPath": f"/{volume}"} for volume in volumes]
    container = {
        "volumeMounts": [*mounts, {"name": "config", "mountPath": "/one", "subPath": "key"}],
        "startupProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1},
        "readinessProbe": {"httpGet": {"port": _PORT, "path": "/one"}, "periodSeconds": 1},
        "livenessProbe": {"tcpSocket": {"port": _PORT}, "periodSeconds": 5},
    }
    return pod(name, _SERVES, container, volumes=[{"name": key} | value for key, value in volumes.items()])


def _add_data(cluster, name):
    cluster.create(f"{DEFAULT}/configmaps", {"metadata": {"name": name}, "data": {"key": "first"}})
    claims.add_secret(cluster, name, "first")


def _update_data(cluster, name, value):
    """Waits until `kubectl exec` sees it in all three volumes."""
    cluster.patch(f"{DEFAULT}/configmaps/{name}", {"data": {"key": value}})
    cluster.patch(f"{DEFAULT}/secrets/{name}", {"data": {"key": base64.b64encode(value.encode()).decode()}})
    read = ("exec", name, "--", "cat", "/config/key", "/secret/key", "/projected/key")
    wait_until(lambda: cluster.kubectl(*read).stdout == value * 3, f"{name} to see {value}", 120)


def _forward_port(cluster, name):
    lab, log = cluster.lab, "port-forward"
    lab.log_path(log).write_text("")
    command = ("kubectl", f"--kubeconfig={ADMIN_KUBECONFIG}", "--cache-dir=/run/kubectl", "port-forward")
    process = lab.spawn(*command, "--address=127.0.0.1", name, f":{_PORT}", log=log)
    try:
        port = wait_until(lambda: re.search(r":(\d+) ->", lab.log(log)), "kubectl to listen", 60)[1]
        assert lab.get(int(port), "/one").text == "first"
    finally:
        process.kill()


@contextlib.contextmanager
def _following(cluster, name):
    with contextlib.closing(cluster.connection(180)) as connection:
        connection.request("GET", f"{PODS}/{name}/log?follow=true")
        with connection.getresponse() as log:
            assert log.readline() == b"started\n"
            yield log


def _has_restarted(found):
    return any(each["restartCount"] for each in found["status"].get("containerStatuses", ()))
