"""One HTTP request over a socket that is already connected, wherever that socket leads."""

import http.client
import json
import socket
import ssl
from dataclasses import dataclass


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        assert self.status == 200, f"status {self.status}: {self.text}"
        return json.loads(self.body)


def request(connected, path, method="GET", body=None, headers=None):
    connection = http.client.HTTPConnection("localhost")
    connection.sock = connected
    try:
        connection.request(method, path, body, headers or {})
        answer = connection.getresponse()
        return Response(answer.status, answer.headers, answer.read())
    finally:
        connection.close()


def unix_socket(path, timeout=30):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def unverified_tls():
    """A client context that accepts a self-signed server. Add a client certificate with load_cert_chain."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
