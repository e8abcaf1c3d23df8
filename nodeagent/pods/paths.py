"""Where a pod's files go: the kubelet's layout."""

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.model.pod import Metadata

CONTAINER_LINKS = "/var/log/containers"
RECORD_NAME = "nodeagent.json"  # also the mark that says a pod's folder is ours


def pods_directory(settings: Settings) -> str:
    return f"{settings.root_dir}/pods"


def _part(name: str) -> str:
    """Validation has refused such names already; this is the last line of defence."""
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise ValueError(f"{name!r} cannot be part of a path")
    return name


class PodPaths(Struct, frozen=True):
    home: str
    logs: str
    link_prefix: str

    @classmethod
    def of(cls, settings: Settings, pod: Metadata) -> "PodPaths":
        return cls(
            f"{pods_directory(settings)}/{_part(pod.uid)}",
            f"{settings.logs.directory}/{_part(f'{pod.namespace}_{pod.name}_{pod.uid}')}",
            _part(f"{pod.name}_{pod.namespace}_"),
        )

    @property
    def record(self) -> str:
        return f"{self.home}/{RECORD_NAME}"

    @property
    def hosts_file(self) -> str:
        return f"{self.home}/etc-hosts"

    @property
    def volumes(self) -> str:
        return f"{self.home}/volumes"

    @property
    def devices(self) -> str:
        return f"{self.home}/volumeDevices"

    @property
    def plugins(self) -> str:
        return f"{self.home}/plugins"

    @property
    def sub_paths(self) -> str:
        return f"{self.home}/volume-subpaths"

    def volume(self, plugin: str, name: str) -> str:
        return f"{self.volumes}/kubernetes.io~{plugin}/{_part(name)}"

    def volume_note(self, plugin: str, name: str) -> str:
        """Where a plugin keeps what it must remember of a volume."""
        return f"{self.plugins}/{plugin}/{_part(name)}"

    def empty_dir_ready(self, name: str) -> str:
        return f"{self.volume_note('kubernetes.io~empty-dir', name)}/ready"

    def sub_path(self, volume: str, container: str, mount_index: int) -> str:
        return f"{self.sub_paths}/{_part(volume)}/{_part(container)}/{mount_index}"

    def termination_message(self, container: str, attempt: int) -> str:
        return f"{self.home}/containers/{_part(container)}/{attempt:08x}"

    def log(self, container: str, attempt: int) -> str:
        return f"{self.logs}/{_part(container)}/{attempt}.log"

    def log_link(self, container: str, container_id: str) -> str:
        name = _part(f"{self.link_prefix}{container}-{container_id}")
        return f"{CONTAINER_LINKS}/{name[:251]}.log"  # a file name holds 255 bytes
