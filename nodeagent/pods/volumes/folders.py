"""A pod's folders and mounts, whatever its volumes. Taking them down needs no free space and no spec."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import takewhile
from posixpath import basename, dirname

from nodeagent.csi.layout import CSI_FOLDER, names_in
from nodeagent.host.seam import Files, Host
from nodeagent.model.pod import Pod
from nodeagent.pods.context import PRIVATE_FOLDER, PodContext, PodContexts
from nodeagent.pods.errors import CLEANUP_FAILED, Job, attempt_all, failing_as
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.paths import CONTAINER_LINKS, RECORD_NAME, PodPaths
from nodeagent.waiting import uninterrupted

FOLDERS_FAILED = "FailedToMakePodDataDirectories"
_MOUNT_POINTS = ("kubernetes.io~nfs", "kubernetes.io~iscsi")  # folders that hold nothing else


class PodFolders(PodHook):
    def __init__(self, contexts: PodContexts) -> None:
        self._contexts = contexts

    async def prepare(self, pod: Pod) -> None:
        await uninterrupted(self._make(pod))

    async def release(self, pod: Pod) -> None:
        """Logs and termination messages stay."""
        host, paths = self._contexts.host, self._contexts.paths(pod)
        with failing_as(CLEANUP_FAILED, "cannot remove the pod's volumes"):
            await host.offload_at(_going(paths.volumes), _remove_volumes, host.files, paths)

    async def _make(self, pod: Pod) -> None:
        with failing_as(FOLDERS_FAILED, "cannot make the pod's directory"):
            context = self._contexts.of(pod)
            await context.host.offload_at(context.paths.home, _make_home, context)


class Unmounter(PodHook):
    """Volumes, sub-paths, and whatever the pod's containers have mounted within them. Not a CSI driver's."""

    def __init__(self, contexts: PodContexts) -> None:
        self._contexts = contexts

    async def release(self, pod: Pod) -> None:
        await attempt_all(
            [("unmount the pod's volumes", partial(self._unmount, self._contexts.paths(pod).home))]
        )

    async def _unmount(self, home: str) -> None:
        host = self._contexts.host
        before: list[str] = []

        def ours() -> list[str]:
            """Each may have copies, where the root directory can be reached by another path too."""
            drivers = f"/{basename(home)}/volumes/{CSI_FOLDER}/"
            return [point for point in host.mounts.under(home) if drivers not in point]

        # One mount can hide another, which shows only in the next round.
        while (points := await host.offload_at(_going(home), ours)) not in ([], before):
            jobs = (
                partial(host.offload_at, _going(each), host.mounts.unmount, each, home) for each in points
            )
            await attempt_all(("unmount the pod's volumes", job) for job in jobs)
            before = points


async def make_log_folder(context: PodContext) -> None:
    with failing_as(FOLDERS_FAILED, "cannot make the pod's log directory"):
        await context.host.offload_at(context.paths.logs, _make_log_folder, context)


def log_removals(host: Host, paths: PodPaths, pod: Pod) -> list[Job]:
    if not pod.spec.containers:  # its record is lost, and with it, maybe, its name
        return _log_removals_by_uid(host, dirname(paths.logs), pod.uid)
    unlink = partial(host.offload_at, CONTAINER_LINKS, _remove_log_links, host.files, paths)
    return [
        ("remove the links to the pod's logs", unlink),
        ("remove the pod's logs", partial(remove_tree, host, paths.logs)),
    ]


def _log_removals_by_uid(host: Host, logs: str, uid: str) -> list[Job]:
    files = host.files

    def is_its(folder: str) -> bool:
        return folder.split("_", 2)[2:] == [uid]  # after its namespace and name, which hold no underscore

    def remove_links() -> None:
        for link, target in _log_links(files, ""):
            if target.startswith(f"{logs}/") and is_its(target.removeprefix(f"{logs}/").partition("/")[0]):
                files.remove(link)

    def remove_folders() -> None:
        for folder in filter(is_its, files.names(logs) if files.info(logs) else ()):
            files.remove(f"{logs}/{folder}")

    return [
        ("remove the links to the pod's logs", partial(host.offload_at, CONTAINER_LINKS, remove_links)),
        ("remove the pod's logs", partial(host.offload_at, _going(logs), remove_folders)),
    ]


def home_removal(host: Host, paths: PodPaths) -> Job:
    """Only after all else: the record in it is what leads back to the rest."""
    remove = partial(host.offload_at, _going(paths.home), _remove_home, host.files, paths)
    return "remove the pod's directory", remove


async def remove_tree(host: Host, path: str) -> None:
    await host.offload_at(_going(path), host.files.remove, path)


def _make_home(context: PodContext) -> None:
    files, paths = context.host.files, context.paths
    files.make_directory(paths.home, PRIVATE_FOLDER)
    if not files.info(paths.record):  # without a mark, nothing would lead back to what is set up next
        files.write(f"{paths.record}.unsaved", b"", 0o600)
    for folder in (paths.volumes, paths.plugins):
        files.make_directory(folder, PRIVATE_FOLDER)


def _make_log_folder(context: PodContext) -> None:
    context.host.files.make_directory(context.settings.logs.directory, PRIVATE_FOLDER)
    context.host.files.make_directory(context.paths.logs)


def _remove_log_links(files: Files, paths: PodPaths) -> None:
    # A successor has the same name and namespace; only the target tells the two apart.
    for link, target in _log_links(files, paths.link_prefix):
        if target.startswith(f"{paths.logs}/"):
            files.remove(link)


def _log_links(files: Files, prefix: str) -> Iterator[tuple[str, str]]:
    """Each with its target."""
    names = files.names(CONTAINER_LINKS) if files.info(CONTAINER_LINKS) else []
    for name in takewhile(lambda name: name.startswith(prefix), names[bisect_left(names, prefix) :]):
        link = f"{CONTAINER_LINKS}/{name}"
        if (found := files.info(link, follow=False)) and found.kind == "link":
            yield link, files.link_target(link)


def _remove_volumes(files: Files, paths: PodPaths) -> None:
    """One that fails must not keep the others from freeing space. Mounted data is not ours to remove."""
    with ExitStack() as removals:
        removals.callback(files.remove, paths.plugins)
        for folder in (paths.volumes, paths.devices):
            removals.callback(files.remove_entry, folder)
            for name in names_in(files, folder):
                leads_elsewhere = name in (CSI_FOLDER, *_MOUNT_POINTS) or folder == paths.devices
                removals.callback(files.remove_entry if leads_elsewhere else files.remove, f"{folder}/{name}")
                for share in names_in(files, f"{folder}/{name}") if name in _MOUNT_POINTS else ():
                    removals.callback(files.remove_entry, f"{folder}/{name}/{share}")
        removals.callback(files.remove, paths.sub_paths)


def _remove_home(files: Files, paths: PodPaths) -> None:
    _remove_volumes(files, paths)
    home = paths.home
    for name in files.names(home) if files.info(home) else ():
        if not name.startswith(RECORD_NAME):
            files.remove(f"{home}/{name}")
    files.remove(home)


def _going(path: str) -> str:
    """Unmounting and removal do not touch a mount, so they must not queue behind a call that hangs on one."""
    return f"{path} (being removed)"
