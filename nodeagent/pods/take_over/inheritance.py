"""Gives adopted pods their first record, and keeps them from running without what they ask for."""

from collections.abc import Callable, Collection

import msgspec

from nodeagent.cri.requests import ContainerConfig
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import PodStatus
from nodeagent.pods.errors import CONFIG_FAILED, SetupError
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.pods.lifecycle.record import PodRecord


class Inheritance(PodHook):
    def __init__(
        self, uids: Collection[str], reported: Callable[[Pod], bytes], view: RuntimeView, clock: Clock
    ) -> None:
        """`reported` gives the status that the API server has of a pod or its mirror, in JSON."""
        self._uids, self._reported, self._view, self._clock = uids, reported, view, clock

    def record_of(self, pod: Pod) -> tuple[Pod, PodRecord] | None:
        from nodeagent.pods.take_over.records import inherited_record  # late: few nodes ever need it

        reported = msgspec.json.decode(self._reported(pod))
        return inherited_record(pod, reported, self._view.pod(pod.uid), self._clock)

    def resumed_status(self, pod: Pod, recorded: PodStatus) -> PodStatus | None:
        """Ours from before a kubelet's turn, brought up to date. None if the record is of no more use."""
        from nodeagent.pods.take_over.records import is_overtaken, with_later_times

        reported = msgspec.json.decode(self._reported(pod))
        if is_overtaken(pod, recorded, reported, self._view.pod(pod.uid)):
            return None
        return with_later_times(recorded, reported)

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        """The kubelet has admitted it, and we might not have."""
        if request.pod.unsupported and request.pod.uid in self._uids:
            raise SetupError(CONFIG_FAILED, " ".join(request.pod.unsupported))
        return config
