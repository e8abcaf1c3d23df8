"""One volume of the sample driver: its file, and where the node has had it staged and published."""

import hashlib
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from grpc import StatusCode

USUAL_SIZE = 16 << 20
SMALLEST = {"ext4": 1 << 20, "xfs": 300 << 20}
LARGEST = 1 << 40
IS_INLINE = "csi.storage.k8s.io/ephemeral"


class Refused(Exception):
    def __init__(self, code, message, is_asked_for=False):
        super().__init__(message)
        self.code, self.is_asked_for = code, is_asked_for


def require(holds, code, message):
    if not holds:
        raise Refused(code, message)


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def is_mounted(path):
    return subprocess.run(["mountpoint", "--quiet", path], stderr=subprocess.DEVNULL).returncode == 0


class LoopVolume:
    """Its record outlasts a reboot, as the node's duty to unpublish and unstage does."""

    def __init__(self, folder, volume_id):
        name = hashlib.sha256(volume_id.encode()).hexdigest()[:32]
        self._image, self._file = folder / f"{name}.img", folder / f"{name}.json"
        blank = {"staging": "", "targets": {}, "is_block": False, "is_inline": False}
        self._record = json.loads(self._file.read_text()) if self._file.exists() else blank

    def stage(self, request):
        path, staged_at = request.staging_target_path, self._record["staging"]
        require(os.path.isdir(path), StatusCode.INVALID_ARGUMENT, "the node must make the staging directory")
        require(staged_at in ("", path), StatusCode.FAILED_PRECONDITION, f"it is staged at {staged_at}")
        self._provide(request)
        self._save(staging=path)
        if not self._record["is_block"]:
            self._mount(request, path)

    def publish(self, request, is_staged):
        target, asked = request.target_path, MessageToDict(request.volume_capability)
        is_inline = request.volume_context.get(IS_INLINE) == "true"
        how, others = [asked, request.readonly], self._record["targets"].keys() - {target}
        require(
            os.path.isdir(os.path.dirname(target)), StatusCode.INVALID_ARGUMENT, "the target has no parent"
        )
        require(
            self._record["targets"].get(target, how) == how, StatusCode.ALREADY_EXISTS, "published otherwise"
        )
        # Without SINGLE_NODE_MULTI_WRITER, Kubernetes gives every ReadWriteOnce volume the older mode.
        is_exclusive = asked["accessMode"]["mode"] == "SINGLE_NODE_SINGLE_WRITER"
        require(not (others and is_exclusive), StatusCode.FAILED_PRECONDITION, "another pod has it")
        staging = request.staging_target_path if is_staged and not is_inline else None
        if staging is not None:
            is_there = staging == self._record["staging"] and ("block" in asked or is_mounted(staging))
            require(staging and is_there, StatusCode.FAILED_PRECONDITION, "it is not staged there")
        self._provide(request)
        self._save(targets=self._record["targets"] | {target: how}, is_inline=is_inline)
        if "block" in asked:
            Path(target).touch()
        else:
            Path(target).mkdir(mode=0o750, exist_ok=True)
        if "block" not in asked and staging is None:
            self._mount(request, target)
        elif not is_mounted(target):
            run("mount", "--bind", staging if "mount" in asked else self._device(), target)
        if request.readonly:
            run("mount", "-o", "remount,bind,ro", target)

    def expand(self, request):
        path, size = request.volume_path, request.capacity_range.required_bytes
        self._require_at(path)
        require(size <= LARGEST, StatusCode.OUT_OF_RANGE, f"a volume has at most {LARGEST} bytes")
        if size > self._image.stat().st_size:
            os.truncate(self._image, size)
        run("losetup", "--set-capacity", device := self._device())
        if not self._record["is_block"]:
            kind = run("findmnt", "--noheadings", "--output=FSTYPE", path).split()[-1]
            run(*(("xfs_growfs", path) if kind == "xfs" else ("resize2fs", device)))
        return self._image.stat().st_size

    def usage(self, path):
        if self._record["is_block"]:  # the node asks by a path of its own
            require(self._record["targets"], StatusCode.NOT_FOUND, "it is not published")
            return [{"unit": "BYTES", "total": self._image.stat().st_size}]
        self._require_at(path)
        disk = os.statvfs(path)
        blocks = {"total": disk.f_blocks, "available": disk.f_bavail, "used": disk.f_blocks - disk.f_bfree}
        inodes = {"total": disk.f_files, "available": disk.f_ffree, "used": disk.f_files - disk.f_ffree}
        return [
            {"unit": "BYTES"} | {k: n * disk.f_frsize for k, n in blocks.items()},
            {"unit": "INODES"} | inodes,
        ]

    def unpublish(self, target):
        if is_mounted(target):
            run("umount", target)
        with suppress(FileNotFoundError):
            (os.rmdir if os.path.isdir(target) else os.unlink)(target)
        self._save(targets={path: how for path, how in self._record["targets"].items() if path != target})
        self._free_if_unused()

    def unstage(self, path):
        targets = ", ".join(self._record["targets"])
        require(not targets, StatusCode.FAILED_PRECONDITION, f"it is still published at {targets}")
        if is_mounted(path):
            others = set(run("findmnt", "--noheadings", "--output=TARGET", self._device()).splitlines()) - {
                path
            }
            require(not others, StatusCode.FAILED_PRECONDITION, f"it is still mounted at {', '.join(others)}")
            run("umount", path)
        if path == self._record["staging"]:
            self._save(staging="")
        self._free_if_unused()

    def _require_at(self, path):
        is_known = path in (self._record["staging"], *self._record["targets"])
        require(is_known and is_mounted(path), StatusCode.NOT_FOUND, f"it is not at {path}")

    def _provide(self, request):
        is_block, kind = (
            request.volume_capability.HasField("block"),
            request.volume_capability.mount.fs_type or "ext4",
        )
        if self._image.exists():
            require(
                is_block == self._record["is_block"], StatusCode.FAILED_PRECONDITION, "it has the other mode"
            )
            return
        size = request.volume_context.get("size", str(USUAL_SIZE))
        require(size.isdecimal() and int(size) <= LARGEST, StatusCode.INVALID_ARGUMENT, "write size in bytes")
        require(kind in SMALLEST, StatusCode.INVALID_ARGUMENT, f"fsType must be {' or '.join(SMALLEST)}")
        self._save(is_block=is_block)
        with open(draft := self._image.with_suffix(".new"), "wb") as file:
            file.truncate(max(int(size), SMALLEST[kind]))
        if not is_block:
            run(f"mkfs.{kind}", "-q", draft)
        draft.rename(self._image)

    def _mount(self, request, path):
        if not is_mounted(path):
            asked = request.volume_capability.mount
            run("mount", "-o", ",".join(["rw", *asked.mount_flags]), self._device(), path)
            if asked.volume_mount_group:
                os.chown(path, -1, int(asked.volume_mount_group))
                os.chmod(path, 0o2775)

    def _devices(self):
        return run("losetup", "--noheadings", "--output=NAME", "--associated", self._image).split()

    def _device(self):
        return next(iter(self._devices()), None) or run("losetup", "--find", "--show", self._image).strip()

    def _free_if_unused(self):
        if self._record["staging"] or self._record["targets"]:
            return
        for device in self._devices():
            run("losetup", "--detach", device)
        if self._record["is_inline"] or not self._image.exists():
            self._image.unlink(missing_ok=True)
            self._file.unlink()

    def _save(self, **changes):
        self._record |= changes
        (draft := self._file.with_suffix(".draft")).write_text(json.dumps(self._record))
        draft.rename(self._file)
