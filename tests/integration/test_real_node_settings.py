"""A cloud provider, staticPodURL, /logs/, a proxy and kubeadm's client pair, with the real API server."""

import base64
import json
import sys

import pytest
import yaml

from nodeagent import __version__
from nodeagent.lab.blueprint import NODE_IP
from nodeagent.lab.cluster_files import API_PORT, NODE_KUBECONFIG
from nodeagent.testing import pod, wait_until
from nodeagent.testing.agent import NODEAGENT, TLS_PORT
from nodeagent.testing.kube import DEFAULT, NODES

NODE = f"{NODES}/lab"
# It tunnels to the API server, whatever it is asked, and prints each request's first line.
PROXY = f"""
import asyncio

async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()

async def tunnel(reader, writer):
    print((await reader.readuntil(b"\\r\\n\\r\\n")).decode().splitlines()[0], flush=True)
    far_reader, far_writer = await asyncio.open_connection("{NODE_IP}", {API_PORT})
    writer.write(b"HTTP/1.1 200 OK\\r\\n\\r\\n")
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

async def main():
    await (await asyncio.start_server(tunnel, "127.0.0.1", 3128)).serve_forever()

asyncio.run(main())
"""


@pytest.fixture
def agent(cluster):
    made = cluster.agent()
    yield made
    if made.running:
        made.stop()


def test_a_controller_owns_the_addresses_and_the_node_keeps_its_version_label(cluster, agent):
    flags = ("--cloud-provider=external", f"--node-ip={NODE_IP}")
    agent.start(*flags, settings={"nodeStatusReportFrequency": "1s", "nodeStatusUpdateFrequency": "1s"})
    node = cluster.wait_for_node()
    assert node["metadata"]["annotations"]["alpha.kubernetes.io/provided-node-ip"] == NODE_IP
    assert node["metadata"]["labels"]["nodeagent/version"] == __version__
    assert node["spec"]["taints"][0]["key"] == "node.cloudprovider.kubernetes.io/uninitialized"
    assert "no controller has initialized" in agent.cli("status", "-o", "json").stdout

    addresses = [{"type": "ExternalIP", "address": "192.0.2.9"}]
    cluster.patch(f"{NODE}/status", {"status": {"addresses": addresses}})
    cluster.run_pod(pod("host", hostNetwork=True))
    cluster.wait_for_pod("host", lambda found: found["status"].get("podIP") == "192.0.2.9")
    agent.stop()
    cluster.patch(NODE, {"metadata": {"labels": {"nodeagent/version": "0.0.1"}}})
    before = cluster.get(NODE)["status"]["conditions"]
    agent.start(*flags)
    node = cluster.wait_for(NODE, lambda found: found["status"]["conditions"] != before)
    assert node["metadata"]["labels"]["nodeagent/version"] == __version__
    assert node["status"]["addresses"] == addresses


def test_pods_from_a_url_are_mirrored_and_outlast_its_server(cluster, agent):
    lab = cluster.lab

    def serve(*names):
        items = [pod(name, hostNetwork=True) for name in names]
        lab.write("/run/site/pods", json.dumps({"apiVersion": "v1", "kind": "PodList", "items": items}))
        return lab.spawn("busybox", "httpd", "-f", "-p", "127.0.0.1:8080", "-h", "/run/site", log="site")

    def container(name):
        return agent.wait_for_pod(name)["status"]["containerStatuses"][0]["containerID"]

    site = serve("a", "b")
    agent.start(
        settings={"staticPodURL": "http://127.0.0.1:8080/pods?key=hunter2", "httpCheckFrequency": "1s"}
    )
    mirror = cluster.wait_for_pod("a-lab")["metadata"]
    assert mirror["annotations"]["kubernetes.io/config.source"] == "http"
    before = container("a"), container("b")

    site.kill()
    agent.kill()
    agent.start().wait_for_log("cannot fetch it")
    assert (container("a"), container("b")) == before
    runs = [agent.cli(*words) for words in (["pods"], ["status"], ["why", "a"], ["why", "pods"])]
    told = [done.stdout + done.stderr for done in runs]
    for text in told:
        assert "cannot connect to 127.0.0.1:8080" in " ".join(text.split()), text
    assert "hunter2" not in "".join((agent.log, *told))

    site = serve("a")
    cluster.wait_for_none(f"{DEFAULT}/pods/b-lab")
    assert container("a") == before[0]
    assert cluster.get(f"{DEFAULT}/pods/a-lab")["metadata"]["uid"] == mirror["uid"]
    site.kill()


def test_the_nodes_logs_take_the_right_to_nodes_log(cluster, agent):
    cluster.lab.write("/var/log/some.log", "a line\n")
    webhooks = {"authentication": {"webhook": {"enabled": True}}, "authorization": {"mode": "Webhook"}}
    agent.start(settings=webhooks)

    def read_with(subresource):
        rule = {"apiGroups": [""], "resources": [f"nodes/{subresource}"], "verbs": ["get"]}
        headers = {"Authorization": f"Bearer {cluster.token(subresource, rules=[rule])}"}
        return agent.get("/logs/some.log", port=TLS_PORT, headers=headers)

    assert read_with("proxy").status == 403
    assert read_with("log").text == "a line\n"


def test_the_proxy_carries_the_api_servers_calls_and_no_probe(cluster, agent):
    lab = cluster.lab
    proxy = lab.spawn(sys.executable, "-c", PROXY, log="proxy")
    variables = [
        f"{name}=127.0.0.1:3128" for name in ("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy")
    ]
    probed = {"readinessProbe": {"httpGet": {"path": "/hostname", "port": 80}, "periodSeconds": 1}}
    agent.program = ("env", *variables, "NO_PROXY=192.0.2.0/24", *NODEAGENT)
    agent.start(settings={})
    cluster.run_pod(pod("probed", "httpd -f -h /etc", container=probed))
    cluster.wait_for_pod("probed")
    assert set(lab.log("proxy").splitlines()) == {f"CONNECT {NODE_IP}:{API_PORT} HTTP/1.1"}
    agent.stop()
    proxy.kill()

    agent.program = ("env", *variables, f"NO_PROXY={NODE_IP}/24", *NODEAGENT)
    agent.start()
    cluster.run_pod(pod("direct", hostNetwork=True))
    cluster.wait_for_pod("direct")


def test_an_embedded_client_pair_is_stored_while_the_api_server_is_down(cluster, agent):
    lab = cluster.lab
    text = cluster.kubeconfig_for("system:node:lab", "system:nodes")
    user = yaml.safe_load(text)["users"][0]["user"]
    lab.write(NODE_KUBECONFIG, text)
    cluster.stop_api_server()
    agent.start(settings={"rotateCertificates": True})
    stored = lab.run("cat", "/var/lib/kubelet/pki/kubelet-client-current.pem").stdout.encode()
    assert stored == b"".join(
        base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")
    )
    cluster.start_api_server()
    requests = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
    wait_until(lambda: cluster.get(requests)["items"], "the request for a new pair", 60)
