"""A fleet as a process: its folder, its cluster, signals, the log, and progress."""

import asyncio
import contextlib
import gc
import logging
import signal
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NoReturn, Protocol

from prometheus_client import disable_created_metrics

from nodeagent.agent.footprint import return_free_memory
from nodeagent.agent.log_format import configure_logging
from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.transport import HttpApiServer
from nodeagent.cluster.auth.credentials import Credentials
from nodeagent.cluster.auth.kubeconfig import load_kubeconfig
from nodeagent.config.settings import Settings
from nodeagent.fleet import control_plane
from nodeagent.fleet.build import CLIENT_CA, FleetOptions, RunningFleet, running_fleet
from nodeagent.fleet.node import current_node
from nodeagent.fleet.node_config import group_config
from nodeagent.host.children import Subprocesses
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.listeners import limit_open_files
from nodeagent.server.tls import shrink_tls_buffers
from nodeagent.waiting import first_of

LOOK_SECONDS = 0.2
# A fleet has millions of objects that last. Looking through all of them stops every node for seconds.
GC_THRESHOLDS = (20_000, 20, 100)


class Audience(Protocol):
    def say(self, text: str) -> None: ...

    def warn(self, problem: Problem) -> None: ...

    def progress(self, ready: int, total: int) -> None: ...

    def all_ready(self, nodes: int, kubeconfig: str, socket_path: str) -> None: ...


def run_fleet(options: FleetOptions, audience: Audience) -> None:
    """Returns after SIGINT, SIGTERM or SIGHUP. Raises Refusal."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    shrink_tls_buffers()
    with (
        tempfile.TemporaryDirectory(prefix="nodeagent-fleet-") as folder,
        contextlib.suppress(asyncio.CancelledError),
    ):
        try:
            asyncio.run(_run(options, audience, Path(folder)))
        except BaseExceptionGroup as group:
            refusals, rest = group.split(Refusal)
            if rest or not refusals:
                raise
            raise _first(refusals) from None


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _run(options: FleetOptions, audience: Audience, folder: Path) -> None:
    _end_on_signals()
    private = (
        None
        if options.kubeconfig
        else control_plane.PrivateControlPlane(folder, options.plan.control_plane_flags)
    )
    kubeconfig, pair = (private.kubeconfig, private.serving_pair) if private else (options.kubeconfig, "")
    flags = [*options.flags, f"--kubeconfig={kubeconfig}"]
    groups = {
        each.name: group_config(each, flags, str(folder / CLIENT_CA), pair) for each in options.plan.groups
    }
    settings, host = next(iter(groups.values())).config.settings, LinuxHost()
    _configure_logging(settings)
    limit_open_files(settings.server.max_open_files)
    async with AsyncExitStack() as held:
        if private:
            if problems := control_plane.obstacles():
                raise Refusal(*problems)
            audience.say("Starting a private control plane")
            held.push_async_callback(private.stop)
            await private.prepare()
        credentials = Credentials(host, SystemClock(), Subprocesses())
        await credentials.use(await host.offload(load_kubeconfig, host.files, kubeconfig))
        if private:
            async with HttpApiServer(credentials) as server:
                await private.start(RestClient(server, "", 0, 0), options.plan.dra_drivers)
        async with running_fleet(options, groups, credentials, folder, audience.say) as fleet:
            serving = _serve(
                fleet, options, audience, settings.cluster.kubeconfig, host.machine.release_memory
            )
            await first_of(serving, *([private.supervise()] if private else []))


async def _serve(
    fleet: RunningFleet,
    options: FleetOptions,
    audience: Audience,
    kubeconfig: str,
    release_memory: Callable[[], None],
) -> NoReturn:
    for warning in fleet.warnings:
        audience.warn(warning)
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    await fleet.orders.scale(options.counts)
    await _until_all_are_ready(fleet, audience)
    audience.all_ready(len(fleet.members.nodes), kubeconfig, fleet.socket_path)
    await return_free_memory(release_memory)


async def _until_all_are_ready(fleet: RunningFleet, audience: Audience) -> None:
    members, told = fleet.members, set[str]()
    while late := [name for name, node in members.nodes.items() if node.is_on and not members.is_ready(name)]:
        audience.progress(len(members.nodes) - len(late), len(members.nodes))
        problem = members.describe(late[0], "").problem
        if problem and (gist := problem[:20]) not in told:  # once, though it is worded anew for each try
            told.add(gist)
            audience.warn(Problem(problem, source=late[0]))
        await asyncio.sleep(LOOK_SECONDS)


def _end_on_signals() -> None:
    """The first begins the clean-up, and a second cuts that short."""
    loop, main_task = asyncio.get_running_loop(), asyncio.current_task()
    assert main_task is not None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
            loop.add_signal_handler(number, main_task.cancel)


def _configure_logging(settings: Settings) -> None:
    """Without -v only errors are shown: a thousand agents have much to say, and each keeps its own events."""
    configure_logging(settings)
    if not settings.verbosity:
        logging.getLogger("nodeagent").setLevel(logging.ERROR)

    def name_the_node(record: logging.LogRecord) -> bool:
        if node := current_node.get():
            record.fields = getattr(record, "fields", {}) | {"node": node}
        return True

    logging.getLogger().handlers[0].addFilter(name_the_node)
