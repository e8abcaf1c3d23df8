"""Asks a running agent or fleet, over its socket. See docs/python.md.

Every call blocks, and raises Refusal if nothing answers or the answer is no.
"""

import contextlib
import http.client
import json
import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from nodeagent.config import places
from nodeagent.fleet.answers import FLEET, Action, FleetOrder, FleetOutcome, FleetStatus
from nodeagent.model.event import Event
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.model.retry import RetryAnswer
from nodeagent.model.topology import TopologyReport
from nodeagent.model.volume import VolumeReport, VolumesAnswer
from nodeagent.pressure.reports import PressureReport
from nodeagent.server.answers import API, NODE_HEADER, EventsAnswer, PodsAnswer, StatusAnswer, TopAnswer
from nodeagent.server.socket_path import short_path, spare_socket_path

if TYPE_CHECKING:
    from nodeagent.explain.explanation import Explanation
    from nodeagent.images.reports import ImagesReport, RoundReport

__all__ = ["AgentClient", "FleetClient", "Refusal", "Refused"]

T = TypeVar("T")
SocketPath = str | os.PathLike[str] | None

READ_BYTES = 1 << 16
LONG_SECONDS = 1800  # for a round of image collection, or the removal of many nodes


class Refused(Refusal):
    """The agent has answered, and not with 200."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(Problem(text.strip() or f"HTTP {status}"))
        self.status = status


class Connection:
    """Finds the socket anew for each request, so that it outlasts a restart of the agent."""

    def __init__(self, candidates: Sequence[str], node: str | None = None) -> None:
        if node is not None and not (node and node.isascii() and node.isprintable()):
            raise UsageError(Problem(f"{node!r} is not a node's name", field="--node"))
        self._candidates, self._headers = candidates, {} if node is None else {NODE_HEADER: node}

    def find(self) -> str:
        """The path of the socket that answers."""
        peer, where = _connect(self._candidates)
        peer.close()
        return where

    def request(
        self, path: str, method: str = "GET", body: bytes | None = None, timeout: float | None = 30
    ) -> bytes:
        """Any route of the agent's, the kubelet's too."""
        return b"".join(self.chunks(path, method, body, timeout))

    def lines(self, path: str) -> Iterator[list[bytes]]:
        """The lines of an answer that may take for ever, with their ends, in batches as they arrive."""
        begun: list[bytes] = []
        for chunk in self.chunks(path, "GET", None, None):
            ended, newline, rest = chunk.rpartition(b"\n")
            if newline:
                yield [line + newline for line in b"".join((*begun, ended)).split(newline)]
                begun.clear()
            begun.append(rest)
        if last := b"".join(begun):
            yield [last]

    def chunks(self, path: str, method: str, body: bytes | None, timeout: float | None) -> Iterator[bytes]:
        peer, where = _connect(self._candidates)
        peer.settimeout(timeout)
        with contextlib.closing(http.client.HTTPConnection("nodeagent")) as connection:
            connection.sock = peer
            try:
                connection.request(method, path, body, self._headers)
                response = connection.getresponse()
                if response.status != 200:
                    raise Refused(response.status, response.read().decode(errors="replace"))
                while chunk := response.read1(READ_BYTES):
                    yield chunk
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
            except TimeoutError:
                raise Refusal(
                    Problem(f"no answer within {timeout:g} s", "See the agent's log.", where)
                ) from None
            except (OSError, http.client.HTTPException):
                raise Refusal(Problem("the answer broke off", "Is the agent still running?", where)) from None


class AgentClient(Connection):
    """One agent, or with `node` one node of a fleet. Without a socket it looks where the commands do."""

    def __init__(
        self, socket: SocketPath = None, *, root_dir: str | None = None, node: str | None = None
    ) -> None:
        super().__init__(_candidates(socket, root_dir, prefers_fleet=node is not None), node)

    def status(self) -> StatusAnswer:
        return decode(self.request(f"{API}/status"), StatusAnswer)

    def pods(self) -> PodsAnswer:
        return decode(self.request(f"{API}/pods"), PodsAnswer)

    def top(self) -> TopAnswer:
        return decode(self.request(f"{API}/top"), TopAnswer)

    def events(self) -> tuple[Event, ...]:
        return decode(self.request(f"{API}/events"), EventsAnswer).events

    def images(self) -> "ImagesReport":
        from nodeagent.images.reports import ImagesReport  # late, as below: every command loads this module

        return decode(self.request(f"{API}/images"), ImagesReport)

    def volumes(self) -> tuple[VolumeReport, ...]:
        return decode(self.request(f"{API}/volumes"), VolumesAnswer).volumes

    def topology(self) -> TopologyReport:
        return decode(self.request(f"{API}/topology"), TopologyReport)

    def why(self, name: str = "node") -> "Explanation":
        from nodeagent.explain.explanation import Explanation

        return decode(self.request(f"{API}/why?{urlencode({'name': name})}"), Explanation)

    def retry(self, pod: str) -> RetryAnswer:
        """Ends the pod's back-offs."""
        return decode(self.request(f"{API}/retry?{urlencode({'name': pod})}", "POST"), RetryAnswer)

    def gc(self, dry_run: bool = False) -> "RoundReport":
        from nodeagent.images.reports import RoundReport

        return decode(
            self.request(f"{API}/gc?dryRun={json.dumps(dry_run)}", "POST", None, LONG_SECONDS), RoundReport
        )

    def logs(self, pod: str, container: str, namespace: str = "default", previous: bool = False) -> str:
        place = "/".join(quote(part, safe="") for part in (namespace, pod, container))
        return self.request(f"/containerLogs/{place}?previous={json.dumps(previous)}").decode(
            errors="replace"
        )

    def pressure(self) -> PressureReport:
        return decode(self.request(f"{API}/pressure"), PressureReport)

    def set_pressure(self, figures: Mapping[str, str], seconds: float | None = None) -> PressureReport:
        """Such as {"imagefs.available": "8%"}. What the agent then removes or evicts is real."""
        query = {"set": _pairs(figures)} | ({} if seconds is None else {"for": (f"{seconds:f}s",)})
        path = f"{API}/pressure/overrides?{urlencode(query, doseq=True)}"
        return decode(self.request(path, "POST"), PressureReport)

    def clear_pressure(self) -> PressureReport:
        return decode(self.request(f"{API}/pressure/overrides", "DELETE"), PressureReport)


