"""securityContext, as the runtime takes it. Raises ValueError for what cannot be given."""

from typing import TypeVar

from msgspec import structs

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import Namespaces, Security, SecurityProfile, SELinux
from nodeagent.cri.state import Image, RuntimeInfo
from nodeagent.host.seam import Host
from nodeagent.model.pod import Container, Pod, PodSpec, SELinuxOptions
from nodeagent.pods.context import PodContext

T = TypeVar("T")

MASKED_PATHS = (
    "/proc/asound",
    "/proc/acpi",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/sys/firmware",
    "/sys/devices/virtual/powercap",
)
READ_ONLY_PATHS = ("/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger")
_APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"


def sandbox_security(spec: PodSpec, runtime: RuntimeInfo | None) -> Security:
    context = spec.security_context
    strict = context.supplemental_groups_policy == "Strict"
    if strict and not (runtime and runtime.supplemental_groups_policy):
        raise ValueError(
            "securityContext.supplementalGroupsPolicy: this runtime cannot give Strict; "
            "use containerd 2, or the policy Merge"
        )
    fs_group = () if context.fs_group is None else (context.fs_group,)
    return Security(
        namespaces=Namespaces(
            network="node" if spec.host_network else "pod",
            pid="node" if spec.host_pid else "pod" if spec.share_process_namespace else "container",
            ipc="node" if spec.host_ipc else "pod",
        ),
        # The runtime goes by the copy that comes with each container, so this can turn true later.
        privileged=any(each.security_context.privileged for each in spec.every_container()),
        run_as_user=context.run_as_user,
        # containerd refuses a group without a user, and only containers know their image's.
        run_as_group=None if context.run_as_user is None else context.run_as_group,
        supplemental_groups=(*fs_group, *context.supplemental_groups),
        strict_groups=strict,
        selinux=_selinux(context.se_linux_options),
        # The pod's own profile need not allow what the pause process does.
        seccomp=SecurityProfile("RuntimeDefault"),
    )


def container_security(context: PodContext, container: Container, image: Image) -> Security:
    """Blocks if there is a Localhost seccomp profile, whose file it looks at."""
    pod, host = context.pod, context.host
    own, shared = container.security_context, pod.spec.security_context
    masked = own.proc_mount == "Default"
    if not masked and pod.spec.host_users:
        raise ValueError("securityContext.procMount: Unmasked needs a user namespace; set hostUsers: false")
    user = _first(own.run_as_user, shared.run_as_user)
    if _first(own.run_as_non_root, shared.run_as_non_root):
        _check_not_root(user, image, pod, container)
    by_name = user is None and image.uid is None and image.username
    return structs.replace(
        sandbox_security(pod.spec, context.runtime),
        privileged=own.privileged,
        run_as_user=None if by_name else _first(user, image.uid) or 0,
        run_as_username=by_name or "",
        run_as_group=_first(own.run_as_group, shared.run_as_group),
        selinux=_selinux(own.se_linux_options or shared.se_linux_options),
        seccomp=_seccomp(pod, container, host, context.settings),
        apparmor=_apparmor(pod, container, host),
        add_capabilities=own.capabilities.add,
        drop_capabilities=own.capabilities.drop,
        read_only_root=own.read_only_root_filesystem,
        no_new_privileges=not own.allow_privilege_escalation,
        masked_paths=(*MASKED_PATHS, *_thermal_paths(host)) if masked else (),
        read_only_paths=READ_ONLY_PATHS if masked else (),
    )


def _first(own: T | None, fallback: T | None) -> T | None:
    return fallback if own is None else own


def _check_not_root(user: int | None, image: Image, pod: Pod, container: Container) -> None:
    where = f'(pod: "{pod.metadata.name}_{pod.metadata.namespace}({pod.uid})", container: {container.name})'
    remedy = f"{where}; set securityContext.runAsUser to a number above 0"
    if user == 0:
        raise ValueError(f"container's runAsUser breaks non-root policy {remedy}")
    if user is None and image.uid is None and image.username:
        raise ValueError(
            f"container has runAsNonRoot and image has non-numeric user ({image.username}), "
            f"cannot verify user is non-root {remedy}"
        )
    if user is None and not image.uid:
        raise ValueError(f"container has runAsNonRoot and image will run as root {remedy}")


def _selinux(options: SELinuxOptions | None) -> SELinux | None:
    return SELinux(options.user, options.role, options.type, options.level) if options else None


def _seccomp(pod: Pod, container: Container, host: Host, settings: Settings) -> SecurityProfile:
    asked = container.security_context.seccomp_profile or pod.spec.security_context.seccomp_profile
    if asked is None:
        return SecurityProfile("RuntimeDefault" if settings.pods.seccomp_default else "Unconfined")
    if asked.type != "Localhost":
        return SecurityProfile(asked.type)
    folder, name = f"{settings.root_dir}/seccomp", asked.localhost_profile
    field = "securityContext.seccompProfile.localhostProfile"
    if not name or name.startswith("/") or ".." in name.split("/"):
        raise ValueError(f"{field} is {name!r}; name a file under {folder}")
    host.files.info(f"{folder}/{name}")  # the runtime says if it is missing, but would not say that it hangs
    return SecurityProfile("Localhost", f"{folder}/{name}")


def _apparmor(pod: Pod, container: Container, host: Host) -> SecurityProfile | None:
    own, shared = container.security_context.app_armor_profile, pod.spec.security_context.app_armor_profile
    annotation = pod.metadata.annotations.get(_APPARMOR_ANNOTATION + container.name)
    if own is None and annotation:
        profile = _annotated_apparmor(annotation)
    elif asked := own or shared:
        profile = SecurityProfile(asked.type, asked.localhost_profile)
    else:
        return None
    if profile.type != "Unconfined" and not host.machine.facts.apparmor:
        raise ValueError(
            "securityContext.appArmorProfile: AppArmor is not enabled on this node; "
            "enable it, or leave the profile out"
        )
    return profile


def _annotated_apparmor(value: str) -> SecurityProfile:
    if value.startswith("localhost/"):
        return SecurityProfile("Localhost", value.removeprefix("localhost/"))
    if value not in ("runtime/default", "unconfined"):
        raise ValueError(
            f"the AppArmor annotation is {value!r}; use runtime/default, unconfined or localhost/NAME"
        )
    return SecurityProfile("Unconfined" if value == "unconfined" else "RuntimeDefault")


def _thermal_paths(host: Host) -> list[str]:
    """These counters leak what other containers are doing."""
    paths = (f"/sys/devices/system/cpu/cpu{n}/thermal_throttle" for n in range(host.machine.facts.cpus))
    return [path for path in paths if host.files.info(path)]
