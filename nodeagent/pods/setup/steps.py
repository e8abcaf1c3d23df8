"""The work on disk, as ordered lists of small steps. Each blocks, and is safe to repeat."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Generic, TypeVar

from msgspec import Struct

from nodeagent.host.seam import Host
from nodeagent.pods.paths import CONTAINER_LINKS, RECORD_NAME, PodPaths
from nodeagent.pods.setup.errors import SetupError, failing_as
from nodeagent.pods.volumes import table
from nodeagent.pods.volumes.site import PRIVATE_FOLDER, Site
from nodeagent.pods.volumes.supplies import Unknown

T = TypeVar("T")

FOLDERS_FAILED = "FailedToMakePodDataDirectories"
CLEANUP_FAILED = "FailedCleanup"


class Step(Struct, Generic[T], frozen=True):
    name: str
    reason: str  # of its failure
    work: Callable[[T], None]


class Remains(Struct, frozen=True):
    """Clean-up knows no more than this: the pod's spec may be long gone."""

    host: Host
    paths: PodPaths


def run(steps: Iterable[Step[T]], subject: T) -> None:
    for step in steps:
        with failing_as(step.reason, f"cannot {step.name}"):
            step.work(subject)


def _make_folders(site: Site) -> None:
    for folder in (site.paths.home, site.paths.volumes, site.paths.plugins):
        site.host.files.make_directory(folder, PRIVATE_FOLDER)


def _make_log_folder(site: Site) -> None:
    site.host.files.make_directory(site.settings.logs.directory, PRIVATE_FOLDER)
    site.host.files.make_directory(site.paths.logs)


def _set_up_volumes(site: Site) -> None:
    for volume in table.mounted_volumes(site.pod.spec):
        with failing_as("FailedMount", f'cannot set up volume "{volume.name}"'):
            table.set_up(site, volume)


def refresh_volumes(site: Site) -> list[SetupError]:
    """Only those that are in place. One that fails keeps its files, and holds up no other."""
    failures = []
    for volume in table.mounted_volumes(site.pod.spec):
        try:
            with failing_as("FailedMount", f'cannot update volume "{volume.name}"'), suppress(Unknown):
                if table.is_filled(site, volume):
                    table.renew(site, volume)
        except SetupError as error:
            failures.append(error)
    return failures


def _unmount(pod: Remains) -> None:
    for mount_point in pod.host.mounts.under(pod.paths.home):
        pod.host.mounts.unmount(mount_point)


def _remove_volumes(pod: Remains) -> None:
    for folder in (pod.paths.sub_paths, pod.paths.plugins, pod.paths.volumes):
        pod.host.files.remove(folder)


def _remove_log_links(pod: Remains) -> None:
    files = pod.host.files
    for name in files.names(CONTAINER_LINKS) if files.info(CONTAINER_LINKS) else ():
        link = f"{CONTAINER_LINKS}/{name}"
        if not name.startswith(pod.paths.link_prefix):
            continue
        # A successor has the same name and namespace; only the target tells the two apart.
        found = files.info(link, follow=False)
        if found and found.kind == "link" and files.link_target(link).startswith(f"{pod.paths.logs}/"):
            files.remove(link)


def _remove_logs(pod: Remains) -> None:
    pod.host.files.remove(pod.paths.logs)


def _remove_home(pod: Remains) -> None:
    """The record marks the folder as ours, so it stays until nothing else is left to find."""
    files, home = pod.host.files, pod.paths.home
    for name in files.names(home) if files.info(home) else ():
        if name != RECORD_NAME:
            files.remove(f"{home}/{name}")
    files.remove(home)


PREPARE = (
    Step("make the pod's folder", FOLDERS_FAILED, _make_folders),
    Step("make the pod's log folder", FOLDERS_FAILED, _make_log_folder),
    Step("set up the pod's volumes", "FailedMount", _set_up_volumes),
)
RELEASE = (
    Step("unmount the pod's volumes", CLEANUP_FAILED, _unmount),
    Step("remove the pod's volumes", CLEANUP_FAILED, _remove_volumes),
)
REMOVE = (
    *RELEASE,
    Step("remove the links to the pod's logs", CLEANUP_FAILED, _remove_log_links),
    Step("remove the pod's logs", CLEANUP_FAILED, _remove_logs),
    Step("remove the pod's folder", CLEANUP_FAILED, _remove_home),
)
