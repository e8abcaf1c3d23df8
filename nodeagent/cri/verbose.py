"""The JSON that containerd attaches to verbose statuses. CRI does not define it, so all of it is optional."""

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


class Details(Struct, frozen=True, gc=False):
    """Of a sandbox or a container. None of it changes once that has started."""

    pid: int = 0
    image: str = ""
    config: _Config | None = None

    @property
    def cgroup_parent(self) -> str:
        return self.config.linux.cgroup_parent if self.config and self.config.linux else ""


def runtime_settings(info: Mapping[str, str]) -> RuntimeSettings:
    return _decode(info.get("config", ""), RuntimeSettings)


def details(info: Mapping[str, str]) -> Details:
    return _decode(info.get("info", ""), Details)


def _decode(text: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError:
        return shape()
