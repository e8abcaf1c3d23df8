"""`nodeagent --take-over --dry-run`: say what would be adopted."""

import asyncio

from nodeagent.checks.machine import kubelet_finding
from nodeagent.checks.take_over import preview
from nodeagent.cli import printing
from nodeagent.cli.doctor import connect
from nodeagent.config.settings import Settings
from nodeagent.pods.take_over.plan import Adoption


def dry_run(settings: Settings) -> int:
    """1 if a pod would be left out."""
    plan = asyncio.run(_plan(settings))
    if plan:
        printing.print_table(("POD", "SOURCE", "RUNNING", "OUTCOME"), map(_row, plan))
        print()
    left = sum(bool(each.obstacle) for each in plan)
    print(f"Node {settings.node_name}: {len(plan) - left} to adopt, {left} to leave. Nothing was changed.")
    for each in plan:
        if problem := each.obstacle or each.warning:
            printing.warn(problem)
    if kubelet_finding().level != "ok":
        printing.warn("the kubelet is still running. Stop it before the take-over; its pods keep running.")
    return int(bool(left))


async def _plan(settings: Settings) -> list[Adoption]:
    async with connect(settings) as runtime:
        return await preview(settings, runtime)


def _row(adoption: Adoption) -> tuple[str, ...]:
    pod = adoption.pod
    is_obsolete = pod.is_static and not adoption.manifest_uid
    outcome = "left" if adoption.obstacle else "removed, having no manifest" if is_obsolete else "adopted"
    return pod.name, "static" if pod.is_static else "cluster", ", ".join(pod.running) or "-", outcome
