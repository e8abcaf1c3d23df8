"""Takes down what a pod has on the node. It is safe to repeat, and needs no free space and no spec."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from nodeagent.host.seam import Host
from nodeagent.pods.paths import CONTAINER_LINKS, RECORD_NAME, PodPaths
from nodeagent.pods.setup.errors import SetupError, failing_as

CLEANUP_FAILED = "FailedCleanup"

Job = tuple[str, Callable[[], Awaitable[None]]]  # what it does, in words


async def attempt_all(jobs: Iterable[Job]) -> None:
    """One that fails must not keep the others from freeing space. The first failure is raised at the end."""
    failures = []
    for what, job in jobs:
        try:
            with failing_as(CLEANUP_FAILED, f"cannot {what}"):
                await job()
        except SetupError as error:
            failures.append(error)
    if failures:
        raise failures[0]


class Teardown:
    def __init__(self, host: Host, paths: PodPaths) -> None:
        self._host = host
        self._files = host.files
        self._paths = paths

    def of_volumes(self) -> list[Job]:
        folders = (self._paths.sub_paths, self._paths.volumes, self._paths.plugins)
        removals = (("remove the pod's volumes", partial(self._remove, folder)) for folder in folders)
        return [("unmount the pod's volumes", self._unmount), *removals]

    def of_logs(self) -> list[Job]:
        return [
            (
                "remove the links to the pod's logs",
                partial(self._at, CONTAINER_LINKS, self._remove_log_links),
            ),
            ("remove the pod's logs", partial(self._remove, self._paths.logs)),
        ]

    def of_home(self) -> list[Job]:
        """Only after all else: the record in it is what leads back to the rest."""
        return [("remove the pod's folder", partial(self._at, _going(self._paths.home), self._remove_home))]

    async def _at(self, path: str, work: Callable[[], None]) -> None:
        await self._host.offload_at(path, work)

    async def _remove(self, path: str) -> None:
        await self._at(_going(path), partial(self._files.remove, path))

    async def _unmount(self) -> None:
        mounts, home = self._host.mounts, self._paths.home
        before: list[str] = []
        # One mount can hide another, which shows only in the next round.
        while (points := await self._host.offload_at(_going(home), mounts.under, home)) not in ([], before):
            unmount = (
                partial(self._at, _going(each), partial(mounts.unmount, each, home)) for each in points
            )
            await attempt_all(("unmount the pod's volumes", job) for job in unmount)
            before = points

    def _remove_log_links(self) -> None:
        files, paths = self._files, self._paths
        for name in files.names(CONTAINER_LINKS) if files.info(CONTAINER_LINKS) else ():
            link = f"{CONTAINER_LINKS}/{name}"
            if not name.startswith(paths.link_prefix):
                continue
            # A successor has the same name and namespace; only the target tells the two apart.
            found = files.info(link, follow=False)
            if found and found.kind == "link" and files.link_target(link).startswith(f"{paths.logs}/"):
                files.remove(link)

    def _remove_home(self) -> None:
        files, home = self._files, self._paths.home
        for name in files.names(home) if files.info(home) else ():
            if name != RECORD_NAME:
                files.remove(f"{home}/{name}")
        files.remove(home)


def _going(path: str) -> str:
    """Unmounting and removal do not touch a mount, so they must not queue behind a call that hangs on one."""
    return f"{path} (being removed)"
