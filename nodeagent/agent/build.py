"""Builds the whole agent on the seams that it is given, real or simulated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn, Protocol

from nodeagent.agent.core import Core, build_core
from nodeagent.agent.duties import Duties, OnDemand, ProblemSource
from nodeagent.agent.pods import Membership, Pods, build_pods
from nodeagent.agent.pressure import build_pressure
from nodeagent.agent.routes import Cadvisor, build_explainer, build_routes
from nodeagent.agent.seams import Seams
from nodeagent.agent.take_over import adopted_pods
from nodeagent.config.load import Config
from nodeagent.config.settings import Settings
from nodeagent.host.seam import HungPath
from nodeagent.journal import Journal
from nodeagent.model.node_problems import NodeProblem, typed_as
from nodeagent.model.problem import Problem
from nodeagent.model.rules import OWN_RULES, Rules
from nodeagent.model.times import format_age
from nodeagent.pods.take_over.adopted import with_owner
from nodeagent.pressure.control import PressureControl
from nodeagent.server.server import Route
from nodeagent.server.why import Explainer, Renewal
from nodeagent.waiting import Live


class RouteBuilder(Protocol):
    def __call__(
        self, config: Live[Config], warnings: ProblemSource, renew: Renewal | None = None
    ) -> list[Route]:
        """`warnings` gives all that `status` warns of, and `renew` is awaited before they are shown."""


@dataclass(frozen=True)
class Agent:
    core: Core
    membership: Membership
    pods: Pods
    pressure: PressureControl
    duties: Duties
    # These name the file and line of a setting, which only a process that has read files knows.
    explainer: Callable[[Live[Config], ProblemSource], Explainer]
    routes: RouteBuilder

    async def run(self, beside: Duties | None = None) -> NoReturn:
        """Until cancelled, which stops no pod, or until a loop fails."""
        try:
            await (self.duties + (beside or Duties())).run()
        finally:
            await self.core.images.flush()


async def build_agent(settings: Live[Settings], seams: Seams, rules: Rules = OWN_RULES) -> Agent:
    """Reads what an earlier run left, and starts nothing. Raises Refusal."""
    journal = Journal(seams.clock)
    adopted, not_adopted = await adopted_pods(settings.value, seams, journal)
    seams = replace(seams, runtime=with_owner(seams.runtime, adopted, settings.value.root_dir))
    core, core_duties = await build_core(settings, seams, journal, rules)
    membership = Membership()
    if seams.api:
        from nodeagent.agent.cluster import join_cluster  # late, so that a standalone node saves its memory

        membership = await join_cluster(core, seams, seams.api)
    pods = await build_pods(core, seams, membership, adopted)
    pressure, pressure_duties = build_pressure(core, seams, rules.eviction)
    cadvisor = Cadvisor(core, seams)
    rest = Duties(
        {"cadvisor": OnDemand(cadvisor.is_asked, cadvisor.run)},
        (
            lambda: map(_hung_path_problem, seams.host.hung_paths()),
            typed_as("MachineWarning", not_adopted.copy),
        ),
    )
    return Agent(
        core,
        membership,
        pods,
        pressure,
        core_duties + pods.duties + pressure_duties + membership.duties + rest,
        partial(build_explainer, core, membership, pods, pressure, seams),
        partial(build_routes, core, membership, pods, pressure, cadvisor, seams),
    )


def _hung_path_problem(hung: HungPath) -> Problem:
    remedy = "Repair or unmount the hung mount on the way to it. Only what needs this path waits."
    return NodeProblem(
        f"has not answered for {format_age(hung.seconds)}", remedy, hung.path, cause="PathHung"
    )
