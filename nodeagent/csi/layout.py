"""The kubelet's folders for CSI volumes. They are also the record of what may be staged or published.

A record is made before the driver is called, and goes after the driver has undone its work. Nothing here
removes a tree: where a driver has left data or a mount, removal fails. Functions that take `files` block.
"""

import errno
import hashlib
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct, field

from nodeagent.csi.cluster import NAME_PREFIX
from nodeagent.host.seam import Files, RemediedError

CSI_FOLDER = "kubernetes.io~csi"  # in a pod's volumes/ and volumeDevices/
DRIVER_NAME = re.compile(r"(?=.{1,63}$)[a-z0-9]([-a-z0-9.]*[a-z0-9])?", re.IGNORECASE | re.ASCII)
_RECORD = "vol_data.json"
_PRIVATE = 0o750


class VolumeData(Struct, frozen=True, rename="camel", omit_defaults=True, kw_only=True):
    """vol_data.json"""

    attachment_id: str = field(default="", name="attachmentID")
    driver_name: str
    node_name: str = ""
    spec_vol_id: str = field(default="", name="specVolID")
    volume_handle: str
    volume_lifecycle_mode: str = ""


class VolumeKey(Struct, frozen=True, order=True):
    driver: str
    handle: str
    block_name: str = ""  # a block volume's paths go by the name of its PersistentVolume
    is_inline: bool = False

    @property
    def name_in_node(self) -> str:
        return f"{NAME_PREFIX}{self.driver}^{self.handle}"

    def attachment(self, node: str) -> str:
        return f"csi-{digest(self.handle + self.driver + node)}"


