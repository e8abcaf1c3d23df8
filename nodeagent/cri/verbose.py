"""The JSON that runtimes attach to verbose statuses. CRI does not define it, so all of it is optional."""

from collections.abc import Mapping
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")


class _Handler(Struct, frozen=True):
    options: dict[str, object] | None = None


class _Handlers(Struct, frozen=True, rename="camel"):
    default_runtime_name: str = ""
    runtimes: dict[str, _Handler] | None = None


class RuntimeSettings(Struct, frozen=True, rename="camel"):
    containerd: _Handlers = _Handlers()
    sandbox_image: str = ""
    containerd_root_dir: str = ""
    enable_cdi: bool = msgspec.field(default=False, name="enableCDI")  # containerd has it from 1.7

    @property
    def cgroup_driver(self) -> Literal["cgroupfs", "systemd", ""]:
        handler = (self.containerd.runtimes or {}).get(self.containerd.default_runtime_name)
        if handler is None:
            return ""
        options = {name.lower(): value for name, value in (handler.options or {}).items()}
        return "systemd" if options.get("systemdcgroup") is True else "cgroupfs"


class _Linux(Struct, frozen=True, gc=False):
    cgroup_parent: str = ""


class _Config(Struct, frozen=True, gc=False):
    linux: _Linux | None = None


class _Annotations(Struct, frozen=True, gc=False):
    cgroup_parent: str = msgspec.field(default="", name="io.kubernetes.cri-o.CgroupParent")


class _RuntimeSpec(Struct, frozen=True, gc=False):
    annotations: _Annotations | None = None


class Details(Struct, frozen=True, gc=False):
    """Of a sandbox or a container. None of it changes once that has started."""

    pid: int = 0
    image: str = ""
    config: _Config | None = None  # containerd's
    runtime_spec: _RuntimeSpec | None = msgspec.field(default=None, name="runtimeSpec")

    @property
    def is_final(self) -> bool:
        """A sandbox of CRI-O has no process unless its containers share one, so no pid is to come."""
        return bool(self.pid or (self.config is None and self.cgroup_parent))

    @property
    def cgroup_parent(self) -> str:
        if self.config:  # a pod can bring CRI-O's annotation to containerd
            return self.config.linux.cgroup_parent if self.config.linux else ""
        spec = self.runtime_spec
        return spec.annotations.cgroup_parent if spec and spec.annotations else ""


def runtime_settings(info: Mapping[str, str]) -> RuntimeSettings:
    return _decode(info.get("config", ""), RuntimeSettings)


def details(info: Mapping[str, str]) -> Details:
    return _decode(info.get("info", ""), Details)


def _decode(text: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError:
        return shape()
