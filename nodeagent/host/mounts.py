"""Real mounts, by system call."""

import contextlib
import ctypes
import errno
import os
import stat
from collections.abc import Iterator

from nodeagent.host.descriptors import PIN, is_mount_point, opened, path_of
from nodeagent.host.loop_devices import attach_loop, detach_loops
from nodeagent.host.mount_table import Propagation, mount_at, mount_id, read_mount_table
from nodeagent.host.path_guard import progress
from nodeagent.host.paths import is_within
from nodeagent.host.seam import Files

_MS_BIND = 1 << 12
_MS_REC = 1 << 14
_MS_SLAVE = 1 << 19
_MS_SHARED = 1 << 20
_MNT_DETACH = 2
_UMOUNT_NOFOLLOW = 8
_DRAFT = ".draft"

_libc = ctypes.CDLL(None, use_errno=True)


class LinuxMounts:
    def __init__(self, files: Files) -> None:
        self._files = files

    def under(self, path: str) -> list[str]:
        path, real = os.path.normpath(path), _without_links(path)
        points = _points_in(real, Propagation(read_mount_table(if_it_has=os.path.basename(real))))
        return [path + point.removeprefix(real) if is_within(point, real) else point for point in points]

    def filesystem_at(self, path: str) -> str:
        entry = mount_at(_without_links(path)) if is_mount_point(path) else None
        return entry.filesystem if entry else ""

    def takes_labels(self, path: str) -> bool:
        entry = mount_at(_without_links(path))
        return entry is not None and "seclabel" in entry.options

    def make_shared(self, path: str) -> None:
        path = os.path.realpath(path, strict=True)
        with opened(path, PIN) as pinned:
            holder = mount_id(pinned)
        if any(entry.id == holder and entry.peers for entry in read_mount_table()):
            return
        if path != "/" and not is_mount_point(path):
            if hidden := [point for point in self.under(path) if is_within(point, path)]:
                raise OSError(errno.EBUSY, f"binding it on itself would hide the mount at {hidden[0]}", path)
            _mount(path, path, "", _MS_BIND)
        _mount("", path, "", _MS_SHARED | _MS_REC)

    def mount_tmpfs(self, path: str, size: int, mode: int) -> None:
        if is_mount_point(path):
            return
        options = f"size={size},mode={mode:o}"
        try:
            _mount("tmpfs", path, "tmpfs", 0, f"{options},noswap")
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            _mount("tmpfs", path, "tmpfs", 0, options)  # before Linux 6.4

    def mount_hugetlbfs(self, path: str, page_size: int) -> None:
        if not is_mount_point(path):
            _mount("nodev", path, "hugetlbfs", 0, f"pagesize={page_size}")

    def bind_sub_path(self, volume: str, sub_path: str, target: str, two_way: bool = False) -> None:
        with _pin_inside(volume, sub_path) as source:
            if _is_bound(source, target):
                return
            progress()  # if the source hung until now, the pod may be gone
            self._bind(source, target if two_way else target + _DRAFT)
        if two_way:
            return
        # A bind and its copies begin as peers of the source. Those of a slave can never unmount the host's.
        try:
            _mount("", target + _DRAFT, "", _MS_SLAVE)
            with opened(target + _DRAFT, PIN) as draft:
                self._bind(draft, target)
        finally:
            self._clear(target + _DRAFT)

    def hold_device(self, device: str, target: str) -> None:
        with opened(device, os.O_PATH) as source:
            if not stat.S_ISBLK((status := os.fstat(source)).st_mode):
                raise OSError(errno.ENOTBLK, os.strerror(errno.ENOTBLK), device)
            if not (is_mount_point(target) and os.stat(target).st_rdev == status.st_rdev):
                self.release_device(target)
                self._files.write(target, b"", 0o750)
                _mount(path_of(source), target, "", _MS_BIND)
        attach_loop(target)

    def release_device(self, target: str) -> None:
        progress()
        detach_loops(target)
        self.unmount(target)

    def device_size(self, device: str) -> int:
        with opened(device, os.O_RDONLY | os.O_NONBLOCK) as descriptor:
            return os.lseek(descriptor, 0, os.SEEK_END)

    def is_device_busy(self, device: str) -> bool:
        try:
            with opened(device, os.O_RDONLY | os.O_NONBLOCK | os.O_EXCL):
                return False
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT, errno.ENXIO):  # the last: it is offline
                raise
            return error.errno == errno.EBUSY

    def sharing_filesystem(self, path: str) -> list[str]:
        own = mount_at(_without_links(path))
        return [entry.point for entry in read_mount_table() if entry.device == own.device] if own else []

    def unmount(self, path: str, doomed: str = "") -> None:
        while is_mount_point(path):
            real, table = _without_links(path), Propagation(read_mount_table())
            going = [real, *_points_in(_without_links(doomed or path), table)]
            if table.reaches_beyond(real, going):  # only then, since this waits for an NFS server
                try:
                    _mount("", path, "", _MS_SLAVE | _MS_REC)  # the host's own must not go with our copy
                except OSError as error:
                    if error.errno != errno.ESTALE or table.has_mounts_in(real):
                        raise
            if _libc.umount2(os.fsencode(path), _MNT_DETACH | _UMOUNT_NOFOLLOW):
                raise _failure("unmount", path)

    def _bind(self, source: int, target: str) -> None:
        is_directory = stat.S_ISDIR(os.fstat(source).st_mode)
        self._clear(target)
        self._files.make_directory(os.path.dirname(target), 0o750)
        if is_directory:
            self._files.make_directory(target, 0o750)
        else:
            self._files.write(target, b"", 0o640)
        _mount(path_of(source), target, "", _MS_BIND)

    def _clear(self, target: str) -> None:
        if is_mount_point(target):
            for point in self.under(target):
                self.unmount(point)
        self._files.remove(target)


