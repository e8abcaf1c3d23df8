"""Builds a fleet in dependency order, on a cluster that answers, and takes it down again."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from nodeagent import __version__
from nodeagent.agent.duties import Duties, Loop
from nodeagent.cluster.api.client import ApiClient, RestClient
from nodeagent.cluster.api.errors import ApiError, Forbidden, NotFound
from nodeagent.cluster.api.seam import ApiServer
from nodeagent.cluster.api.transport import HttpApiServer
from nodeagent.cluster.auth.credentials import Credentials
from nodeagent.config import places
from nodeagent.config.load import Config
from nodeagent.config.settings import ServerSettings
from nodeagent.fleet.answers import FleetStatus
from nodeagent.fleet.link import NodeLink
from nodeagent.fleet.members import ApiAccess, Members
from nodeagent.fleet.node import FleetNode
from nodeagent.fleet.node_config import GroupConfig, Placement, node_config
from nodeagent.fleet.orders import Orders, no_such_node
from nodeagent.fleet.ownership import Claim, ClaimLost, Roster
from nodeagent.fleet.plan import FLEET_LABEL, SHARD_LABEL, FleetPlan, Shard, group_of
from nodeagent.fleet.resource_slices import remove_slices
from nodeagent.fleet.routes import fleet_routes
from nodeagent.fleet.serving import FleetServer, node_routes
from nodeagent.fleet.shared_api import SharedApi
from nodeagent.fleet.storage import DRIVER
from nodeagent.host.addressing import is_routable
from nodeagent.host.children import Subprocesses
from nodeagent.host.clock import SystemClock
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.lab.ports import LOOPBACK
from nodeagent.lab.provisioner import Provisioner
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.listeners import owner_socket
from nodeagent.server.tls import ServingTls
from nodeagent.sim.identity import LONE_NODE
from nodeagent.waiting import Live, end_task

CLIENT_CA = "client-ca.crt"  # in the fleet's folder
_AUTHENTICATION = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
_FILES_LIKE_A_KUBELET = 9  # a port, four watches, and a connection for each pool of calls


class FleetOptions(Struct, frozen=True):
    plan: FleetPlan
    counts: dict[str, int]
    flags: tuple[str, ...]  # the kubelet's, without --kubeconfig
    kubeconfig: str = ""  # empty: a private cluster
    shard: Shard = Shard()
    taint: bool = True
    load_like_kubelets: bool = False


@dataclass(frozen=True)
class RunningFleet:
    members: Members
    orders: Orders
    socket_path: str
    warnings: list[Problem]


@contextlib.asynccontextmanager
async def running_fleet(
    options: FleetOptions,
    groups: Mapping[str, GroupConfig],
    credentials: Credentials,
    folder: Path,
    say: Callable[[str], None],
) -> AsyncIterator[RunningFleet]:
    """It has no node yet. On the way out, a cluster that is not private loses the Nodes. Raises Refusal."""
    plan, shard, is_private = options.plan, options.shard, not options.kubeconfig
    first = next(iter(groups.values()))
    marks = {FLEET_LABEL: plan.name, SHARD_LABEL: str(shard)}
    api_url = (await credentials.current()).config.server
    address = LOOPBACK if is_private else await _address(first.config, credentials.host, api_url)
    placement = Placement(marks, address, options.taint and not is_private, is_private)
    # The group is not on the stack: a second cancellation would make the exception its own context there.
    async with HttpApiServer(credentials) as real, asyncio.TaskGroup() as tasks, AsyncExitStack() as held:
        socket_path, bound = _open_socket(held, first.config)
        shared = SharedApi(real, lambda name: group_of(name) in groups and shard.has(name), tasks)
        held.callback(shared.close)

        def start(**loops: Loop) -> None:
            held.push_async_callback(end_task, tasks.create_task(Duties(loops).run()))

        roster, claim = Roster(shared, marks), Claim(RestClient(real, "claim", 0, 0), plan.name, str(shard))
        start(roster=roster.run)
        try:
            await roster.listed()
            (folder / CLIENT_CA).write_bytes(await _client_authority(RestClient(real, "", 0, 0), credentials))
            await claim.take(say)
            if not is_private:
                held.push_async_callback(_leave, claim, roster, marks, say)
                await remove_slices(real, marks, bool(plan.dra_drivers))  # what a killed process has left
        except ApiError as error:
            remedy = "A fleet needs wide rights; configs/fleet/rbac.yaml has them." * isinstance(
                error, Forbidden
            )
            raise Refusal(Problem(f"cannot use this cluster: {error}", remedy, options.kubeconfig)) from None
        tls = await _serving_tls(groups, address, folder, credentials.host)
        start(
            claim=claim.keep, **{f"tls-{index}": each.follow for index, each in enumerate(set(tls.values()))}
        )
        server = _server(options, first.config, address, tls)
        access = ApiAccess(
            urlsplit(api_url).netloc.rpartition("@")[2], _connector(options, shared, credentials)
        )
        members = Members(plan, groups, shard, placement, access, roster, server, tasks)
        orders = Orders(plan, shard, members)
        warnings = list[Problem](
            dict.fromkeys(each for group in groups.values() for each in group.config.warnings)
        )
        if not (is_private or is_routable(address)):
            message = f"the nodes are at {address}, which an API server's node proxy refuses"
            warnings.append(Problem(message, "Give --node-ip another address of this machine."))

        def status() -> FleetStatus:
            nodes = tuple(members.describe(name, orders.until(name)) for name in members.nodes)
            shown = f"{shard.index}/{shard.count}" if shard.count > 1 else ""
            kubeconfig = first.config.settings.cluster.kubeconfig
            problems = (*shared.problems(), *credentials.problems(), *warnings)
            return FleetStatus(plan.name, __version__, shown, kubeconfig, members.counts, nodes, problems)

        # Never run: it only shows which routes a node has.
        config = node_config(first, 0, LONE_NODE, 0, placement)
        sample = FleetNode(plan, first, config, LONE_NODE, NodeLink(shared, "", "", marks), {})
        routes = node_routes(sample, await sample.build_agent())
        await server.start(
            routes, fleet_routes(status, orders), lambda name: no_such_node(name, members, shard)
        )
        held.push_async_callback(server.stop)
        held.push_async_callback(lambda: members.end(list(members.nodes)))
        provisioner = Provisioner(
            ApiClient(real, 0, 0, Random()), DRIVER, lambda name: members.disks.pop(name, None)
        )
        start(provisioner=provisioner.run, orders=orders.run, socket=lambda: server.serve_socket(bound))
        yield RunningFleet(members, orders, socket_path, warnings)


async def _leave(claim: Claim, roster: Roster, marks: dict[str, str], say: Callable[[str], None]) -> None:
    if names := sorted(roster.to_remove):
        say(f"Removing {len(names)} Nodes and their pods. Another Ctrl-C leaves the rest in the cluster.")
    try:
        await claim.check()
        await roster.remove(names)
        await claim.give_up()
    except ClaimLost:
        return
    except (ApiError, asyncio.CancelledError) as error:
        selector = ",".join(f"{key}={value}" for key, value in marks.items())
        remedy = f"Start this fleet again, or run: kubectl delete nodes -l {selector}"
        raise Refusal(Problem(f"cannot remove the Nodes: {str(error) or 'interrupted'}", remedy)) from None


def _connector(
    options: FleetOptions, shared: SharedApi, credentials: Credentials
) -> Callable[[], tuple[ApiServer, AbstractAsyncContextManager[object]]]:
    def connect() -> tuple[ApiServer, AbstractAsyncContextManager[object]]:
        if options.load_like_kubelets:
            own = HttpApiServer(credentials)
            return own, own
        return shared, contextlib.nullcontext()

    return connect


def _server(
    options: FleetOptions, config: Config, address: str, tls: Mapping[str, ServingTls]
) -> FleetServer:
    settings, chosen = config.settings.server, config.values.chosen
    files = _FILES_LIKE_A_KUBELET if options.load_like_kubelets else 1
    return FleetServer(
        settings.address if chosen("address") else address, settings.port * chosen("port"), tls, files
    )


def _open_socket(held: AsyncExitStack, config: Config) -> tuple[str, socket.socket]:
    """A second fleet of this user's gets one of its own."""
    if config.values.chosen("--socket"):
        path = config.settings.socket_path
    else:
        path = places.fleet_socket_path()
        with contextlib.suppress(Refusal):
            return path, held.enter_context(owner_socket(path))
        path = f"{path.removesuffix('.sock')}-{os.getpid()}.sock"
    return path, held.enter_context(owner_socket(path))


