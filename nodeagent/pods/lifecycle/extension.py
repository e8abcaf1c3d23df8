"""How a feature that few pods use takes part in making them."""

from nodeagent.cri.requests import ContainerConfig, SandboxConfig
from nodeagent.model.pod import Container, Pod


class Extension:
    """Every pod passes through every extension. Each call may be repeated, and may raise SetupError."""

    async def prepare(self, pod: Pod) -> None:
        """After its folders and volumes; before each sandbox, and the first container after a restart."""

    async def sandbox(self, pod: Pod, config: SandboxConfig) -> SandboxConfig:
        return config

    async def container(
        self, pod: Pod, container: Container, config: ContainerConfig, sandbox: SandboxConfig
    ) -> ContainerConfig:
        """May also raise ImageError."""
        return config

    async def release(self, pod: Pod) -> None:
        """The pod has stopped for good. It may never have been prepared, and its spec may be lost."""
