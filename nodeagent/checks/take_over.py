"""The check for pods that a kubelet has left."""

import asyncio

from nodeagent.checks.finding import CheckResult, ok
from nodeagent.checks.runtime import PATIENCE
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import Runtime
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.journal import Journal
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.sync.ownership import left_by_kubelet
from nodeagent.pods.take_over.adopted import adopted_file
from nodeagent.pods.take_over.plan import Adoption
from nodeagent.pods.take_over.survey import Survey

CHECK = "takeOver"


async def preview(settings: Settings, runtime: Runtime) -> list[Adoption]:
    """What --take-over would do. Raises Refusal."""
    host, clock = LinuxHost(), SystemClock()
    adopted = await adopted_file(host, settings, Journal(clock)).peek() or {}
    survey = Survey(runtime, host, clock, settings, adopted)
    download = None
    if settings.pods.static_url:
        from nodeagent.host.download import HttpDownload  # late, with its HTTP client

        download = HttpDownload(host)
    try:
        async with asyncio.timeout(3 * PATIENCE):
            return await survey.plan(host.files, download, bool(settings.cluster.kubeconfig))
    except (RuntimeFailure, TimeoutError) as error:
        message = f"cannot list the pods: {str(error) or 'no answer'}"
        raise Refusal(Problem(message, "See 'nodeagent doctor'.", settings.runtime_endpoint)) from None


async def take_over_findings(settings: Settings, runtime: Runtime) -> list[CheckResult]:
    if settings.mode != "act":
        return []
    try:
        plan = await preview(settings, runtime)
    except Refusal:
        return []  # the checks for root and the runtime say why
    if not settings.take_over:
        left = sum(any(s.is_kubelets for s in each.pod.listing.sandboxes) for each in plan)
        return [CheckResult(CHECK, "warning", left_by_kubelet(left), stops_pods=True)] if left else []
    obstacles = [
        CheckResult(CHECK, "warning", each.obstacle, stops_pods=True) for each in plan if each.obstacle
    ]
    return obstacles or [ok(CHECK, f"pods to adopt: {len(plan)}")]