class FoundPublication(Struct, frozen=True):
    key: VolumeKey
    name: str  # of its folder or link in the pod's folder


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class CsiLayout(Struct, frozen=True):
    root_dir: str

    @property
    def plugin(self) -> str:
        return f"{self.root_dir}/plugins/kubernetes.io/csi"

    @property
    def pods(self) -> str:
        return f"{self.root_dir}/pods"

    def pod_volumes(self, uid: str) -> str:
        return f"{self.pods}/{uid}/volumes/{CSI_FOLDER}"

    def pod_devices(self, uid: str) -> str:
        return f"{self.pods}/{uid}/volumeDevices/{CSI_FOLDER}"

    def sub_paths(self, uid: str, name: str) -> str:
        return f"{self.pods}/{uid}/volume-subpaths/{name}"

    def block(self, *parts: str) -> str:
        return posixpath.join(self.plugin, "volumeDevices", *parts)

    def staging(self, key: VolumeKey) -> str:
        if key.block_name:
            return self.block("staging", key.block_name)
        return f"{self.plugin}/{key.driver}/{digest(key.handle)}/globalmount"

    def home(self, key: VolumeKey) -> str:
        return self.block(key.block_name) if key.block_name else posixpath.dirname(self.staging(key))

    def target(self, key: VolumeKey, uid: str, name: str) -> str:
        return self.block("publish", name, uid) if key.block_name else f"{self.pod_volumes(uid)}/{name}/mount"

    def record_staging(self, files: Files, key: VolumeKey, node: str, driver_stages: bool) -> None:
        if name := key.block_name:
            self._write(files, self.block(name, "data"), _data_of(key, name, node, ""))
        elif driver_stages:
            data = VolumeData(driver_name=key.driver, volume_handle=key.handle)
            self._write(files, posixpath.dirname(self.staging(key)), data)
        self.make_folder(files, self.staging(key))

    def record_publication(self, files: Files, key: VolumeKey, uid: str, name: str, node: str) -> None:
        if key.block_name:
            self.make_folder(files, self.block("publish", name))
            self.make_folder(files, self.pod_devices(uid))
            files.link(self.target(key, uid, name), f"{self.pod_devices(uid)}/{name}")
        else:
            data = _data_of(key, name, node, "Ephemeral" if key.is_inline else "Persistent")
            self._write(files, f"{self.pod_volumes(uid)}/{name}", data)

    def forget_staging(self, files: Files, key: VolumeKey) -> None:
        _remove_drivers(files, self.staging(key))
        if not (name := key.block_name):
            _remove_record(files, posixpath.dirname(self.staging(key)))
            return
        for folder in (self.block("publish", name), self.block(name, "dev")):
            _remove_drivers(files, folder)
        _remove_record(files, self.block(name, "data"))
        files.remove_entry(self.block(name))

    def forget_publication(self, files: Files, key: VolumeKey, uid: str, name: str) -> None:
        _remove_drivers(files, target := self.target(key, uid, name))
        if key.block_name:
            files.remove_entry(f"{self.pod_devices(uid)}/{name}")
        else:
            _remove_record(files, posixpath.dirname(target))

    def clear_pod(self, files: Files, uid: str) -> None:
        """Once all that its records name is unpublished: what a crash has left without a record."""
        for name in names_in(files, self.pod_volumes(uid)):
            _remove_drivers(files, f"{self.pod_volumes(uid)}/{name}/mount")
            _remove_record(files, f"{self.pod_volumes(uid)}/{name}")
        for name in names_in(files, self.pod_devices(uid)):
            files.remove_entry(f"{self.pod_devices(uid)}/{name}")

    def has_volumes(self, files: Files) -> bool:
        pods = names_in(files, self.pods)
        return any(self.stagings(files)) or any(self.is_used_by(files, uid) for uid in pods)

    def is_used_by(self, files: Files, uid: str) -> bool:
        return bool(names_in(files, self.pod_volumes(uid)) or names_in(files, self.pod_devices(uid)))

    def stagings(self, files: Files) -> Iterator[tuple[str, VolumeKey | None]]:
        """Each volume's folder, with its key unless the record is lost."""
        for driver in filter(DRIVER_NAME.fullmatch, names_in(files, self.plugin)):
            for name in names_in(files, f"{self.plugin}/{driver}"):
                folder = f"{self.plugin}/{driver}/{name}"
                if folder == self.block(name):
                    if name not in ("staging", "publish"):
                        yield folder, self._block_key(files, name)
                elif re.fullmatch("[0-9a-f]{64}", name):
                    data = _read(files, folder)
                    key = VolumeKey(data.driver_name, data.volume_handle) if data else None
                    yield folder, key if key and self.home(key) == folder else None

    def block_users(self, files: Files, name: str) -> set[str]:
        """The UIDs that it may be published for, even where their folders have gone."""
        folders = (self.block("publish", name), self.block(name, "dev"))
        return {uid for folder in folders for uid in names_in(files, folder) if not uid.startswith(".")}

    def published(self, files: Files, uid: str) -> Iterator[FoundPublication]:
        for name in names_in(files, self.pod_volumes(uid)):
            if data := _read(files, f"{self.pod_volumes(uid)}/{name}"):
                is_inline = data.volume_lifecycle_mode == "Ephemeral"
                yield FoundPublication(VolumeKey(data.driver_name, data.volume_handle, "", is_inline), name)
        for name in names_in(files, self.pod_devices(uid)):
            if key := self._block_key(files, name):
                yield FoundPublication(key, name)

    def make_folder(self, files: Files, path: str) -> None:
        if (parent := posixpath.dirname(path)).startswith(f"{self.root_dir}/"):
            self.make_folder(files, parent)
        if not files.info(parent) or posixpath.basename(path) not in files.names(parent):
            files.make_directory(path, _PRIVATE)  # one that is there may be a mount that hangs

    def _block_key(self, files: Files, name: str) -> VolumeKey | None:
        data = _read(files, self.block(name, "data"))
        return VolumeKey(data.driver_name, data.volume_handle, name) if data else None

    def _write(self, files: Files, folder: str, data: VolumeData) -> None:
        if _read(files, folder) != data:  # so that a full disk keeps no volume from being confirmed
            self.make_folder(files, folder)
            files.write(f"{folder}/{_RECORD}", msgspec.json.encode(data) + b"\n", durable=True)


def names_in(files: Files, folder: str) -> list[str]:
    try:
        return files.names(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _data_of(key: VolumeKey, name: str, node: str, mode: str) -> VolumeData:
    return VolumeData(
        attachment_id=key.attachment(node),
        driver_name=key.driver,
        node_name=node,
        spec_vol_id=name,
        volume_handle=key.handle,
        volume_lifecycle_mode=mode,
    )


def _read(files: Files, folder: str) -> VolumeData | None:
    with suppress(FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeError):
        data = msgspec.json.decode(files.read(f"{folder}/{_RECORD}"), type=VolumeData)
        return data if data.volume_handle and DRIVER_NAME.fullmatch(data.driver_name) else None
    return None


def _remove_drivers(files: Files, path: str) -> None:
    """A path that the driver should have left empty."""
    try:
        files.remove_entry(path)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOTEMPTY):
            raise
        left = "a mount" if error.errno == errno.EBUSY else "files"
        remedy = "nothing there is deleted, so fix the driver, or clear it by hand"
        raise RemediedError(error.errno, f"the driver has left {left} there; {remedy}", path) from None


def _remove_record(files: Files, folder: str) -> None:
    for name in names_in(files, folder):
        if name == _RECORD or name.startswith(".nodeagent-"):  # or a draft of it
            files.remove_entry(f"{folder}/{name}")
    _remove_drivers(files, folder)
