"""Reads the configuration again, on SIGHUP."""

import time
from collections.abc import Sequence
from typing import NoReturn

from msgspec import structs

from nodeagent.agent.log_format import configure_logging
from nodeagent.agent.parts import Parts
from nodeagent.config.load import Config, reload
from nodeagent.host.seam import Host
from nodeagent.host.systemd_notify import notify
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.node import describe_node
from nodeagent.waiting import Live, Wakeup


class Reloader:
    def __init__(self, config: Live[Config], argv: Sequence[str], host: Host, parts: Parts) -> None:
        self._config = config
        self._argv = argv
        self._host = host
        self._settings, self._node, self._journal = parts.settings, parts.node, parts.journal
        self.problems: tuple[Problem, ...] = ()  # why the files and the settings in force differ

    async def run(self, asked: Wakeup) -> NoReturn:
        while True:
            await asked.wait()
            notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            await self._reload()
            notify("READY=1")

    async def _reload(self) -> None:
        try:
            result = await self._host.offload(reload, self._config.value, self._argv)
        except Refusal as refusal:
            self.problems = refusal.problems
            for problem in refusal.problems:
                self._journal.warning(NODE, "ReloadRefused", f"The old settings stay in force: {problem}")
            return
        for warning in result.config.warnings:
            if warning not in self._config.value.warnings:
                self._journal.warning(NODE, "ConfigWarning", str(warning))
        settings = result.config.settings
        fresh = await self._host.offload(describe_node, settings, self._host)
        node = self._node.value  # the cluster and device plugins have added to it
        capacity, allocatable = node.capacity | fresh.capacity, node.allocatable | fresh.allocatable
        self._node.replace(structs.replace(node, capacity=capacity, allocatable=allocatable))
        self._config.replace(result.config)
        self._settings.replace(settings)
        configure_logging(settings)
        self.problems = ()
        if result.needs_restart:
            message = f"changed, but not in force: {', '.join(result.needs_restart)}"
            self.problems = (Problem(message, "That needs a restart of the agent, which stops no pod."),)
            self._journal.warning(NODE, "RestartNeeded", str(self.problems[0]))
        applied = ", ".join(result.applied) or "nothing"
        self._journal.normal(NODE, "Reloaded", f"Settings reloaded; applied: {applied}")
