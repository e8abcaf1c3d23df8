"""The request that makes a container, and the files that it refers to."""

import posixpath
from collections.abc import Iterator, Sequence

from nodeagent.cri.requests import ContainerConfig, LinuxResources, Mount, Security
from nodeagent.cri.state import Image
from nodeagent.model.pod import Container, FileKeyRef
from nodeagent.model.signals import STOP_SIGNALS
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
    """Before any hook has added to it; and whether any of its variables comes from a Secret or a file."""
    pod, host = context.pod, context.host
    from_files = await _values_from_files(context, container)

    def work_out() -> tuple[Security, Environment]:
        return container_security(context, container, image), Environment(
            context, container, pod_ips, from_files
        )

    profile = _seccomp_profile(context, container)
    security, environment = await host.offload_at(profile, work_out) if profile else work_out()
    log = context.paths.log(container.name, attempt)
    config = ContainerConfig(
        name=container.name,
        image_id=image.id,
        image=container.image,
        attempt=attempt,
        command=tuple(map(environment.expand, container.command)),
        args=tuple(map(environment.expand, container.args)),
        working_dir=container.working_dir,
        env=environment.variables,
        mounts=tuple(_own_mounts(context, container, attempt, pod_ips)),
        labels=labels.container_labels(pod, container),
        annotations=labels.container_annotations(pod, container, attempt) | annotations,
        log_path=log.removeprefix(f"{context.paths.logs}/"),
        stdin=container.stdin,
        stdin_once=container.stdin_once,
        tty=container.tty,
        resources=resources_for(context, container),
        security=security,
        stop_signal=signal if (signal := container.lifecycle.stop_signal) in STOP_SIGNALS else "",
    )
    return config, environment.holds_secrets


async def make_container_files(
    context: PodContext, container: Container, attempt: int, pod_ips: Sequence[str]
) -> None:
    """Those that `container_config` names. As in the kubelet, one whose volumes fail leaves none."""
    host, paths = context.host, context.paths
    await host.offload_at(
        paths.logs, host.files.make_directory, posixpath.dirname(paths.log(container.name, attempt))
    )
    if _gets_hosts_file(context, container, pod_ips):
        with failing_as(CONFIG_FAILED, "cannot write the pod's /etc/hosts"):
            await write_hosts_file(context, pod_ips)
    if container.termination_message_path:
        path = paths.termination_message(container.name, attempt)
        with failing_as(CONFIG_FAILED, "cannot make the termination message file"):
            await host.offload_at(path, _make_termination_message, context, path)


async def _values_from_files(context: PodContext, container: Container) -> dict[FileKeyRef, str]:
    sources = (variable.value_from for variable in container.env)
    if not (references := [source.file_key_ref for source in sources if source and source.file_key_ref]):
        return {}
    from nodeagent.pods.setup.env_files import read_values  # late: its gate is off by default

    return await read_values(context, references)


def _own_mounts(
    context: PodContext, container: Container, attempt: int, pod_ips: Sequence[str]
) -> Iterator[Mount]:
    paths, selinux = context.paths, context.host.machine.facts.selinux
    if _gets_hosts_file(context, container, pod_ips):
        yield Mount(ETC_HOSTS, paths.hosts_file, selinux_relabel=selinux)
    if container.termination_message_path:
        inside = posixpath.join("/", container.termination_message_path)
        yield Mount(inside, paths.termination_message(container.name, attempt), selinux_relabel=selinux)


def _gets_hosts_file(context: PodContext, container: Container, pod_ips: Sequence[str]) -> bool:
    """Not if it brings its own, or the pod has no address to put there."""
    brings_own = any(each.place == ETC_HOSTS for each in container.volume_mounts)
    return not brings_own and (bool(pod_ips) or context.pod.spec.host_network)


def _make_termination_message(context: PodContext, path: str) -> None:
    context.make_private_folder(posixpath.dirname(path))
    context.host.files.overwrite(path, b"", 0o666)  # whoever the container runs as may write it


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