class FleetClient(Connection):
    """An order concerns the nodes that are named or selected, and is undone after `seconds`."""

    def __init__(self, socket: SocketPath = None) -> None:
        super().__init__(_candidates(socket, None, prefers_fleet=True))

    def node(self, name: str) -> AgentClient:
        return AgentClient(self._candidates[0], node=name)

    def status(self) -> FleetStatus:
        return decode(self.request(FLEET), FleetStatus)

    def wait_until_ready(self, timeout: float = 120) -> FleetStatus:
        """Until every node that is running is Ready at the API server. Raises TimeoutError."""
        deadline = time.monotonic() + timeout
        while True:
            status = self.status()
            late = [node for node in status.nodes if node.state in ("running", "failed") and not node.ready]
            if not late:
                return status
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"{len(late)} nodes are not Ready, such as {late[0].name}. {late[0].problem}"
                )
            time.sleep(0.2)

    def scale(self, count: int, group: str = "", seconds: float | None = None) -> FleetOutcome:
        return self._give("scale", FleetOrder((group,) if group else (), count=count), seconds)

    def stop(self, *names: str, selector: str = "", seconds: float | None = None) -> FleetOutcome:
        return self._give("stop", FleetOrder(names, selector), seconds)

    def start(self, *names: str, selector: str = "", seconds: float | None = None) -> FleetOutcome:
        """It ends a partition too."""
        return self._give("start", FleetOrder(names, selector), seconds)

    def reboot(self, *names: str, selector: str = "", seconds: float | None = None) -> FleetOutcome:
        return self._give("reboot", FleetOrder(names, selector), seconds)

    def partition(self, *names: str, selector: str = "", seconds: float | None = None) -> FleetOutcome:
        return self._give("partition", FleetOrder(names, selector), seconds)

    def heal(self, *names: str, selector: str = "") -> FleetOutcome:
        return self._give("partition", FleetOrder(names, selector, clear=True), None)

    def set_pressure(
        self, figures: Mapping[str, str], *names: str, selector: str = "", seconds: float | None = None
    ) -> FleetOutcome:
        return self._give("pressure", FleetOrder(names, selector, figures=_pairs(figures)), seconds)

    def clear_pressure(self, *names: str, selector: str = "") -> FleetOutcome:
        return self._give("pressure", FleetOrder(names, selector, clear=True), None)

    def order(self, action: Action, order: FleetOrder) -> bytes:
        """The JSON of a FleetOutcome."""
        return self.request(f"{FLEET}/{action}", "POST", msgspec.json.encode(order), LONG_SECONDS)

    def _give(self, action: Action, order: FleetOrder, seconds: float | None) -> FleetOutcome:
        timed = msgspec.structs.replace(order, duration=None if seconds is None else f"{seconds:f}s")
        outcome = decode(self.order(action, timed), FleetOutcome)
        if outcome.problems:
            raise Refusal(*outcome.problems)
        return outcome


