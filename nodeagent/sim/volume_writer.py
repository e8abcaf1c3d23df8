"""What a simulated container writes to its CSI volumes. It stays there when the container has gone."""

from contextlib import suppress

from nodeagent.cri.requests import ContainerConfig
from nodeagent.sim.host import SimHost


class VolumeWriter:
    def __init__(self, host: SimHost, pod: str, config: ContainerConfig) -> None:
        self._files = host.files
        writable = (mount.host_path for mount in config.mounts if not mount.read_only)
        self._paths = [f"{path}/{pod}-{config.name}" for path in writable if host.mounts.is_on_volume(path)]

    def write(self, amount: int | None, more: int) -> None:
        """`amount` replaces what is there. As much is written as there is room for."""
        files = self._files
        for path in self._paths:
            with suppress(OSError):
                has = found.size if (found := files.info(path)) else 0
                wanted = (has if amount is None else amount) + more
                files.allocate(path, min(wanted, has + files.disk(path.rpartition("/")[0]).available))

    @property
    def has_written(self) -> bool:
        return any(map(self._files.info, self._paths))
