"""Reads the configuration again, on SIGHUP."""

import time
from collections.abc import Sequence
from typing import NoReturn

from msgspec.structs import replace

from nodeagent.agent.log_format import configure_logging
from nodeagent.config.load import Config, Reload, reload
from nodeagent.config.settings import Settings
from nodeagent.host.seam import Host
from nodeagent.host.systemd_notify import notify
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.node import Node
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.node import update_resources
from nodeagent.waiting import Live, Wakeup

REFUSED = "The reload was refused, so the old settings stay in force."


class Reloader:
    def __init__(
        self,
        config: Live[Config],
        argv: Sequence[str],
        host: Host,
        settings: Live[Settings],
        node: Live[Node],
        journal: Journal,
    ) -> None:
        self._config = config
        self._argv = argv
        self._host = host
        self._settings, self._node, self._journal = settings, node, journal

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Why the files and the settings in force differ."""
        config = self._config.value
        return (*config.refused, config.pending.problem) if config.pending else config.refused

    async def run(self, asked: Wakeup) -> NoReturn:
        while True:
            await asked.wait()
            notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            await self._reload()
            notify("READY=1")

    async def _read(self) -> Reload:
        """Raises Refusal. Only once nothing more can fail are the node's resources changed."""
        config = self._config.value
        try:
            first = next(iter(config.files), "/")
            result = await self._host.offload_at(first, reload, config, self._argv)
            await update_resources(self._node, result.config.settings, self._host)
        except OSError as error:
            remedy = "Check that disk, and reload again."
            raise Refusal(
                Problem(f"cannot be read: {error.strerror}", remedy, error.filename or "")
            ) from None
        return result

    async def _reload(self) -> None:
        try:
            result = await self._read()
        except Refusal as refusal:
            refused = tuple(
                replace(each, remedy=f"{each.remedy} {REFUSED}".lstrip()) for each in refusal.problems
            )
            self._config.replace(replace(self._config.value, refused=refused))
            for problem in refusal.problems:
                self._journal.warning(NODE, "ReloadRefused", f"The old settings stay in force: {problem}")
            return
        for warning in result.config.warnings:
            if warning not in self._config.value.warnings:
                self._journal.warning(NODE, "ConfigWarning", str(warning))
        settings = result.config.settings
        self._config.replace(result.config)
        self._settings.replace(settings)
        configure_logging(settings)
        if pending := result.config.pending:
            self._journal.warning(NODE, "RestartNeeded", str(pending.problem))
        applied = ", ".join(result.applied) or "nothing"
        self._journal.normal(NODE, "Reloaded", f"Settings reloaded; applied: {applied}")
