"""The request that makes a container, and the files that it refers to."""

import posixpath
from collections.abc import Sequence
from functools import partial

from nodeagent.cri.requests import ContainerConfig, LinuxResources
from nodeagent.cri.state import Image
from nodeagent.model.pod import Container
from nodeagent.pods.resources import container_resources
from nodeagent.pods.setup import labels, mounts
from nodeagent.pods.setup.environment import Environment
from nodeagent.pods.setup.security import container_security
from nodeagent.pods.setup.volume_manager import VolumeManager
from nodeagent.pods.volumes.site import PodContext


async def container_config(
    volumes: VolumeManager,
    container: Container,
    image: Image,
    attempt: int,
    pod_ips: Sequence[str],
    annotations: dict[str, str],
) -> ContainerConfig:
    site = volumes.site
    pod, host = site.pod, site.host
    secure = partial(container_security, site, container, image)
    profile = _seccomp_profile(site, container)
    security = await (host.offload_at(profile, secure) if profile else host.offload(secure))
    environment = await host.offload(Environment, site, container, pod_ips)
    log = site.paths.log(container.name, attempt)
    await host.offload_at(site.paths.logs, host.files.make_directory, posixpath.dirname(log))
    return ContainerConfig(
        name=container.name,
        image_id=image.id,
        image=container.image,
        attempt=attempt,
        command=tuple(map(environment.expand, container.command)),
        args=tuple(map(environment.expand, container.args)),
        working_dir=container.working_dir,
        env=environment.variables,
        mounts=(
            *await mounts.volume_mounts(volumes, container, environment),
            *await mounts.hosts_mount(site, container, pod_ips),
            *await mounts.termination_message_mount(site, container, attempt),
        ),
        labels=labels.container_labels(pod, container),
        annotations=labels.container_annotations(pod, container, attempt) | annotations,
        log_path=log.removeprefix(f"{site.paths.logs}/"),
        stdin=container.stdin,
        stdin_once=container.stdin_once,
        tty=container.tty,
        resources=resources_for(site, container),
        security=security,
    )


def _seccomp_profile(site: PodContext, container: Container) -> str:
    """The file that is looked for, if any."""
    asked = container.security_context.seccomp_profile or site.pod.spec.security_context.seccomp_profile
    return (
        f"{site.settings.root_dir}/seccomp/{asked.localhost_profile}"
        if asked and asked.type == "Localhost"
        else ""
    )


def resources_for(site: PodContext, container: Container) -> LinuxResources:
    facts = site.host.machine.facts
    return container_resources(site.pod, container, site.settings.cgroups, facts, _swap_accounted(site))


def _swap_accounted(site: PodContext) -> bool:
    """Only a cgroup below the root has the files that tell."""
    machine = site.host.machine
    cgroup = site.cgroup or machine.cgroup_of(0)
    return cgroup != "/" and machine.cgroup_swap(cgroup) is not None
