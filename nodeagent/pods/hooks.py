"""The one way to take part in a pod's life. `agent/pods.py` puts the hooks in order."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from nodeagent.cri.requests import ContainerConfig, LinuxResources, SandboxConfig
from nodeagent.model.pod import Container, Pod, Volume
from nodeagent.pods.admission import Rejection
from nodeagent.pods.errors import SetupError


class ContainerRequest(Struct, frozen=True):
    """A container that is about to be made."""

    pod: Pod
    container: Container
    sandbox: SandboxConfig
    has_secret_variables: bool = False  # so no message may quote what they expand to


class PodHook:
    """Every pod passes through every hook, and any call may be repeated.

    The three calls of admission hold up all other new pods, and so have a short deadline: they answer from
    what the hook knows already. The others hold up only their own pod, and fail with SetupError.
    """

    async def admit(self, pod: Pod) -> Rejection | None:
        """Changes nothing. Call `PodManager.reconsider` when the answer for a pod that waits may change."""
        return None

    async def reserve(self, pod: Pod) -> Rejection | None:
        """Once all have admitted it. A refusal rolls the others back, unless the pod is running already."""
        return None

    async def unreserve(self, pod: Pod) -> None:
        """In reverse order. The pod has ended or gone, or has been refused after all."""

    def serves(self, volume: Volume) -> bool:
        """No container is made with a volume that no hook serves."""
        return False

    async def prepare(self, pod: Pod) -> None:
        """Before each sandbox, and before the first container that the agent makes after its own start."""

    async def refresh(self, pod: Pod) -> list[SetupError]:
        """The pod, or an object that it refers to, has changed. Returns what could not follow."""
        return []

    async def sandbox(self, pod: Pod, config: SandboxConfig) -> SandboxConfig:
        return config

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        """May also raise ImageError."""
        return config

    def resources(self, pod: Pod, container: Container, resources: LinuxResources) -> LinuxResources:
        """What a running container is resized to."""
        return resources

    async def release(self, pod: Pod) -> None:
        """In reverse order, once the pod has stopped for good, and even if another's release has failed.

        It may never have been prepared, and its spec may be lost.
        """


def overriding(call: Callable[..., object], hooks: Iterable[PodHook]) -> list[PodHook]:
    """Those that have their own version of a method of PodHook. Most take part in few."""
    return [hook for hook in hooks if getattr(getattr(hook, call.__name__), "__func__", None) is not call]
