"""The section "Access"."""

import http.client

from nodeagent.lab import ports
from nodeagent.testing import kubelet, pod, wait_until
from nodeagent.testing.agent import TLS_PORT
from tests.support.certificates import Authority
from tests.support.parity.demos import alone

_CA_FILE = "/etc/kubernetes/clients.pem"


@alone(cluster=False)
def by_default(side):
    """With no word on access in any file."""
    settings = {name: value for name, value in kubelet.SETTINGS.items() if name != "readOnlyPort"}
    side.lab.write_drop_in("90-twins", settings)
    side.start()
    return {
        "anonymous": {path: side.get(path).status for path in ("/metrics", "/pods", "/configz")},
        "read_only_pods": side.lab.get(10255, "/pods").status,
    }


@alone()
def stream_by_get(side):
    """There is no such pod, so whoever is let through gets 404."""
    side.start(
        settings={"authentication": {"webhook": {"enabled": True}}, "authorization": {"mode": "Webhook"}}
    )

    def status(verb):
        rules = [{"apiGroups": [""], "resources": ["nodes/proxy"], "verbs": [verb]}]
        headers = {"Authorization": f"Bearer {side.cluster.token(verb, rules)}"}
        # The account is ready once it can use its right on another route.
        method = "GET" if verb == "get" else "POST"
        path = "/pods" if verb == "get" else "/run/default/absent/main"
        wait_until(
            lambda: side.get(path, method=method, headers=headers).status not in (401, 403), "its right"
        )
        return side.get("/exec/default/absent/main?command=true&output=1", headers=headers).status

    return {verb: status(verb) for verb in ("get", "create")}


@alone(cluster=False)
def callers(side):
    lab, first, second = side.lab, Authority("first"), Authority("second")
    lab.write(_CA_FILE, first.pem)
    lab.add_manifest("web", pod("web"))
    side.start(settings={"authentication": {"x509": {"clientCAFile": _CA_FILE}}})

    def run(**headers):
        return side.get("/run/default/web-lab/main?cmd=true", method="POST", headers=headers).status

    def connect(authority):
        connection = http.client.HTTPConnection("localhost")
        tls = authority.client("someone", lab.folder)
        connection.sock = tls.wrap_socket(ports.connect(lab.pid, TLS_PORT, timeout=30))
        return connection

    def ask(connection):
        try:
            connection.request("GET", "/healthz/ping")
            with connection.getresponse() as answer:
                answer.read()
                return answer.status
        except OSError:
            return "closed"

    def ask_once(authority):
        connection = connect(authority)
        try:
            return ask(connection)
        finally:
            connection.close()

    wait_until(lambda: run() == 200, "the pod to run a command", timeout=90)
    seen = {
        "origin": run(Origin="https://other.test"),
        "size": side.get("/healthz/ping", headers={"X-Padding": "x" * 70_000}).status,
        "other_authority": ask_once(second),
    }
    kept_open = connect(first)
    assert ask(kept_open) == 200
    lab.write(_CA_FILE, second.pem)
    wait_until(lambda: ask_once(second) == 200, "the new authority to count", timeout=80)
    seen["removed_authority"] = ask(kept_open)
    kept_open.close()
    return seen
