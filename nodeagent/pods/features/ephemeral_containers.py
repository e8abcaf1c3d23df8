"""Ephemeral containers come after admission, so what admission would refuse is refused for each of them."""

import msgspec

from nodeagent.cri.requests import ContainerConfig
from nodeagent.model.pod import EphemeralContainer, Pod
from nodeagent.pods.errors import CONFIG_FAILED, SetupError
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.pods.manifests import fates


class EphemeralContainers(PodHook):
    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        pod, container = request.pod, request.container
        if isinstance(container, EphemeralContainer) and (lacks := _lacks(pod, container.name)):
            remedy = "It cannot be edited: add another ephemeral container without that."
            raise SetupError(CONFIG_FAILED, " ".join((*lacks, remedy)))
        return config


def _lacks(pod: Pod, name: str) -> tuple[str, ...]:
    given = {"spec": msgspec.json.decode(pod.spec_json)}
    return fates.Fates(given).unsupported(fates.scope_of_ephemeral_container(given, name))
