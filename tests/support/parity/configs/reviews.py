"""Stands in for an API server on a lab's loopback. It approves every review, and answers nothing else."""

import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from nodeagent.lab import kernel
from nodeagent.lab.cluster_files import API_PORT
from nodeagent.lab.ports import LOOPBACK

_APPROVALS = {
    "/apis/authentication.k8s.io/v1/tokenreviews": {
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenReview",
        "status": {"authenticated": True, "user": {"username": "reader"}},
    },
    "/apis/authorization.k8s.io/v1/subjectaccessreviews": {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "status": {"allowed": True},
    },
}
_UNAVAILABLE = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 503}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        approval = _APPROVALS.get(self.path.partition("?")[0])
        body = json.dumps(approval or _UNAVAILABLE).encode()
        self.send_response_only(201 if approval else 503)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_DELETE = do_PUT = do_PATCH = do_POST


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """Its clients are killed in the middle of their calls."""


@contextmanager
def approving(lab, certificate):
    def from_inside():
        with open(f"/proc/{lab.pid}/ns/net", "rb") as namespace:
            kernel.join_network(namespace.fileno())
        return _Server((LOOPBACK, API_PORT), _Handler)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with ThreadPoolExecutor(max_workers=1) as thread, thread.submit(from_inside).result() as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
