"""Runs the checks of `nodeagent doctor` at start, and again whenever the runtime or the settings change."""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

from nodeagent.checks import CheckResult, machine_findings, reservations, runtime_findings
from nodeagent.checks.machine import CHANGEABLE, changeable_findings
from nodeagent.config.load import Config
from nodeagent.config.settings import Settings
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import Change, RuntimeInfo
from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Host
from nodeagent.host.systemd_notify import notify
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.node import Node
from nodeagent.model.node_problems import NodeCause, with_cause
from nodeagent.model.problem import Problem, Refusal
from nodeagent.waiting import Live, SlowQuery, Wakeup

RECHECK_SECONDS = 10
PATH_PATIENCE = 1  # seconds that an answer waits for a check of a path


async def check_machine(settings: Settings) -> list[CheckResult]:
    """Returns the warnings, but for those of ReservationCheck. Raises Refusal for anything worse."""
    findings = await machine_findings(settings)
    if errors := [finding.problem for finding in findings if finding.level == "error"]:
        raise Refusal(*errors)
    return [each for each in findings if each.level != "ok" and each.check != reservations.CHECK]


class MachineWarnings:
    """Those of the start. For someone who asks, the ones that may have been put right are checked again."""

    def __init__(self, found: Sequence[CheckResult], settings: Live[Settings], host: Host) -> None:
        self._settings, self._host = settings, host
        self._lasting = [each for each in found if each.check not in CHANGEABLE]
        self._changeable = [each for each in found if each.check in CHANGEABLE]
        self._query: SlowQuery[list[CheckResult]] = SlowQuery("machine-checks")

    def problems(self) -> list[Problem]:
        return _problems([*self._lasting, *self._changeable])

    async def look_again(self) -> None:
        if self._changeable:
            work = partial(changeable_findings, self._settings.value, self._host)
            if (found := await self._query.latest(work, PATH_PATIENCE)) is not None:
                self._changeable = [each for each in found if each.level != "ok" and each.check in CHANGEABLE]


class ReservationCheck:
    """Judges the files as they are written, and again when they or the node's capacity change."""

    def __init__(self, config: Live[Config], node: Live[Node], host: Host, journal: Journal) -> None:
        self._config, self._node, self._host, self._journal = config, node, host, journal
        self._problems = self._find()  # start-up reports these with its other warnings
        config.subscribe(self._look_again)
        node.subscribe(self._look_again)

    def problems(self) -> list[Problem]:
        return self._problems

    def _look_again(self) -> None:
        known, self._problems = self._problems, self._find()
        for problem in self._problems:
            if problem not in known:
                self._journal.warning(NODE, "ConfigWarning", str(problem))

    def _find(self) -> list[Problem]:
        settings, disk = self._config.value.written, self._node.value.capacity.get("ephemeral-storage")
        return _problems(
            list(reservations.reservation_findings(settings, self._host.machine.facts, disk or None))
        )


class RuntimeDiagnosis:
    """Nothing here ends the agent: a runtime that is wrong now may be put right while we wait."""

    def __init__(
        self, settings: Settings, runtime: RuntimeReader, view: RuntimeView, journal: Journal
    ) -> None:
        self._settings = settings
        self._runtime = runtime
        self._view = view
        self._journal = journal
        self._wakeup = Wakeup()
        self._problems: list[Problem] = []
        self._found_with: tuple[str, RuntimeInfo | None] | None = None
        view.error.subscribe(self._wakeup.set)
        view.liveness.fault.subscribe(self._wakeup.set)
        view.info.subscribe(self._wakeup.set)
        view.subscribe(self._changed)

    def problems(self) -> list[Problem]:
        """None that were found before the runtime fell silent, came back or changed."""
        return self._problems if self._found_with == self._circumstances() else []

    async def run(self) -> NoReturn:
        was_connected, patience = False, None
        while True:
            await self._wakeup.wait(patience)
            info = None if self._view.error.value else self._view.info.value
            notify(
                f"STATUS=running on {info.name} {info.version}" if info else "STATUS=waiting for the runtime"
            )
            if info and not was_connected:
                self._journal.normal(NODE, "RuntimeConnected", f"Connected to {info.name} {info.version}")
            was_connected = info is not None
            circumstances = self._circumstances()
            findings = await runtime_findings(self._settings, self._runtime)
            amiss = [finding for finding in findings if finding.level != "ok"]
            if fault := circumstances[0]:  # even if it has just answered: the view is about to notice that
                amiss = [finding for finding in amiss if finding.check == "runtime"]
                if not amiss:  # it was only slow, which is no reason to tell its warnings anew
                    continue
            problems = [each for one in amiss for each in with_cause(_cause(one, fault), [one.problem])]
            for problem in problems:
                if problem not in self._problems:
                    self._journal.warning(NODE, "RuntimeProblem", str(problem))
            self._problems, self._found_with = problems, circumstances
            # If only this one call has failed, nothing else will say when that is over.
            has_failed_alone = not fault and any(each.check == "runtime" for each in amiss)
            patience = RECHECK_SECONDS if has_failed_alone else None

    def _circumstances(self) -> tuple[str, RuntimeInfo | None]:
        return self._view.liveness.fault.value, self._view.info.value

    def _changed(self, change: Change) -> None:
        if change.topic == "images" and self._problems:
            self._wakeup.set()  # a missing sandbox image may have come


def _cause(finding: CheckResult, fault: str) -> NodeCause:
    if finding.check == "runtime":
        return "RuntimeDown" if fault else "RuntimeNotReady"
    if finding.check == "network":
        return "NetworkNotReady"
    return "RuntimeProblem" if finding.stops_pods else "RuntimeWarning"


def _problems(findings: Sequence[CheckResult]) -> list[Problem]:
    return [finding.problem for finding in findings if finding.level != "ok"]
