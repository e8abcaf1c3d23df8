"""The first step of building an agent: it learns which of a kubelet's pods are its own."""

from functools import partial

from nodeagent.agent.seams import Seams
from nodeagent.config.settings import Settings
from nodeagent.journal import Journal
from nodeagent.model.problem import Problem
from nodeagent.pods.take_over.adopted import Adopted, load_adopted


async def adopted_pods(settings: Settings, seams: Seams, journal: Journal) -> tuple[Adopted, list[Problem]]:
    """With why others are not. Under --take-over it waits for the runtime. Raises Refusal."""
    if settings.mode == "observe":
        return {}, []
    adopted = await load_adopted(seams.host, settings, journal)
    if not settings.take_over:
        return adopted, []
    from nodeagent.pods.take_over.adopting import adopt, plan_when_possible
    from nodeagent.pods.take_over.survey import Survey

    survey = Survey(seams.runtime, seams.host, seams.clock, settings, adopted)
    plan = await plan_when_possible(
        partial(survey.plan, seams.manifests, seams.download, seams.api is not None), journal
    )
    obstacles = [each.obstacle for each in plan if each.obstacle]
    return await adopt(plan, adopted, seams.host, seams.clock, settings, journal), obstacles
