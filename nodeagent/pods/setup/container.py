"""The request that makes a container, and the files that it refers to."""

import posixpath
from collections.abc import Sequence

from nodeagent.cri.requests import ContainerConfig, LinuxResources, Mount, Security
from nodeagent.cri.state import Image
from nodeagent.model.pod import Container
from nodeagent.pods.context import PodContext
from nodeagent.pods.environment import Environment
from nodeagent.pods.errors import CONFIG_FAILED, failing_as
from nodeagent.pods.resources import container_resources
from nodeagent.pods.setup import labels
from nodeagent.pods.setup.hosts import ETC_HOSTS, write_hosts_file
from nodeagent.pods.setup.security import container_security


async def container_config(
    context: PodContext,
    container: Container,
    image: Image,
    attempt: int,
    pod_ips: Sequence[str],
    annotations: dict[str, str],
) -> tuple[ContainerConfig, bool]:
    """Before any hook has added to it; and whether any of its variables comes from a Secret."""
    pod, host = context.pod, context.host

    def work_out() -> tuple[Security, Environment]:
        return container_security(context, container, image), Environment(context, container, pod_ips)

    profile = _seccomp_profile(context, container)
    security, environment = await host.offload_at(profile, work_out) if profile else work_out()
    log = context.paths.log(container.name, attempt)
    await host.offload_at(context.paths.logs, host.files.make_directory, posixpath.dirname(log))
    config = ContainerConfig(
        name=container.name,
        image_id=image.id,
        image=container.image,
        attempt=attempt,
        command=tuple(map(environment.expand, container.command)),
        args=tuple(map(environment.expand, container.args)),
        working_dir=container.working_dir,
        env=environment.variables,
        mounts=(
            *await _hosts_mount(context, container, pod_ips),
            *await _termination_message_mount(context, container, attempt),
        ),
        labels=labels.container_labels(pod, container),
        annotations=labels.container_annotations(pod, container, attempt) | annotations,
        log_path=log.removeprefix(f"{context.paths.logs}/"),
        stdin=container.stdin,
        stdin_once=container.stdin_once,
        tty=container.tty,
        resources=resources_for(context, container),
        security=security,
    )
    return config, environment.holds_secrets


async def _hosts_mount(context: PodContext, container: Container, pod_ips: Sequence[str]) -> list[Mount]:
    """None if the container brings its own, or the pod has no address to put there."""
    brings_own = any(each.place == ETC_HOSTS for each in container.volume_mounts)
    if brings_own or not (pod_ips or context.pod.spec.host_network):
        return []
    with failing_as(CONFIG_FAILED, "cannot write the pod's /etc/hosts"):
        await write_hosts_file(context, pod_ips)
    return [Mount(ETC_HOSTS, context.paths.hosts_file, selinux_relabel=context.host.machine.facts.selinux)]


async def _termination_message_mount(context: PodContext, container: Container, attempt: int) -> list[Mount]:
    if not container.termination_message_path:
        return []
    files, path = context.host.files, context.paths.termination_message(container.name, attempt)

    def make() -> None:
        context.make_private_folder(posixpath.dirname(path))
        files.overwrite(path, b"", 0o666)  # whoever the container runs as may write it

    with failing_as(CONFIG_FAILED, "cannot make the termination message file"):
        await context.host.offload_at(path, make)
    inside = posixpath.join("/", container.termination_message_path)
    return [Mount(inside, path, selinux_relabel=context.host.machine.facts.selinux)]


def _seccomp_profile(context: PodContext, container: Container) -> str:
    """The file that is looked for, if any."""
    asked = container.security_context.seccomp_profile or context.pod.spec.security_context.seccomp_profile
    return (
        f"{context.settings.root_dir}/seccomp/{asked.localhost_profile}"
        if asked and asked.type == "Localhost"
        else ""
    )


def resources_for(context: PodContext, container: Container) -> LinuxResources:
    facts = context.host.machine.facts
    return container_resources(
        context.pod, container, context.settings.cgroups, facts, _swap_accounted(context)
    )


def _swap_accounted(context: PodContext) -> bool:
    """Only a cgroup below the root has the files that tell."""
    machine = context.host.machine
    cgroup = context.cgroup or machine.cgroup_of(0)
    return cgroup != "/" and machine.cgroup_swap(cgroup) is not None
