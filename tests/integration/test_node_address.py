"""The node's address on real interfaces, while they change."""

import ssl

from nodeagent.lab import ports
from nodeagent.testing import pod, wait_until


def test_the_address_follows_the_name_the_route_and_lo_into_pods_and_the_certificate(lab, agent):
    def ip(*lines):
        lab.run("ip", "-batch", "-", stdin="\n".join([*lines, ""]).encode())

    def wait_for(address):
        def is_there(found):
            ready = next(each for each in found["status"]["conditions"] if each["type"] == "Ready")
            ips = (found["status"].get("hostIP"), found["status"].get("podIP"))
            return ips == (address, address) and ready["status"] == "True"

        agent.wait_for_pod("web", is_there)

    hosts = lab.path("/etc/hosts")
    hosts.write_text("127.0.0.1 localhost\n127.0.1.1 lab\n")
    ip("address flush dev eth0")
    probe = {"readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 1}}
    lab.add_manifest("web", pod("web", "httpd -f -p 8080", probe, hostNetwork=True))
    agent.start(settings={"nodeStatusUpdateFrequency": "1s"})
    assert "the node has no address" in agent.cli("status").stderr

    ip("address add 10.251.0.5/24 dev eth0", "route replace default dev eth0")
    wait_for("10.251.0.5")
    ip(
        "address add 169.254.7.2/24 dev eth0",
        "address add 10.252.0.9/32 dev lo",
        "address del 10.251.0.5/24 dev eth0",
    )
    wait_for("10.252.0.9")
    ip("address add 10.253.0.3/32 dev lo")
    hosts.write_text("127.0.0.1 localhost\n10.253.0.3 lab\n")
    wait_for("10.253.0.3")

    def serves_under_it():
        trusting = ssl.create_default_context(cafile=lab.path("/var/lib/kubelet/pki/kubelet.crt"))
        with ports.connect(lab.pid, 10250, timeout=10) as peer:
            trusting.wrap_socket(peer, server_hostname="10.253.0.3").close()
        return True

    wait_until(serves_under_it, "a certificate for the new address")