def decode(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError as error:
        remedy = "If nodeagent was upgraded, restart the agent."
        raise Refusal(
            Problem(f"the agent's answer is not what this command expects ({error})", remedy)
        ) from None


def _pairs(figures: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(f"{signal}={value}" for signal, value in figures.items())


def _candidates(socket: SocketPath, root_dir: str | None, prefers_fleet: bool) -> list[str]:
    """Someone who names an agent never gets another: `gc` removes things."""
    if socket:
        return [os.fspath(socket)]
    beside_root = places.socket_path(places.state_dir(root_dir or places.ROOT_DIR))
    if root_dir:
        return [beside_root]
    if named := os.environ.get("NODEAGENT_SOCKET"):
        return [named]
    is_mine, fleet = _is_mine(places.user_run_dir()), places.fleet_socket_path()
    if prefers_fleet:  # an agent of an earlier release would take no notice of the node's name
        if not is_mine and os.path.lexists(places.user_run_dir()):
            raise Refusal(Problem("belongs to another user", "Name the --socket.", places.user_run_dir()))
        return [fleet]
    own = [os.path.join(places.user_run_dir(), "lab.sock"), places.simulated_socket_path(), fleet]
    return [beside_root, places.socket_path(places.OBSERVER_STATE_DIR), *(own if is_mine else ())]


def _spare_for(path: str) -> list[str]:
    return [spare_socket_path(path)] if _is_mine(places.user_run_dir()) else []


def _is_mine(directory: str) -> bool:
    """Under /tmp, another user could have made it."""
    try:
        return os.lstat(directory).st_uid == os.geteuid()
    except OSError:
        return False


def _connect(paths: Sequence[str]) -> tuple[socket.socket, str]:
    forbidden = []
    for path in (each for usual in paths for each in (usual, *_spare_for(usual))):
        peer = socket.socket(socket.AF_UNIX)
        peer.settimeout(5)
        try:
            with short_path(path) as address:
                peer.connect(address)
        except OSError as error:  # absent, or left behind by an agent that was killed
            peer.close()
            if isinstance(error, PermissionError):
                forbidden.append(path)
        else:
            return peer, path
    if forbidden:
        remedy = "Only the user who runs the agent may ask it: try sudo."
        raise Refusal(Problem("permission denied", remedy, forbidden[0]))
    message = f"no agent is running: nothing answers at {paths[0]}"
    message += " or the other usual places" if len(paths) > 1 else ""
    remedy = (
        "Start one (nodeagent, nodeagent lab, nodeagent --simulated), or name its --socket or --root-dir."
    )
    if paths[0] == places.fleet_socket_path():
        message = f"no fleet is running: nothing answers at {paths[0]}"
        remedy = "Start one (nodeagent fleet), or name its --socket."
    raise Refusal(Problem(f"{message}.\n{remedy}"))
