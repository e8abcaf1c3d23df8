"""Ephemeral containers come after admission, so what admission would refuse is refused for each of them."""

import msgspec

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import ContainerConfig, SandboxConfig
from nodeagent.model.pod import Container, EphemeralContainer, Pod
from nodeagent.pods.lifecycle.extension import Extension
from nodeagent.pods.manifests import fates
from nodeagent.pods.setup.errors import SetupError
from nodeagent.pods.setup.mounts import CONFIG_FAILED
from nodeagent.waiting import Live

_FIELD = "ephemeralContainers"


class EphemeralContainers(Extension):
    def __init__(self, settings: Live[Settings]) -> None:
        self._settings = settings

    async def container(
        self, pod: Pod, container: Container, config: ContainerConfig, sandbox: SandboxConfig
    ) -> ContainerConfig:
        if isinstance(container, EphemeralContainer) and (lacks := self._lacks(pod, container.name)):
            remedy = "It cannot be edited: add another ephemeral container without that."
            raise SetupError(CONFIG_FAILED, " ".join((*lacks, remedy)))
        return config

    def _lacks(self, pod: Pod, name: str) -> list[str]:
        # The others are blanked and not dropped, so that a message has this one's index.
        given = msgspec.json.decode(pod.spec_json)[_FIELD]
        alone = {"spec": {_FIELD: [each if each["name"] == name else {} for each in given]}}
        gates = [gate for gate in fates.gates_needed(alone) if gate in self._settings.value.gates]
        return [
            *fates.unsupported(alone),
            *(f"The feature gate {gate} is on, but its fields are not available." for gate in gates),
        ]
