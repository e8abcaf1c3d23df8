"""hostUsers: false. The pod's IDs stand for a range of the host's that is its alone."""

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import ContainerConfig, IdRange, SandboxConfig, Security
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.pod import Pod
from nodeagent.pods.admission import Rejection
from nodeagent.pods.errors import CONFIG_FAILED, SANDBOX_FAILED, SetupError, failing_as
from nodeagent.pods.features.common import existing_sandbox, gate_is_off, refusal
from nodeagent.pods.features.runtime_classes import RuntimeClasses
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.waiting import Live

if TYPE_CHECKING:
    from nodeagent.pods.features.id_ranges import IdRanges

GATE = "UserNamespacesSupport"
_ASKED = "hostUsers: false"
_NEEDS = "containerd 2.0 or later, with runc 1.2 or crun 1.9 or later"


class UserNamespaces(PodHook):
    """It maps every mount that it is shown, so it comes after the hooks that add any."""

    def __init__(
        self,
        classes: RuntimeClasses,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        settings: Live[Settings],
        journal: Journal,
    ) -> None:
        self._classes, self._runtime, self._view = classes, runtime, view
        self._host, self._settings, self._journal = host, settings, journal

    async def admit(self, pod: Pod) -> Rejection | None:
        return None if pod.spec.host_users else refusal(self._lack(self._classes.handler_of(pod)))

    async def sandbox(self, pod: Pod, config: SandboxConfig) -> SandboxConfig:
        if pod.spec.host_users:
            return config
        if lack := self._lack(config.runtime_handler):  # things can change after admission
            raise SetupError(SANDBOX_FAILED, lack)
        existing = await existing_sandbox(self._runtime, config)
        if existing is None:
            with failing_as(SANDBOX_FAILED, "cannot find IDs for the pod's user namespace"):
                ids = await self._ranges.allocate(pod.uid)
        elif existing.user_namespace:
            ids = existing.user_namespace
        else:
            message = "The runtime made the pod's sandbox without a user namespace, so no container starts."
            raise SetupError(CONFIG_FAILED, f"{message} {_ASKED} needs {_NEEDS}.")
        return replace(config, security=_within(config.security, ids))

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        if (ids := request.sandbox.security.namespaces.user) is None:
            return config
        mounts = tuple(replace(mount, id_map=ids) for mount in config.mounts)
        return replace(config, mounts=mounts, security=_within(config.security, ids))

    async def release(self, pod: Pod) -> None:
        """If the spec is lost, the range goes with the pod's folder."""
        if not pod.spec.host_users:
            await self._ranges.free(pod.uid)

    @cached_property
    def _ranges(self) -> "IdRanges":
        from nodeagent.pods.features.id_ranges import IdRanges

        return IdRanges(self._runtime, self._host, self._settings, self._journal)

    def _lack(self, handler_name: str | None) -> str:
        """With None, only what is wrong under any handler."""
        info = self._view.info.value
        if GATE not in self._settings.value.gates:
            return gate_is_off(_ASKED, GATE)
        if info is None:
            return ""
        if not info.handlers:
            return f"{_ASKED} needs {_NEEDS}, and this node has {info.name} {info.version}."
        if handler_name is None or ((handler := info.handler(handler_name)) and handler.user_namespaces):
            return ""
        which = f'the handler "{handler_name}"' if handler_name else "its default handler"
        return (
            f"{_ASKED} needs {_NEEDS}, and {info.name} {info.version} reports no user namespaces for {which}."
        )


def _within(security: Security, ids: IdRange) -> Security:
    return replace(security, namespaces=replace(security.namespaces, user=ids))