async def _address(config: Config, host: Host, api_url: str) -> str:
    """Where the API server is to find the nodes."""
    settings, url = config.settings, urlsplit(api_url)
    for given in (*settings.node_ips, settings.server.address):
        if given not in ("0.0.0.0", "::"):
            return given

    def towards_the_server() -> str:
        family, kind, *_, address = socket.getaddrinfo(url.hostname, url.port or 443, type=socket.SOCK_DGRAM)[
            0
        ]
        with socket.socket(family, kind) as probe:
            probe.connect(address)  # this sends nothing
            return str(probe.getsockname()[0])

    with contextlib.suppress(OSError):
        if is_routable(ours := await host.offload(towards_the_server)):
            return ours
    # A server on loopback may be in a container, as kind's is.
    return next(iter((*host.machine.addresses(), *host.machine.addressing.spare())), LOOPBACK)


async def _client_authority(api: RestClient, credentials: Credentials) -> bytes:
    """The cluster says which signs its clients. As a rule it is the one that has signed the API server."""
    with contextlib.suppress(NotFound, Forbidden):
        if published := (await api.get(_AUTHENTICATION)).get("data", {}).get("client-ca-file"):
            return str(published).encode()
    return (await credentials.current()).secrets.authority


async def _serving_tls(
    groups: Mapping[str, GroupConfig], address: str, folder: Path, host: Host
) -> dict[str, ServingTls]:
    """By group. Those with the same settings share one."""
    made: dict[ServerSettings, ServingTls] = {}
    for settings in dict.fromkeys(group.config.settings.server for group in groups.values()):
        own = replace(settings, cert_dir=str(folder / "pki"))
        if own.client_ca_file == str(folder / CLIENT_CA) and not (folder / CLIENT_CA).stat().st_size:
            own = replace(own, client_ca_file="")  # this cluster knows its callers by their tokens alone
        made[settings] = ServingTls(
            own, lambda: (address,), Live(""), host, Subprocesses(), Journal(SystemClock())
        )
        await made[settings].prepare()
    return {name: made[group.config.settings.server] for name, group in groups.items()}
