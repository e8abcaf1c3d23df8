"""Reaches the ports of a lab's loopback from the host."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from nodeagent.lab import kernel

LOOPBACK = "127.0.0.1"


def connect(lab_pid: int, port: int, host: str = LOOPBACK, timeout: float | None = None) -> socket.socket:
    def from_inside() -> socket.socket:
        with open(f"/proc/{lab_pid}/ns/net", "rb") as namespace:
            kernel.join_network(namespace.fileno())
        return socket.create_connection((host, port), timeout)

    # A socket stays in the network that it was made in; the thread that went there is thrown away.
    with ThreadPoolExecutor(max_workers=1) as thread:
        return thread.submit(from_inside).result()


class PublishedPort:
    """Relays a port of the host's loopback to the lab: the `preferred` one if it is free, else any."""

    def __init__(self, lab_pid: int, lab_port: int, preferred: int) -> None:
        self._lab_pid, self._lab_port = lab_pid, lab_port
        try:
            self._listener = socket.create_server((LOOPBACK, preferred))
        except OSError:
            self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)  # wakes accept(), which close() alone does not
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with client, suppress(OSError), connect(self._lab_pid, self._lab_port) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upstream = threading.Thread(target=_copy, args=(client, server), daemon=True)
            upstream.start()
            _copy(server, client)
            upstream.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
