"""The request that makes a container, and the files that it refers to."""

import posixpath
from collections.abc import Sequence

from nodeagent.cri.requests import ContainerConfig, Resources
from nodeagent.cri.state import Image
from nodeagent.model.pod import Container
from nodeagent.pods.resources import container_resources
from nodeagent.pods.setup import labels, mounts
from nodeagent.pods.setup.environment import Environment
from nodeagent.pods.setup.security import container_security
from nodeagent.pods.volumes.site import Site


def container_config(
    site: Site,
    container: Container,
    image: Image,
    attempt: int,
    pod_ips: Sequence[str],
    annotations: dict[str, str],
) -> ContainerConfig:
    """Blocks."""
    pod = site.pod
    security = container_security(site, container, image)
    environment = Environment(site, container, pod_ips)
    log = site.paths.log(container.name, attempt)
    site.host.files.make_directory(posixpath.dirname(log))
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
            *mounts.volume_mounts(site, container, environment),
            *mounts.hosts_mount(site, container, pod_ips),
            *mounts.termination_message_mount(site, container, attempt),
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


def resources_for(site: Site, container: Container) -> Resources:
    facts = site.host.machine.facts
    return container_resources(site.pod, container, site.settings.cgroups, facts, _swap_accounted(site))


def _swap_accounted(site: Site) -> bool:
    """Only a cgroup below the root has the files that tell."""
    machine = site.host.machine
    cgroup = site.cgroup or machine.cgroup_of(0)
    return cgroup != "/" and machine.cgroup_swap(cgroup) is not None
