"""`kubeadm join`, with the agent in the kubelet's place, and the certificates that follow."""

import shlex
import ssl
import stat

import pytest

from nodeagent.cluster.certificates.signing import REQUESTS
from nodeagent.cluster.node.lease import LEASES
from nodeagent.lab.blueprint import CONTAINERD_SOCKET, NODE_IP
from nodeagent.lab.cluster_files import API_PORT, AUTHORITY, NODE_KUBECONFIG
from nodeagent.testing import LabAgent, pod, wait_until

BOOTSTRAP = "/etc/kubernetes/bootstrap-kubelet.conf"
CURRENT = "/var/lib/kubelet/pki/kubelet-client-current.pem"
# As kubeadm's systemd drop-in has them.
UNIT_FLAGS = (
    f"--bootstrap-kubeconfig={BOOTSTRAP}",
    f"--kubeconfig={NODE_KUBECONFIG}",
    "--config=/var/lib/kubelet/config.yaml",
)


@pytest.fixture(scope="module")
def joined(cluster):
    """The agent and its flags."""
    # The signer dates certificates 5 minutes back, so one with this life is due for renewal at once.
    cluster.start_controllers("--cluster-signing-duration=33s")
    cluster.allow_joining()
    admin = "--kubeconfig=/etc/kubernetes/super-admin.conf"
    command = cluster.lab.run("kubeadm", "token", "create", "--print-join-command", admin).stdout
    assert f"{NODE_IP}:{API_PORT}" in command
    node = cluster.add_node(enrolled=False)
    options = ("--skip-phases=preflight", f"--cri-socket=unix://{CONTAINERD_SOCKET}")
    kubeadm = node.spawn(*shlex.split(command), *options, log="kubeadm")
    wait_until(
        lambda: "Starting the kubelet" in node.log("kubeadm"), "kubeadm to write the kubelet's files", 90
    )
    variable = node.path("/var/lib/kubelet/kubeadm-flags.env").read_text()
    flags = (*UNIT_FLAGS, *shlex.split(variable)[0].partition("=")[2].split())
    agent = LabAgent(node).start(*flags)
    assert kubeadm.wait(90) == 0
    return agent, flags


def credentials_used(cluster):
    calls = [call for call in cluster.audit() if call["user"]["username"] == "system:node:lab2"]
    renewals = [call for call in calls if call.get("objectRef", {}).get("resource") == "leases"]
    return {call["user"]["extra"]["authentication.kubernetes.io/credential-id"][0] for call in renewals}


def test_kubeadm_joins_the_agent_with_its_own_files_and_flags(cluster, joined):
    agent, _ = joined
    assert "This node has joined the cluster" in agent.lab.log("kubeadm")
    cluster.wait_for_node("lab2")
    assert CURRENT in agent.lab.path(NODE_KUBECONFIG).read_text()
    assert stat.S_IMODE(agent.lab.path(NODE_KUBECONFIG).stat().st_mode) == 0o600
    assert agent.lab.run("stat", "-Lc%a", CURRENT).stdout == "600\n"
    assert "PRIVATE KEY" not in agent.log


def test_the_client_certificate_is_rotated_without_a_restart(cluster, joined):
    agent, _ = joined
    wait_until(lambda: len(credentials_used(cluster)) > 1, "a lease renewed with a second certificate", 60)
    wait_until(lambda: agent.log.count("Got a client certificate") > 2, "a third certificate", 60)
    dated = agent.lab.path(CURRENT).parent.glob("kubelet-client-2*.pem")
    assert len(list(dated)) <= 3  # the newest two, and one that may be arriving


def test_after_a_restart_it_needs_no_bootstrap_file_and_gets_a_serving_certificate(cluster, joined):
    agent, flags = joined
    assert not agent.lab.path(BOOTSTRAP).exists()
    agent.stop()
    agent.start(*flags, settings={"serverTLSBootstrap": True})

    def pending():
        requests = cluster.get(f"{REQUESTS}?fieldSelector=spec.signerName=kubernetes.io/kubelet-serving")
        return requests["items"]

    name = wait_until(pending, "a request for a serving certificate", 60)[0]["metadata"]["name"]
    agent.wait_for_log(f"kubectl certificate approve {name}")
    cluster.kubectl("certificate", "approve", name)
    verifying = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    verifying.load_verify_locations(cluster.lab.path(AUTHORITY))
    answer = wait_until(lambda: agent.get("/healthz", port=10250, tls=verifying), "a trusted certificate", 60)
    assert answer.status == 401
    agent.stop()


def test_a_bootstrap_waits_for_the_api_server_while_static_pods_run(cluster, joined):
    node = cluster.add_node(enrolled=False)
    admin = "--kubeconfig=/etc/kubernetes/super-admin.conf"
    token = cluster.lab.run("kubeadm", "token", "create", admin).stdout.strip()
    node.write("/etc/kubernetes/ca.crt", cluster.lab.path(AUTHORITY).read_bytes())
    server = {"server": f"https://{NODE_IP}:{API_PORT}", "certificate-authority": "ca.crt"}
    node.write(
        BOOTSTRAP,
        {
            "clusters": [{"name": "c", "cluster": server}],
            "users": [{"name": "u", "user": {"token": token}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        },
    )
    node.add_manifest("early", pod("early"))
    node.run("ip", "route", "add", "unreachable", NODE_IP, "table", "local")
    agent = LabAgent(node).start(*UNIT_FLAGS[:2])
    agent.wait_for_pod("early", timeout=60)
    agent.wait_for_log("Cannot get a client certificate: cannot reach the API server")
    node.run("ip", "route", "del", "unreachable", NODE_IP, "table", "local")
    cluster.wait_for_node("lab3")
    cluster.wait_for(f"{LEASES}/lab3")
    assert token.partition(".")[2] not in agent.log
