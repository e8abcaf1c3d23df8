"""Which of a kubelet's pods are ours. A sandbox's labels cannot be changed, so a file says it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from msgspec import Struct, structs

from nodeagent.config.settings import Settings
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.state import Sandbox
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.pods.paths import pods_directory
from nodeagent.state import StateFile

FORMAT = 1


class AdoptedPod(Struct, frozen=True, rename="camel", omit_defaults=True):
    sandboxes: tuple[str, ...] = ()  # IDs
    manifest_uid: str = ""  # of a static pod: the UID that we would have given it


Adopted = dict[str, AdoptedPod]  # by the kubelet's UID


def adopted_file(host: Host, settings: Settings, journal: Journal) -> StateFile[Adopted]:
    return StateFile(host, journal, f"{settings.state_dir}/adopted.json", Adopted, FORMAT)


async def load_adopted(host: Host, settings: Settings, journal: Journal) -> Adopted:
    """Without the pods that have gone since. The folder is the last of a pod to go."""
    file, directory = adopted_file(host, settings, journal), pods_directory(settings)
    adopted = await file.load() or {}
    if adopted:
        with suppress(OSError):
            if gone := adopted.keys() - set(await host.offload_at(directory, host.files.names, directory)):
                adopted = {uid: pod for uid, pod in adopted.items() if uid not in gone}
                await file.save(adopted)
    return adopted


def static_uids(adopted: Adopted) -> dict[str, str]:
    """From the UID of a manifest's content to that which its pod keeps."""
    return {pod.manifest_uid: uid for uid, pod in adopted.items() if pod.manifest_uid}


def with_owner(runtime: Runtime, adopted: Mapping[str, AdoptedPod], owner: str) -> Runtime:
    """The same runtime, as if the adopted sandboxes had our label."""
    ids = frozenset(sandbox for pod in adopted.values() for sandbox in pod.sandboxes)
    return cast(Runtime, _Relabelled(runtime, ids, owner)) if ids else runtime


class _Relabelled:
    def __init__(self, runtime: Runtime, ids: frozenset[str], owner: str) -> None:
        self._runtime, self._ids, self._owner = runtime, ids, owner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    async def sandboxes(self, pod_uid: str = "") -> list[Sandbox]:
        return [
            structs.replace(sandbox, owner=self._owner) if sandbox.id in self._ids else sandbox
            for sandbox in await self._runtime.sandboxes(pod_uid)
        ]