def _is_bound(source: int, target: str) -> bool:
    """What is at the target is looked at only if it is of the source's filesystem: another may be hung."""
    if not is_mount_point(target):
        return False
    table, real, holder = read_mount_table(), _without_links(target), mount_id(source)
    devices = {entry.device for entry in table if entry.point == real or entry.id == holder}
    try:
        return len(devices) == 1 and os.path.samestat(os.fstat(source), os.lstat(target))
    except OSError:
        return False  # stale: the share's server has removed what was bound


def _points_in(folder: str, table: Propagation) -> list[str]:
    try:
        with opened(os.path.dirname(folder), os.O_PATH) as parent:
            return table.points_in(folder, mount_id(parent))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _without_links(path: str) -> str:
    """The table has no links in it, and --root-dir may. A link at `path` itself is not followed."""
    parent, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(parent), name)


def _mount(source: str, target: str, filesystem: str, flags: int, options: str = "") -> None:
    progress()
    paths = os.fsencode(source), os.fsencode(target)
    if _libc.mount(*paths, filesystem.encode(), ctypes.c_ulong(flags), options.encode()):
        raise _failure("mount", target)


def _failure(action: str, path: str) -> OSError:
    code = ctypes.get_errno()
    return OSError(code, f"cannot {action}: {os.strerror(code)}", path)


@contextlib.contextmanager
def _pin_inside(volume: str, sub_path: str) -> Iterator[int]:
    """Resolve links first, then walk the result following none: one swapped in meanwhile is an error."""
    root = os.path.realpath(volume, strict=True)
    wanted = os.path.join(volume, sub_path)
    real = os.path.realpath(wanted)
    if not is_within(real, root):
        raise OSError(errno.EACCES, "the subPath leads out of its volume", wanted)
    with contextlib.ExitStack() as descriptors:
        current = descriptors.enter_context(opened(root, PIN))
        mode = stat.S_IMODE(os.fstat(current).st_mode)
        for name in filter(None, real.removeprefix(root).split("/")):
            progress()
            made = _make_if_missing(name, current)
            current = descriptors.enter_context(opened(name, PIN | (os.O_DIRECTORY if made else 0), current))
            if stat.S_ISLNK(os.fstat(current).st_mode):
                raise OSError(errno.ELOOP, "the subPath holds a link that loops or keeps changing", wanted)
            if made:
                os.chmod(path_of(current), mode)
        yield current


def _make_if_missing(name: str, directory: int) -> bool:
    try:
        os.mkdir(name, 0o700, dir_fd=directory)
    except FileExistsError:
        return False
    return True
