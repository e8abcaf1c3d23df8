"""The types of volume whose files we write, and keep current."""

import errno
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

from nodeagent.host.paths import is_within
from nodeagent.host.seam import Host
from nodeagent.model.pod import Pod, Volume
from nodeagent.pods.context import PodContext
from nodeagent.pods.errors import SetupError, mount_fails_as
from nodeagent.pods.references import NotAnswered, ReferenceMissing
from nodeagent.pods.volumes import atomic
from nodeagent.pods.volumes.plugin import PodFolderPlugin, queue_of

_LARGEST_PAGE = 64 << 10


class RefreshedPlugin(PodFolderPlugin, ABC):
    @abstractmethod
    def fill(self, context: PodContext, volume: Volume, path: str) -> None:
        """Make the folder and publish the files. Blocks."""

    def is_read_only(self, volume: Volume) -> bool:
        return True

    async def set_up(self, context: PodContext, volume: Volume) -> None:
        await self._work_on(context, volume, self._fill_or_keep)

    async def refresh(self, pod: Pod) -> list[SetupError]:
        """Only those that are in place. One that fails keeps its files, and holds up no other."""
        failures = []
        for volume in self._volumes_of(pod):
            try:
                with mount_fails_as("cannot update volume", volume.name):
                    await self._work_on(self._contexts.of(pod), volume, self._renew)
            except SetupError as error:
                failures.append(error)
        return failures

    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        await self._work_on(context, volume, self._ensure)
        return self.path(context, volume)

    async def bind(
        self, context: PodContext, source: str, part: str, target: str, two_way: bool, shown: str
    ) -> None:
        if posixpath.normpath(part) == ".":
            await super().bind(context, source, part, target, two_way, shown)
            return
        async with self._contexts.volume_lock(context.pod.uid):
            await context.host.offload_at(queue_of(source), _bind_copy, context, source, part, target)

    async def _work_on(
        self, context: PodContext, volume: Volume, work: Callable[[PodContext, Volume, str], None]
    ) -> None:
        path = self.path(context, volume)
        async with self._contexts.volume_lock(context.pod.uid):
            # What is written last must be the newest, so it is looked up only now.
            await context.host.offload_at(queue_of(path), work, self._contexts.of(context.pod), volume, path)

    def _fill_or_keep(self, context: PodContext, volume: Volume, path: str) -> None:
        """A volume that is in place will do when its source is gone or out of reach, or the disk is full.

        The refresh that the source's next answer brings says why it is not current.
        """
        try:
            self.fill(context, volume, path)
        except (ReferenceMissing, OSError) as error:
            is_passing = isinstance(error, ReferenceMissing) or error.errno in (errno.ENOSPC, errno.EDQUOT)
            if not (is_passing and _is_intact(context.host, path)):
                raise

    def _renew(self, context: PodContext, volume: Volume, path: str) -> None:
        with suppress(NotAnswered):  # the cache says why there is no answer
            if atomic.is_published(context.host.files, path):
                self.fill(context, volume, path)

    def _ensure(self, context: PodContext, volume: Volume, path: str) -> None:
        if atomic.is_published(context.host.files, path):
            atomic.finish(context, volume.name, path)
        else:
            self._fill_or_keep(context, volume, path)


def _is_intact(host: Host, volume: str) -> bool:
    """Its files are not flushed, so a power cut may have left them empty."""
    version = host.files.info(f"{volume}/{atomic.DATA}")
    return version is not None and (
        version.modified_ns / 1e9 >= host.machine.facts.boot_time
        or all(content.data for content in atomic.published(host.files, volume).values())
    )


def _bind_copy(context: PodContext, volume: str, sub_path: str, target: str) -> None:
    """An update removes the files of the version before, and the kernel cannot mount what has been removed.

    So the container is given a copy, in a tmpfs that lasts for as long as it is bound anywhere. A path that
    the volume lacks becomes an empty folder.
    """
    files, mounts = context.host.files, context.host.mounts
    wanted, copy = posixpath.normpath(sub_path), f"{target}.copy"
    prefix = f"{atomic.DATA}/" if is_within(wanted, atomic.DATA) else ""
    published = ((prefix + path, content) for path, content in atomic.published(files, volume).items())
    payload = {path: content for path, content in published if is_within(path, wanted)}
    size = sum((len(content.data) + _LARGEST_PAGE for content in payload.values()), _LARGEST_PAGE)
    mounts.unmount(copy)
    context.make_private_folder(copy)
    mounts.mount_tmpfs(copy, size, 0o777)
    try:
        atomic.write_files(files, copy, payload)
        context.apply_fs_group(copy, read_only=True)
        mounts.bind_sub_path(copy, wanted, target, two_way=True)  # no mount of the host's can get here
    finally:
        mounts.unmount(copy)
        files.remove(copy)
