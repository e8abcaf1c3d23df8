"""What `nodeagent retry` has ended. Also the JSON of /nodeagent/v1/retry."""

import math
from typing import Literal

from msgspec import Struct

from nodeagent.model.causes import Cause
from nodeagent.model.times import format_age


class EndedBackoff(Struct, frozen=True, rename="camel"):
    kind: Literal["CrashLoop", "ImagePull", "Step", "Volume", "Reference", "Admission"]
    reason: str  # as in the pod's status; of a volume, the step that it waits at
    name: str = ""  # of the container, volume, claim or token; empty for the pod as a whole
    seconds_left: float | None = None  # None: it waited for a change, not for a time

    def __str__(self) -> str:
        whose = f"container {self.name}" if self.name else "the pod"
        what = {
            "CrashLoop": f"the crash-loop back-off of {whose}",
            "ImagePull": f"the image pull back-off of {whose}",
            "Step": f"the back-off of {whose} after {self.reason}",
            "Volume": f"the back-off of volume {self.name} at the step {self.reason}",
            "Reference": f"the back-off in asking for {self.name}",
            "Admission": "the wait for the pod to be judged again for admission",
        }[self.kind]
        if self.seconds_left is None:
            return what
        return f"{what}, which had {format_age(math.ceil(self.seconds_left))} left"


class BackoffEnded(Cause, frozen=True):
    ended: tuple[EndedBackoff, ...]

    def __str__(self) -> str:
        return f"'nodeagent retry' ended {'; '.join(map(str, self.ended))}"


class RetryAnswer(Struct, frozen=True, rename="camel"):
    name: str  # with its namespace in front
    ended: tuple[EndedBackoff, ...]
    cause: str  # this and the next two are those of `why`, just before
    summary: str
    next: str
