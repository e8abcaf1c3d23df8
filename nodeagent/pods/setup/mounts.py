"""What is mounted into a container. Blocks: it binds sub-paths and makes the files."""

import errno
import posixpath
from collections.abc import Sequence

from nodeagent.cri.requests import Mount
from nodeagent.cri.state import RuntimeInfo
from nodeagent.model.pod import Container, VolumeMount
from nodeagent.pods.setup.environment import Environment
from nodeagent.pods.setup.errors import failing_as
from nodeagent.pods.setup.hosts import ETC_HOSTS, write_hosts_file
from nodeagent.pods.volumes import table
from nodeagent.pods.volumes.site import PRIVATE_FOLDER, Site, check_stays_inside

CONFIG_FAILED = "CreateContainerConfigError"


def volume_mounts(site: Site, container: Container, environment: Environment) -> list[Mount]:
    """Without image volumes, which the runtime mounts from its own store."""
    mounts = []
    images = {volume.name for volume in site.pod.spec.volumes if volume.image}
    for index, asked in enumerate(container.volume_mounts):
        if asked.name in images:
            continue
        with failing_as(CONFIG_FAILED, f'cannot mount volume "{asked.name}" at {asked.mount_path}'):
            target = site.paths.sub_path(asked.name, container.name, index)
            mounts.append(_volume_mount(site, asked, target, environment))
    return mounts


def hosts_mount(site: Site, container: Container, pod_ips: Sequence[str]) -> list[Mount]:
    """None if the container brings its own, or the pod has no address to put there."""
    brings_own = any(each.place == ETC_HOSTS for each in container.volume_mounts)
    if brings_own or not (pod_ips or site.pod.spec.host_network):
        return []
    with failing_as(CONFIG_FAILED, "cannot write the pod's /etc/hosts"):
        write_hosts_file(site, pod_ips)
    return [Mount(ETC_HOSTS, site.paths.hosts_file, selinux_relabel=True)]


def termination_message_mount(site: Site, container: Container, attempt: int) -> list[Mount]:
    if not container.termination_message_path:
        return []
    files, path = site.host.files, site.paths.termination_message(container.name, attempt)
    with failing_as(CONFIG_FAILED, "cannot make the termination message file"):
        files.make_directory(posixpath.dirname(path), PRIVATE_FOLDER)
        files.overwrite(path, b"", 0o666)  # whoever the container runs as may write it
    inside = posixpath.join("/", container.termination_message_path)
    return [Mount(inside, path, selinux_relabel=True)]


def _volume_mount(site: Site, asked: VolumeMount, sub_path_target: str, environment: Environment) -> Mount:
    volume = next((each for each in site.pod.spec.volumes if each.name == asked.name), None)
    if volume is None:
        raise ValueError("the pod has no such volume; add it to spec.volumes")
    kind, source = table.type_of(volume), table.location(site, volume)
    recursive = _recursive_read_only(asked, site.runtime)
    if not source or (kind.plugin and site.host.files.info(source) is None):
        # Only an ephemeral container uses it, or someone removed it. The runtime would make a bare folder.
        table.set_up(site, volume)
        source = table.location(site, volume)
    if sub_path := environment.expand_strictly(asked.sub_path_expr) or asked.sub_path:
        try:
            _bind(site, source, sub_path, sub_path_target)
        except (OSError, ValueError):
            if asked.sub_path_expr and environment.holds_secrets:  # the error would quote the path
                raise ValueError("subPathExpr does not expand to a usable path within the volume") from None
            raise
        source = sub_path_target
    return Mount(
        container_path=posixpath.join("/", asked.mount_path),
        host_path=source,
        read_only=asked.read_only or table.is_read_only(volume),
        propagation=asked.mount_propagation,
        recursive_read_only=recursive,
        selinux_relabel=bool(kind.plugin),
    )


def _bind(site: Site, volume: str, sub_path: str, target: str) -> None:
    """The runtime gets a mount, which the pod cannot swap for a link between our check and its use."""
    check_stays_inside(sub_path, "subPath")
    try:
        site.host.mounts.bind_sub_path(volume, sub_path, target)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.ELOOP):
            raise
        raise ValueError(
            f"{error.filename}: {error.strerror}; remove the link, or use another subPath"
        ) from error


def _recursive_read_only(asked: VolumeMount, runtime: RuntimeInfo | None) -> bool:
    possible = runtime is not None and runtime.recursive_read_only_mounts
    if asked.recursive_read_only == "Enabled" and not possible:
        raise ValueError(
            "recursiveReadOnly: this runtime cannot give Enabled; "
            "use containerd 2 with runc 1.1 on Linux 5.12 or later, or IfPossible"
        )
    return possible and asked.recursive_read_only != "Disabled"
