"""The node's warnings about rounds of collection that fail, in the kubelet's words and at its pace."""

import math

from nodeagent.images.plan import ImageGcPlan, explain_shortfall
from nodeagent.images.remover import RemovalResult
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.times import SECOND, format_duration

REPEAT_SECONDS = 300.0  # the kubelet's period
REWORD_SECONDS = 3600.0  # other figures make another entry, and 576 a day would crowd out the journal


class RoundEvents:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.repeat_at = math.inf  # monotonic; infinite while rounds succeed
        self._trouble: list[str] = []  # what the messages are about: a refused image, or the short disks
        self._messages: list[str] = []
        self._reword_at = 0.0

    def tell(self, planned: ImageGcPlan, result: RemovalResult, maximum_age: float, now: float) -> None:
        """As in the kubelet, ImageGCFailed is only for a failure that has lasted a period."""
        is_repeat = math.isfinite(self.repeat_at)
        if not (result.failed or result.unmet):
            self.repeat_at = math.inf
        elif not is_repeat or now >= self.repeat_at:
            self.repeat_at = now + REPEAT_SECONDS
            trouble = [step.decision.image.id for step, _ in result.failed[:1]] or [
                goal.watched.path for goal, _ in result.unmet
            ]
            if not is_repeat or now >= self._reword_at or trouble != self._trouble:
                self._messages = (
                    [_refusal(planned, result, maximum_age)]
                    if result.failed
                    else _shortfalls(planned, result)
                )
                self._trouble, self._reword_at = trouble, now + REWORD_SECONDS
            for message in self._messages:
                if not result.failed:
                    self._journal.warning(NODE, "FreeDiskSpaceFailed", message)
                if is_repeat:
                    self._journal.warning(NODE, "ImageGCFailed", message)


def _shortfalls(planned: ImageGcPlan, result: RemovalResult) -> list[str]:
    messages = []
    for goal, missing in result.unmet:
        wanted = goal.missing(goal.watched.disk)
        messages.append(
            f"Failed to garbage collect required amount of images. Attempted to free {wanted} bytes, but only"
            f" found {max(0, wanted - missing)} bytes eligible to free."
            f" {explain_shortfall(goal, missing, planned.decisions)}"
        )
    return messages


def _refusal(planned: ImageGcPlan, result: RemovalResult, maximum_age: float) -> str:
    step, error = result.failed[0]
    if step.trigger == "age":
        age = format_duration(round(maximum_age * SECOND))
        return f"wanted to free images older than {age}, encountered errors in image deletion: {error}"
    wanted = sum(goal.missing(goal.watched.disk) for goal in planned.goals)
    freed = max(0, wanted - sum(missing for _, missing in result.unmet))
    return (
        f"wanted to free {wanted} bytes, but freed {freed} bytes space with errors in image deletion: {error}"
    )
