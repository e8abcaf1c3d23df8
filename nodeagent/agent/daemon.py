"""The agent as a process: checks, lock, ports, signals and systemd."""

import asyncio
import contextlib
import gc
import logging
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from typing import NoReturn

from prometheus_client import CollectorRegistry, disable_created_metrics

from nodeagent import __version__
from nodeagent.agent.devices import add_devices
from nodeagent.agent.diagnosis import ReservationCheck, RuntimeDiagnosis, check_machine
from nodeagent.agent.folders import NodeFolders
from nodeagent.agent.footprint import return_free_memory
from nodeagent.agent.log_format import configure_logging
from nodeagent.agent.parts import Parts, Seams
from nodeagent.agent.reloading import Reloader
from nodeagent.agent.routes import all_routes
from nodeagent.agent.wiring import assemble
from nodeagent.config import places
from nodeagent.config.load import Config
from nodeagent.config.settings import Settings
from nodeagent.cri.client import CriRuntime
from nodeagent.host.clock import SystemClock
from nodeagent.host.connections import SocketNetwork
from nodeagent.host.files import UNWRITABLE
from nodeagent.host.linux import LinuxHost
from nodeagent.host.seam import Host, HungPath
from nodeagent.host.systemd_notify import notify, watchdog_interval
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.times import format_age
from nodeagent.server.server import Server
from nodeagent.waiting import Live, Wakeup

OpenSeams = Callable[[Settings, CollectorRegistry], AbstractAsyncContextManager[Seams]]

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def real_seams(settings: Settings, registry: CollectorRegistry) -> AsyncIterator[Seams]:
    host = LinuxHost()
    # containerd 1.7 would split its events between an observer and the kubelet.
    takes_events = settings.mode == "act"
    endpoints = (settings.runtime_endpoint, settings.image_endpoint)
    async with CriRuntime(*endpoints, settings.runtime_timeout, takes_events, registry) as runtime:
        yield Seams(runtime, host, SocketNetwork(), SystemClock(), host.files)


def run_agent(config: Config, argv: Sequence[str], open_seams: OpenSeams) -> None:
    """Returns after SIGTERM or SIGINT, which stop no pod. Raises Refusal."""
    configure_logging(config.settings)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_run(Live(config), argv, open_seams))
    log.info("Stopped; pods keep running")


async def _run(config: Live[Config], argv: Sequence[str], open_seams: OpenSeams) -> NoReturn:
    settings = config.value.settings
    reload_asked = _handle_signals()
    registry = CollectorRegistry()
    async with AsyncExitStack() as held:
        machine_problems = await check_machine(settings)
        seams = await held.enter_async_context(open_seams(settings, registry))
        await _lock(held, seams.host, settings)
        if settings.mode == "act":
            machine_problems += _adjust_oom_score(settings.oom_score_adj)
        parts = await assemble(Live(settings), seams, registry)
        if settings.mode == "act":
            await _add_folders(parts, seams.host)
        await add_devices(parts, seams)
        if settings.cluster.kubeconfig:
            # Late, so that a standalone node does without their memory.
            from nodeagent.agent.cluster import join_cluster
            from nodeagent.agent.cluster_pods import add_cluster_pods

            api = await join_cluster(parts, seams, held, registry)
            add_cluster_pods(parts, seams, api)
        reloader = Reloader(config, argv, seams.host, parts)
        diagnosis = RuntimeDiagnosis(settings, seams.runtime, parts.view, parts.journal)
        reservations = ReservationCheck(config, parts.node, seams.host, parts.journal)

        parts.problems += [parts.overrides.problems, lambda: reloader.problems, lambda: diagnosis.problems]
        parts.problems += [reservations.problems, lambda: map(_hung_path_problem, seams.host.hung_paths())]

        def warnings() -> list[Problem]:
            passing = [problem for source in parts.problems for problem in source()]
            return [*passing, *machine_problems, *config.value.warnings]

        routes = all_routes(parts, seams, config, registry, warnings)
        server = Server(
            settings.server,
            settings.socket_path,
            routes,
            [settings.node_name],
            parts.serving_pair,
            parts.reviewer,
            addresses=lambda: parts.node.value.ips,
            host=seams.host,
            journal=parts.journal,
        )
        await held.enter_async_context(server)
        parts.loops["server"] = server.supervise
        parts.problems.append(lambda: server.problems)
        files = ", ".join(config.value.files) or "no file"
        parts.journal.normal(
            NODE, "Starting", f"nodeagent {__version__} in mode {settings.mode}; read {files}"
        )
        said = {event.message for event in parts.journal.events()}
        for warning in map(str, warnings()):
            if warning not in said:
                parts.journal.warning(NODE, "ConfigWarning", warning)
        parts.loops |= {"reload": lambda: reloader.run(reload_asked), "diagnosis": diagnosis.run}
        parts.loops["memory"] = lambda: return_free_memory(seams.host.machine.release_memory)
        if interval := watchdog_interval():
            parts.loops["watchdog"] = lambda: _feed_watchdog(interval)
        gc.freeze()  # modules never become garbage, so collections need not walk them
        notify("READY=1\nSTATUS=waiting for the runtime")
        held.callback(notify, "STOPPING=1")
        await parts.run()
    raise AssertionError("unreachable")


