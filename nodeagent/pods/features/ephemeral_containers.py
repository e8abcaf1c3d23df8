"""Ephemeral containers come after admission, so what admission would refuse is refused for each of them."""

import msgspec

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import ContainerConfig
from nodeagent.model.pod import EphemeralContainer, Pod
from nodeagent.pods.errors import CONFIG_FAILED, SetupError
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.pods.manifests import fates
from nodeagent.waiting import Live


class EphemeralContainers(PodHook):
    def __init__(self, settings: Live[Settings]) -> None:
        self._settings = settings

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        pod, container = request.pod, request.container
        if isinstance(container, EphemeralContainer) and (lacks := self._lacks(pod, container.name)):
            remedy = "It cannot be edited: add another ephemeral container without that."
            raise SetupError(CONFIG_FAILED, " ".join((*lacks, remedy)))
        return config

    def _lacks(self, pod: Pod, name: str) -> list[str]:
        given = {"spec": msgspec.json.decode(pod.spec_json)}
        scope = fates.scope_of_ephemeral_container(given, name)
        fields = fates.Fates(given)
        gates = [gate for gate in fields.gates_needed(scope) if gate in self._settings.value.gates]
        return [
            *fields.unsupported(scope),
            *(f"The feature gate {gate} is on, but its fields are not available." for gate in gates),
        ]
