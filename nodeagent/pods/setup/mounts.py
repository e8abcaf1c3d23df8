"""What is mounted into a container. It binds sub-paths and makes the files."""

import errno
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nodeagent.cri.requests import Mount
from nodeagent.cri.state import RuntimeInfo
from nodeagent.model.pod import Container, EphemeralContainer, VolumeMount
from nodeagent.pods.setup.environment import Environment
from nodeagent.pods.setup.errors import failing_as
from nodeagent.pods.setup.hosts import ETC_HOSTS, write_hosts_file
from nodeagent.pods.setup.volume_manager import VolumeManager
from nodeagent.pods.volumes import table
from nodeagent.pods.volumes.site import PRIVATE_FOLDER, PodContext, check_stays_inside

CONFIG_FAILED = "CreateContainerConfigError"


async def volume_mounts(
    volumes: VolumeManager, container: Container, environment: Environment
) -> list[Mount]:
    """Without image volumes, which the runtime mounts from its own store."""
    site, mounts = volumes.site, []
    images = {volume.name for volume in site.pod.spec.volumes if volume.image}
    for index, asked in enumerate(container.volume_mounts):
        if asked.name in images:
            continue
        with failing_as(CONFIG_FAILED, f'cannot mount volume "{asked.name}" at {asked.mount_path}'):
            target = site.paths.sub_path(asked.name, container.name, index)
            is_late = isinstance(container, EphemeralContainer)
            mounts.append(await _volume_mount(volumes, asked, target, environment, is_late))
    return mounts


async def hosts_mount(site: PodContext, container: Container, pod_ips: Sequence[str]) -> list[Mount]:
    """None if the container brings its own, or the pod has no address to put there."""
    brings_own = any(each.place == ETC_HOSTS for each in container.volume_mounts)
    if brings_own or not (pod_ips or site.pod.spec.host_network):
        return []
    with failing_as(CONFIG_FAILED, "cannot write the pod's /etc/hosts"):
        await write_hosts_file(site, pod_ips)
    return [Mount(ETC_HOSTS, site.paths.hosts_file, selinux_relabel=True)]


async def termination_message_mount(site: PodContext, container: Container, attempt: int) -> list[Mount]:
    if not container.termination_message_path:
        return []
    files, path = site.host.files, site.paths.termination_message(container.name, attempt)

    def make() -> None:
        files.make_directory(posixpath.dirname(path), PRIVATE_FOLDER)
        files.overwrite(path, b"", 0o666)  # whoever the container runs as may write it

    with failing_as(CONFIG_FAILED, "cannot make the termination message file"):
        await site.host.offload_at(path, make)
    inside = posixpath.join("/", container.termination_message_path)
    return [Mount(inside, path, selinux_relabel=True)]


async def _volume_mount(
    volumes: VolumeManager, asked: VolumeMount, sub_path_target: str, environment: Environment, is_late: bool
) -> Mount:
    site = volumes.site
    volume = next((each for each in site.pod.spec.volumes if each.name == asked.name), None)
    if volume is None:
        raise ValueError("the pod has no such volume; add it to spec.volumes")
    kind, recursive = table.type_of(volume), _recursive_read_only(asked, site.runtime)
    source = await volumes.source(volume, is_late)
    if sub_path := environment.expand_strictly(asked.sub_path_expr) or asked.sub_path:
        is_secret = bool(asked.sub_path_expr) and environment.holds_secrets
        with _explained(is_secret):
            check_stays_inside(sub_path, "subPath")
            shown = sub_path_target if is_secret else posixpath.join(source, sub_path)
            two_way = asked.mount_propagation == "Bidirectional"
            await volumes.bind(volume, source, sub_path, sub_path_target, two_way, shown)
        source = sub_path_target
    return Mount(
        container_path=posixpath.join("/", asked.mount_path),
        host_path=source,
        read_only=asked.read_only or table.is_read_only(volume),
        propagation=asked.mount_propagation,
        recursive_read_only=recursive,
        selinux_relabel=bool(kind.plugin),
    )


@contextmanager
def _explained(is_secret: bool) -> Iterator[None]:
    """What is wrong with a sub-path, without quoting one that may come from a Secret."""
    try:
        yield
    except (OSError, ValueError) as error:
        if is_secret:
            cause = f": {error.strerror}" if isinstance(error, OSError) else ""
            raise ValueError(
                f"subPathExpr does not expand to a usable path within the volume{cause}"
            ) from None
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.ELOOP):
            remedy = "remove the link, or use another subPath"
            raise ValueError(f"{error.filename}: {error.strerror}; {remedy}") from error
        raise


def _recursive_read_only(asked: VolumeMount, runtime: RuntimeInfo | None) -> bool:
    possible = runtime is not None and runtime.recursive_read_only_mounts
    if asked.recursive_read_only == "Enabled" and not possible:
        raise ValueError(
            "recursiveReadOnly: this runtime cannot give Enabled; "
            "use containerd 2 with runc 1.1 on Linux 5.12 or later, or IfPossible"
        )
    return possible and asked.recursive_read_only != "Disabled"