async def _add_folders(parts: Parts, host: Host) -> None:
    folders = NodeFolders(host, parts.settings.value, parts.journal)
    await folders.check()
    parts.loops["folders"] = folders.run
    parts.problems.append(lambda: folders.problems)
    parts.root_dir_fault = lambda: folders.fault


def _hung_path_problem(hung: HungPath) -> Problem:
    remedy = "Mend or unmount the hung mount on the way to it. Only what needs this path waits."
    return Problem(f"has not answered for {format_age(hung.seconds)}", remedy, hung.path)


def _handle_signals() -> Wakeup:
    loop, main_task, reload_asked = asyncio.get_running_loop(), asyncio.current_task(), Wakeup()
    assert main_task is not None
    loop.add_signal_handler(signal.SIGHUP, reload_asked.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})  # cli/run.py has held it back until now
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, main_task.cancel)
    return reload_asked


async def _lock(held: AsyncExitStack, host: Host, settings: Settings) -> None:
    """An agent that acts locks --root-dir, wherever its state is kept.

    The folder can be locked on a full or read-only disk too. The file is what earlier releases lock.
    """
    observes = settings.mode == "observe"
    folder = settings.state_dir if observes else settings.root_dir
    directory = folder if observes else places.state_dir(folder)
    try:
        await host.offload_at(folder, host.files.make_directory, folder)
        held.enter_context(host.lock(folder))
        try:
            held.enter_context(host.lock(f"{directory}/lock"))
        except OSError as error:
            if error.errno not in UNWRITABLE:
                raise
    except BlockingIOError:
        remedy = "Stop that one first ('nodeagent status' describes it)."
        raise Refusal(Problem("another nodeagent is using this directory", remedy, directory)) from None
    except OSError as error:
        cure = "Use sudo" if isinstance(error, PermissionError) else "Check that disk"
        remedy = f"{cure}, or choose another {'--state-dir' if observes else '--root-dir'}."
        raise Refusal(
            Problem(f"cannot be locked: {error.strerror}", remedy, error.filename or folder)
        ) from None


def _adjust_oom_score(score: int) -> list[Problem]:
    try:
        Path("/proc/self/oom_score_adj").write_text(str(score))
    except OSError as error:
        remedy = "Give the agent CAP_SYS_RESOURCE, or set it to 0."
        return [Problem(f"cannot be set to {score}: {error.strerror}", remedy, field="oomScoreAdj")]
    return []


async def _feed_watchdog(interval: float) -> NoReturn:
    while True:
        notify("WATCHDOG=1")
        await asyncio.sleep(interval)
