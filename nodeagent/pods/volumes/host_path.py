"""hostPath: a file or folder of the node. It is checked or created, and never changed or removed."""

import posixpath

from nodeagent.host.seam import FileKind
from nodeagent.model.pod import HostPath, Volume
from nodeagent.pods.context import PodContext
from nodeagent.pods.volumes.plugin import VolumePlugin, require_answer

HOST_PATH_KINDS: dict[str, FileKind] = {
    "Directory": "directory",
    "DirectoryOrCreate": "directory",
    "File": "file",
    "FileOrCreate": "file",
    "Socket": "socket",
    "CharDevice": "char",
    "BlockDevice": "block",
}
_WORDS = {"char": "character device", "block": "block device", "fifo": "pipe", "socket": "socket file"}


class HostPathPlugin(VolumePlugin):
    field = "host_path"

    async def set_up(self, context: PodContext, volume: Volume) -> None:
        assert volume.host_path
        await context.host.offload_at(volume.host_path.path, check_or_create, context, volume.host_path)

    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        assert volume.host_path
        if is_late:
            await self.set_up(context, volume)
        await require_answer(context.host, volume.host_path.path)
        return volume.host_path.path


def check_or_create(context: PodContext, source: HostPath) -> None:
    path = source.path
    if not path.startswith("/") or ".." in path.split("/"):
        raise ValueError(f"hostPath.path is {path!r}; write an absolute path without '..'")
    if not source.type:
        return  # the runtime makes a folder where nothing is
    if source.type not in HOST_PATH_KINDS:
        raise ValueError(f"hostPath.type {source.type!r} is unknown; use one of {', '.join(HOST_PATH_KINDS)}")
    wanted, found = HOST_PATH_KINDS[source.type], context.host.files.info(path)
    failed = f"hostPath type check failed: {path} is not a {_WORDS.get(wanted, wanted)}"
    if found is None and source.type.endswith("OrCreate"):
        _create(context, path, wanted)
    elif found is None:
        remedy = f", or use type {source.type}OrCreate" if f"{source.type}OrCreate" in HOST_PATH_KINDS else ""
        raise ValueError(f"{failed}: it does not exist; create it{remedy}")
    elif found.kind != wanted:
        raise ValueError(f"{failed} but a {_WORDS.get(found.kind, found.kind)}; correct the path or the type")


def _create(context: PodContext, path: str, kind: FileKind) -> None:
    files, folder = context.host.files, posixpath.dirname(path)
    if kind == "directory":
        files.make_directory(path)
    elif files.info(folder) is None:
        remedy = f"type FileOrCreate does not create the directory {folder}; create it first"
        raise ValueError(f"open {path}: no such file or directory: {remedy}")
    else:
        files.overwrite(path, b"")
