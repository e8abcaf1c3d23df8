"""nfs, in the pod or behind a claim. The system's `mount` does it, since NFS needs its helper."""

import posixpath

from nodeagent.host.children import ChildFailed, ChildProcesses
from nodeagent.model.pod import NfsSource, Volume
from nodeagent.pods.context import PodContext, PodContexts
from nodeagent.pods.errors import ClaimFault
from nodeagent.pods.volumes.bound import bound_volume, require_usable
from nodeagent.pods.volumes.plugin import VolumePlugin, mounted_volumes, require_answer

FOLDER = "nfs"


class NfsPlugin(VolumePlugin):
    """The `Unmounter` takes it down."""

    field = "nfs"

    def __init__(self, contexts: PodContexts, children: ChildProcesses) -> None:
        super().__init__(contexts)
        self._children = children

    async def set_up(self, context: PodContext, volume: Volume) -> None:
        host, name = context.host, await self.name_on_node(context, volume)
        path, pod = context.paths.volume(FOLDER, name), context.pod
        volumes, claim = list(mounted_volumes(pod.spec)), volume.claim_of(pod.metadata.name)
        if claim and any(each.nfs and each.name == name for each in volumes):
            raise ValueError(f'the pod has another nfs volume called "{name}"; rename that one')
        if await host.offload_at(posixpath.dirname(path), host.mounts.filesystem_at, path):
            return
        twins = [each for each in volumes if claim and each.claim_of(pod.metadata.name) == claim]
        source, options = volume.nfs, {"ro"} if all(t.is_read_only for t in (volume, *twins)) else set()
        if source is None:
            require_usable(context, volume, bound := bound_volume(context, volume))
            source, options = bound.nfs, {*options, *bound.mount_options}
        assert source
        await host.offload_at(posixpath.dirname(path), context.make_private_folder, path)
        flags = ("-o", ",".join(sorted(options))) if options else ()
        try:
            await self._children.run_tool(("mount", "-t", "nfs", *flags, share_of(source), path))
        except ChildFailed as error:
            remedy = "check the server, its exports, and that the node has mount.nfs"
            raise ClaimFault(f"mount failed: {error}; {remedy}", "setUp", name) from None
        if not await host.offload_at(posixpath.dirname(path), host.mounts.filesystem_at, path):
            raise ClaimFault("mount has left nothing mounted; drop the mount option bg", "setUp", name)

    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        await self.set_up(context, volume)
        path = context.paths.volume(FOLDER, await self.name_on_node(context, volume))
        await require_answer(context.host, path)
        return path

    async def name_on_node(self, context: PodContext, volume: Volume) -> str:
        return volume.name if volume.nfs else bound_volume(context, volume).name

    def is_read_only(self, volume: Volume) -> bool:
        return volume.is_read_only


def share_of(source: NfsSource) -> str:
    if source.server.startswith("-"):  # mount would take it for an option
        raise ValueError(f"nfs.server is {source.server!r}; write a host name or an address")
    is_bare_ipv6 = ":" in source.server and not source.server.startswith("[")
    return f"[{source.server}]:{source.path}" if is_bare_ipv6 else f"{source.server}:{source.path}"
