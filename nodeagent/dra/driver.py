"""The DRA drivers that are registered on this node, and the calls to them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from typing import Any

from prometheus_client import Histogram

from nodeagent.dra.claims import HeldClaim
from nodeagent.dra.cluster import DraFault
from nodeagent.journal import Journal
from nodeagent.model.causes import rpc_error
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem
from nodeagent.plugins.seam import PluginAway, PluginChannel, PluginFailure, Rpc
from nodeagent.plugins.stubs import dra_pb2 as pb

SERVICE_PREFIX = "k8s.io.kubelet.pkg.apis.dra."
V1 = "v1.DRAPlugin"
PREPARE = Rpc(
    SERVICE_PREFIX + V1,
    "NodePrepareResources",
    pb.NodePrepareResourcesRequest,
    pb.NodePrepareResourcesResponse,
)
UNPREPARE = Rpc(
    SERVICE_PREFIX + V1,
    "NodeUnprepareResources",
    pb.NodeUnprepareResourcesRequest,
    pb.NodeUnprepareResourcesResponse,
)
CALL_SECONDS = 45  # the kubelet's
LATE_SECONDS = 10


class DraDrivers:
    def __init__(self, seconds: Histogram, journal: Journal, on_arrival: Callable[[str], None]) -> None:
        self._seconds, self._journal, self.on_arrival = seconds, journal, on_arrival
        # Each channel with its service. The newest comes first: in a rolling update there are two.
        self._endpoints: dict[str, list[tuple[PluginChannel, str]]] = {}
        self._under_way: list[tuple[str, str, float]] = []  # the driver, the call, and since when

    @asynccontextmanager
    async def register(self, name: str, channel: PluginChannel, service: str = V1) -> AsyncIterator[None]:
        """It owns the channel."""
        async with aclosing(channel):
            self._endpoints.setdefault(name, []).insert(0, (channel, service))
            try:
                self._journal.normal(NODE, "DRADriverRegistered", f"The DRA driver {name} has registered")
                self.on_arrival(name)
                yield
            finally:
                self._endpoints[name].remove((channel, service))
                if not self._endpoints[name]:
                    del self._endpoints[name]

    def require(self, name: str) -> None:
        if name not in self._endpoints:
            raise DraFault(f"DRA driver {name} is not registered. Start it on this node")

    def problems(self) -> list[Problem]:
        overdue = asyncio.get_running_loop().time() - LATE_SECONDS
        late = {(name, call) for name, call, began in self._under_way if began < overdue}
        remedy = "Look at its log. Only the pods with its claims wait."
        return [
            Problem(f"The DRA driver {name} has not answered {call} for over {LATE_SECONDS} s", remedy)
            for name, call in sorted(late)
        ]

    async def ask(self, name: str, rpc: Rpc[Any, Any], claims: Sequence[HeldClaim]) -> dict[str, Any]:
        """The answers by the claims' UIDs, for `result_of`. Raises DraFault."""
        self.require(name)
        request = rpc.request(
            claims=[pb.Claim(namespace=c.namespace, name=c.name, uid=c.uid) for c in claims]
        )
        for channel, service in list(self._endpoints[name]):
            try:
                answer = await self._call(
                    name, channel, replace(rpc, service=SERVICE_PREFIX + service), request
                )
                return dict(answer.claims)
            except PluginFailure as failure:
                error = rpc_error(failure.code, failure.details)
                if not isinstance(failure, PluginAway):
                    break
        raise DraFault(f"{rpc.name}: {error}. {_look_at(name)}")

    async def _call(self, name: str, channel: PluginChannel, rpc: Rpc[Any, Any], request: Any) -> Any:
        now = asyncio.get_running_loop().time
        began, code = now(), "Canceled"
        self._under_way.append(call := (name, rpc.name, began))
        try:
            async with asyncio.timeout(CALL_SECONDS):
                answer = await channel.unary(rpc, request, wait_for_ready=False)
            code = "OK"
            return answer
        except TimeoutError:
            code = "DeadlineExceeded"
            raise PluginFailure(f"no answer within {CALL_SECONDS} s", code) from None
        except PluginFailure as failure:
            code = failure.code
            raise
        finally:
            self._under_way.remove(call)
            self._seconds.labels(name, code, f"/{rpc.service}/{rpc.name}").observe(now() - began)


def result_of(claim: HeldClaim, answers: dict[str, Any], driver: str, rpc: Rpc[Any, Any]) -> Any:
    """Raises DraFault."""
    if (result := answers.get(claim.uid)) is None:
        raise DraFault(f"{rpc.name} skipped 1 ResourceClaims: {claim.name}. {_look_at(driver)}")
    if result.error:
        raise DraFault(
            f"{rpc.name} failed for ResourceClaim {claim.name}: {result.error}. {_look_at(driver)}"
        )
    return result


def _look_at(driver: str) -> str:
    return f"Look at the log of the driver {driver}"
