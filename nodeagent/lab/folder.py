"""A lab's folder on the host. Its owner holds a lock on it, so one that is unlocked has been abandoned."""

import fcntl
import logging
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from nodeagent.lab import cgroups
from nodeagent.lab.blueprint import Blueprint
from nodeagent.model.problem import Problem, Refusal

HOME_VARIABLE = "NODEAGENT_LAB_HOME"
_PREFIX = "nodeagent-lab-"
_BLUEPRINT = "blueprint.json"
_LINKS = "links"
_COVERED = ("/etc", "/run", "/var/lib", "/var/log")

log = logging.getLogger(__name__)


def home() -> Path:
    return Path(os.environ.get(HOME_VARIABLE) or "/var/tmp").resolve()


def obstacles() -> list[Problem]:
    if not (reason := _unfit(home())):
        return []
    remedy = f"Set {HOME_VARIABLE} to a directory on an ordinary disk, such as a volume."
    return [Problem(f"a lab cannot keep its files here: {reason}", remedy, str(home()))]


def _unfit(place: Path) -> str:
    if covered := [top for top in _COVERED if place.is_relative_to(top)]:
        return f"it has a {covered[0]} of its own"
    mounts = [mount for mount in psutil.disk_partitions(all=True) if place.is_relative_to(mount.mountpoint)]
    if mounts and max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype == "overlay":
        return "the runtime cannot stack its layers on overlayfs"
    return ""


def read_blueprint(folder: Path) -> Blueprint:
    return msgspec.json.decode((folder / _BLUEPRINT).read_bytes(), type=Blueprint)


class Folder:
    def __init__(self, path: Path) -> None:
        """Takes the lock, or raises BlockingIOError."""
        self.path = path
        self._lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(self._lock)
            raise

    @classmethod
    def create(cls) -> "Folder":
        try:
            return cls(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=home())))
        except OSError as error:
            remedy = f"Set {HOME_VARIABLE} to a directory that can be written."
            message = f"cannot make the lab's directory: {error.strerror}"
            raise Refusal(Problem(message, remedy, source=str(home()))) from error

    def record(self, blueprint: Blueprint) -> None:
        draft = self.path / "draft"
        draft.write_bytes(msgspec.json.encode(blueprint))
        draft.rename(self.path / _BLUEPRINT)

    def link(self, link: Path, target: Path) -> None:
        """Makes a symlink elsewhere on the host that goes when the lab goes. May raise FileExistsError."""
        with (self.path / _LINKS).open("a") as links:
            links.write(f"{link}\n")
        link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        link.symlink_to(target)

    def remove(self) -> None:
        try:
            if (self.path / _BLUEPRINT).exists():
                cgroups.remove(read_blueprint(self.path).cgroups)
            self._remove_links()
            # The lab's mounts were never visible here, so this cannot reach into another filesystem.
            # The blueprint goes last: it marks the folder as one that a sweep may finish off.
            for child in self.path.iterdir():
                if child.is_dir():
                    shutil.rmtree(child)
            shutil.rmtree(self.path)
        finally:
            os.close(self._lock)

    def _remove_links(self) -> None:
        record = self.path / _LINKS
        for link in map(Path, record.read_text().splitlines() if record.exists() else ()):
            with suppress(OSError):
                if link.readlink().is_relative_to(self.path):
                    link.unlink()
                    link.parent.rmdir()


def sweep() -> None:
    """Removes what is left of labs whose owners were killed."""
    for path in home().glob(f"{_PREFIX}*"):
        try:
            # Anyone can write to /var/tmp: trust only folders of our own.
            if path.lstat().st_uid == os.geteuid() and not path.is_symlink() and (path / _BLUEPRINT).exists():
                Folder(path).remove()
                log.info("removed the abandoned lab %s", path)
        except (BlockingIOError, FileNotFoundError):
            continue
        except (OSError, msgspec.DecodeError) as error:
            log.warning("cannot remove the abandoned lab %s: %s", path, error)
