"""runtimeClassName and overhead: the handler that runs a pod, and what that costs."""

from msgspec.structs import replace

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import ContainerConfig, SandboxConfig
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import RuntimeView
from nodeagent.model.pod import Pod
from nodeagent.pods.admission import Rejection
from nodeagent.pods.errors import CONFIG_FAILED, SANDBOX_FAILED, SetupError
from nodeagent.pods.features.common import existing_sandbox, refusal
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.pods.resources import overhead_resources
from nodeagent.waiting import Live


class RuntimeClasses(PodHook):
    def __init__(
        self,
        handlers: Live[dict[str, str] | None],
        runtime: RuntimeReader,
        view: RuntimeView,
        settings: Live[Settings],
        is_in_cluster: bool,
    ) -> None:
        """`handlers` is by class name, and None until the API server has listed them."""
        self._handlers = handlers
        self._runtime = runtime
        self._view = view
        self._settings = settings
        self._is_in_cluster = is_in_cluster

    def handler_of(self, pod: Pod) -> str | None:
        """Empty for the default one. None if its class is not known."""
        name = pod.spec.runtime_class_name
        return (self._handlers.value or {}).get(name) if name else ""

    async def admit(self, pod: Pod) -> Rejection | None:
        """In a cluster the class may yet come, so there the pod waits for its sandbox, as in the kubelet."""
        if self.handler_of(pod) is None and not self._is_in_cluster:
            return refusal(self._why_unknown(pod.spec.runtime_class_name))
        return None

    async def sandbox(self, pod: Pod, config: SandboxConfig) -> SandboxConfig:
        if pod.spec.overhead:
            config = replace(config, overhead=overhead_resources(pod.spec, self._settings.value.cgroups))
        if not pod.spec.runtime_class_name:
            return config
        # Containers restart in the sandbox that they have, even with the class or the API server gone.
        existing = await existing_sandbox(self._runtime, config)
        handler = existing.runtime_handler if existing else self.handler_of(pod)
        if handler is None:
            raise SetupError(SANDBOX_FAILED, self._why_unknown(pod.spec.runtime_class_name))
        return replace(config, runtime_handler=handler)

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        """The mounts were made for the default handler, which may be able to do more."""
        container, sandbox = request.container, request.sandbox
        if not sandbox.runtime_handler:
            return config
        handler = (await self._view.connected()).handler(sandbox.runtime_handler)
        if handler and handler.recursive_read_only_mounts:
            return config
        if any(mount.recursive_read_only == "Enabled" for mount in container.volume_mounts):
            message = f'recursiveReadOnly: the handler "{sandbox.runtime_handler}" cannot give Enabled'
            raise SetupError(CONFIG_FAILED, f"{message}; use another runtime class, or IfPossible")
        return replace(config, mounts=tuple(replace(m, recursive_read_only=False) for m in config.mounts))

    def _why_unknown(self, name: str) -> str:
        if not self._is_in_cluster:
            return (
                f"runtimeClassName: only an API server can say which handler {name} stands for. Start the"
                " agent with --kubeconfig, or remove the field and change the runtime's default handler."
            )
        if self._handlers.value is None:
            return f'Waiting for the API server to list the runtime classes, to find "{name}".'
        return f'runtimeclass.node.k8s.io "{name}" not found. Create it, or change runtimeClassName.'
