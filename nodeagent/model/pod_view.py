"""A pod with what has become of it."""

from msgspec import Struct

from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import PodStatus


class PodView(Struct, frozen=True):
    pod: Pod
    status: PodStatus
    terminating: bool = False  # no source wants it any more
