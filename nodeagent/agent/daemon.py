"""The agent as a process: checks, lock, ports, signals and systemd."""

import asyncio
import contextlib
import dataclasses
import gc
import logging
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from random import Random
from typing import NoReturn

from prometheus_client import CollectorRegistry, Gauge, disable_created_metrics

from nodeagent import __version__
from nodeagent.agent.build import build_agent
from nodeagent.agent.diagnosis import MachineWarnings, ReservationCheck, RuntimeDiagnosis, check_machine
from nodeagent.agent.duties import Duties, Loop
from nodeagent.agent.footprint import return_free_memory, use_huge_pages
from nodeagent.agent.log_format import configure_logging
from nodeagent.agent.reloading import Reloader
from nodeagent.agent.seams import Seams
from nodeagent.config import places
from nodeagent.config.load import Config
from nodeagent.config.settings import Settings
from nodeagent.cri.client import CriRuntime
from nodeagent.host.children import Subprocesses
from nodeagent.host.clock import SystemClock
from nodeagent.host.connections import SocketNetwork
from nodeagent.host.files import UNWRITABLE
from nodeagent.host.linux import LinuxHost
from nodeagent.host.logind import Logind
from nodeagent.host.seam import Host
from nodeagent.host.systemd_notify import notify, watchdog_interval
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.node_problems import with_cause
from nodeagent.model.problem import Problem, Refusal
from nodeagent.plugins.grpc_sockets import GrpcPluginSockets
from nodeagent.server.handling import only_for
from nodeagent.server.server import Server
from nodeagent.waiting import Live, Wakeup

OpenSeams = Callable[[Settings], AbstractAsyncContextManager[Seams]]

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def real_seams(settings: Settings) -> AsyncIterator[Seams]:
    host, calls = LinuxHost(), CollectorRegistry()
    # Beside an observer the plugins' sockets are the kubelet's, and containerd 1.7 would split its events.
    acts = settings.mode == "act"
    endpoints = (settings.runtime_endpoint, settings.image_endpoint)
    async with CriRuntime(*endpoints, settings.runtime_timeout, acts, calls) as runtime:
        yield Seams(
            runtime,
            host,
            SocketNetwork(),
            SystemClock(),
            host.files,
            Random(),
            plugins=GrpcPluginSockets() if acts else None,
            children=Subprocesses(),
            logind=_logind(host) if acts and settings.shutdown_periods else None,
            collectors=(calls,),
        )


def _logind(host: Host) -> Logind:
    from nodeagent.host.logind_bus import BusLogind  # late, with its D-Bus library

    return BusLogind(host)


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
    async with AsyncExitStack() as held:
        if settings.lock_file and settings.mode == "act":  # first: its holder has the ports too
            await _wait_for_lock_file(held, settings)
        machine_findings = await check_machine(settings)
        seams = await held.enter_async_context(open_seams(settings))
        await _lock(held, seams.host, settings)
        oom_problems = _adjust_oom_score(settings.oom_score_adj) if settings.mode == "act" else []
        if settings.cluster.kubeconfig:
            seams = await _with_api(seams, held, LinuxHost() if settings.mode == "simulate" else seams.host)
        if settings.pods.static_url and settings.mode != "observe":
            from nodeagent.host.download import HttpDownload

            seams = dataclasses.replace(seams, download=HttpDownload(seams.host))
        agent = await build_agent(Live(settings), seams)
        core = agent.core
        _count_tasks(core.registry)
        reloader = Reloader(config, argv, seams.host, core.settings, core.node, core.journal)
        diagnosis = RuntimeDiagnosis(settings, seams.runtime, core.view, core.journal)
        machine = MachineWarnings(machine_findings, core.settings, seams.host)
        reservations = ReservationCheck(config, core.node, seams.host, core.journal)

        def warnings() -> list[Problem]:
            own = [*reloader.problems, *diagnosis.problems(), *reservations.problems()]
            own += with_cause("ServingProblem", server.problems)
            own += with_cause("MachineWarning", [*machine.problems(), *oom_problems])
            return [*agent.duties.problems(), *own, *config.value.warnings]

        server: Server = Server(
            settings.server,
            settings.socket_path,
            only_for(settings.node_name, agent.routes(config, warnings, machine.look_again)),
            [settings.node_name],
            agent.membership.serving_pair,
            agent.membership.reviewer,
            addresses=lambda: core.node.value.ips,
            host=seams.host,
            children=seams.children,
            journal=core.journal,
        )
        await held.enter_async_context(server)
        _announce_start(core.journal, config.value, warnings())
        loops: dict[str, Loop] = {
            "server": server.supervise,
            "reload": lambda: reloader.run(reload_asked),
            "diagnosis": diagnosis.run,
            "memory": lambda: return_free_memory(seams.host.machine.release_memory),
        }
        if interval := watchdog_interval():
            loops["watchdog"] = lambda: _feed_watchdog(interval)
        gc.freeze()  # modules never become garbage, so collections need not walk them
        use_huge_pages()
        notify("READY=1\nSTATUS=waiting for the runtime")
        held.callback(notify, "STOPPING=1")
        await agent.run(beside=Duties(loops))
    raise AssertionError("unreachable")


async def _wait_for_lock_file(held: AsyncExitStack, settings: Settings) -> None:
    from nodeagent.agent.lock_file import hold_lock_file

    main_task = asyncio.current_task()
    assert main_task is not None
    await hold_lock_file(held, LinuxHost(), settings, stop=main_task.cancel)


async def _with_api(seams: Seams, held: AsyncExitStack, real_host: Host) -> Seams:
    # Late, so that a standalone node does without their memory.
    from nodeagent.cluster.api.transport import HttpApiServer
    from nodeagent.cluster.auth.credentials import Credentials, KubeconfigAccess

    access = KubeconfigAccess(Credentials(real_host, seams.clock, seams.children), HttpApiServer)
    api = await held.enter_async_context(access.connect(access.credentials))
    return dataclasses.replace(seams, api=api, kubeconfig_access=access)


def _count_tasks(registry: CollectorRegistry) -> None:
    """What `go_goroutines` is to the kubelet. Not for a fleet, whose every node would count all nodes'."""
    loop = asyncio.get_running_loop()
    tasks = Gauge("nodeagent_asyncio_tasks", "Tasks that have not finished.", registry=registry)
    tasks.set_function(lambda: len(asyncio.all_tasks(loop)))


def _announce_start(journal: Journal, config: Config, warnings: Sequence[Problem]) -> None:
    files = ", ".join(config.files) or "no file"
    journal.normal(NODE, "Starting", f"nodeagent {__version__} in mode {config.settings.mode}; read {files}")
    said = {event.message for event in journal.events()}
    for warning in map(str, warnings):
        if warning not in said:
            journal.warning(NODE, "ConfigWarning", warning)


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
