"""Our own files: what the runtime cannot remember for us."""

import asyncio
import zlib
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from nodeagent.host.seam import Host, PathHung
from nodeagent.journal import Journal
from nodeagent.model.event import Subject

T = TypeVar("T")

_HUNG_PAUSE = 1  # seconds
_UNUSABLE = (OSError, ValueError, RecursionError, msgspec.DecodeError)


class _Envelope(msgspec.Struct):
    version: int
    data: msgspec.Raw
    crc32: int | None = None  # of `data` as it is written; whoever edits the file takes this out


class StateFile(Generic[T]):
    """A versioned JSON file, replaced atomically. Trouble with it is reported and never raised."""

    def __init__(
        self, host: Host, journal: Journal, path: str, kind: type[T], version: int, folder_mode: int = 0o700
    ) -> None:
        self._folder_mode = folder_mode
        self._host = host
        self._journal = journal
        self._path = path
        self._kind = kind
        self._version = version
        self._writing = asyncio.Lock()
        self._was_unusable = False

    async def load(self) -> T | None:
        """None if there is no file. A damaged one is set aside, and counts as none."""
        try:
            return self._decode(await self._read())
        except FileNotFoundError:
            return None
        except _UNUSABLE as error:
            self._was_unusable = True
            try:
                await self._host.offload_at(self._path, self._set_aside)
                fate = f"set aside as {self._path}.damaged"
            except OSError as failure:
                fate = f"cannot set it aside ({failure.strerror})"
            self._warn("StateDamaged", f"cannot use it ({error}); {fate}, going on without it")
            return None

    async def is_lost(self) -> bool:
        """After `load`: whether it, or an earlier run, has found the file damaged, and none has followed."""

        def is_only_set_aside() -> bool:
            info = self._host.files.info
            return info(self._path) is None and info(f"{self._path}.damaged") is not None

        try:
            return self._was_unusable or await self._host.offload_at(self._path, is_only_set_aside)
        except OSError:
            return True

    async def peek(self) -> T | None:
        """As `load`, for one who must change nothing and cannot wait."""
        try:
            return self._decode(await self._host.offload_at(self._path, self._host.files.read, self._path))
        except _UNUSABLE:
            return None

    async def save(self, value: T, durable: bool = True) -> bool:
        """False if the disk refused; the previous file is then still whole."""
        data = msgspec.json.encode(value)
        text = msgspec.json.encode(_Envelope(self._version, msgspec.Raw(data), zlib.crc32(data)))
        try:
            async with self._writing:
                await self._host.offload_at(self._path, self._write, text, durable)
        except OSError as error:
            self._warn("StateNotSaved", f"cannot write it ({error.strerror}); check that disk")
            return False
        return True

    def _decode(self, text: bytes) -> T:
        envelope = msgspec.json.decode(text, type=_Envelope)
        if envelope.version != self._version:
            raise ValueError(f"it has format {envelope.version}, and this release reads {self._version}")
        if envelope.crc32 not in (None, zlib.crc32(envelope.data)):
            raise ValueError("its checksum is wrong")
        return msgspec.json.decode(envelope.data, type=self._kind)

    async def _read(self) -> bytes:
        """Waits out a hung disk: to go on as if there were no file would rerun pods and share devices."""
        has_warned = False
        while True:
            try:
                return await self._host.offload_at(self._path, self._host.files.read, self._path)
            except PathHung as hung:
                if not has_warned:
                    self._warn("StateNotRead", f"cannot read it ({hung.strerror}); what needs it waits")
                has_warned = True
            await asyncio.sleep(_HUNG_PAUSE)

    def _set_aside(self) -> None:
        files, aside = self._host.files, f"{self._path}.damaged"
        if (found := files.info(self._path, follow=False)) and found.kind == "directory":
            files.remove(aside)  # a folder cannot take the place of a file
        files.rename(self._path, aside)

    def _write(self, text: bytes, durable: bool) -> None:
        self._host.files.make_directory(self._path.rpartition("/")[0], self._folder_mode)
        self._host.files.write(self._path, text, 0o600, durable)

    def _warn(self, reason: str, message: str) -> None:
        self._journal.warning(Subject("File", self._path), reason, message)


class CheckpointFile(StateFile[T]):
    """For a value that is saved at every turn, and seldom changes."""

    def __init__(self, host: Host, journal: Journal, path: str, empty: T, version: int) -> None:
        """`empty` is what no file stands for."""
        super().__init__(host, journal, path, type(empty), version)
        self._empty = empty
        self._on_disk: T | None = empty
        self._updating = asyncio.Lock()

    async def load(self) -> T:
        self._on_disk = stored = await super().load() or self._empty
        return stored

    async def update(self, current: Callable[[], T]) -> bool:
        """Writes only what has changed, or could not be written before. False if the disk refuses."""
        async with self._updating:
            if (value := current()) != self._on_disk:
                self._on_disk = None  # unknown if we are cancelled
                self._on_disk = value if await self.save(value) else None
            return self._on_disk is not None
