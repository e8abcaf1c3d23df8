"""Mounts a disk, which it first checks, or formats if it is blank."""

from collections.abc import Collection

from nodeagent.host.children import ChildFailed, ChildProcesses

BLANK_BYTES = 1 << 20
_WHOLE_DISK_SECONDS = 6 * 3600  # for mkfs and fsck: a repair that is cut short can add to the damage
_NOTHING_FOUND = 2  # blkid's status
_UNCORRECTED = 4  # a bit in fsck's


async def format_and_mount(
    children: ChildProcesses, device: str, path: str, fs_type: str, options: Collection[str], may_format: bool
) -> None:
    """Raises ChildFailed, and ValueError with a remedy."""
    fs_type = fs_type or "ext4"
    if await _is_blank(children, device):
        if "ro" in options or not may_format:
            raise ValueError(f"cannot mount unformatted disk {device} as it is read-only; format it first")
        no_reserve = ("-m0",) if fs_type in ("ext3", "ext4") else ()
        await children.run_tool((f"mkfs.{fs_type}", *no_reserve, device), _WHOLE_DISK_SECONDS)  # never forced
    elif "ro" not in options:
        await _repair(children, device)
    flags = ("-o", ",".join(options)) if options else ()
    await children.run_tool(("mount", "-t", fs_type, *flags, device, path))


async def _is_blank(children: ChildProcesses, device: str) -> bool:
    try:
        await children.run_tool(("blkid", "-p", device))
    except ChildFailed as error:
        if error.status != _NOTHING_FOUND or error.stderr:
            raise
    else:
        return False
    # blkid gives that same answer for a disk that it cannot read, and for data that it does not know.
    start = await children.run_tool(("head", "-c", str(BLANK_BYTES), device))
    if len(start) < BLANK_BYTES:
        raise ValueError(f"{device} is not ready, or is smaller than a MiB")
    if start != bytes(BLANK_BYTES):
        fault = f"blkid finds no filesystem on {device}, but it is not blank"
        raise ValueError(f"{fault}; if its data may go, format it or fill its first MiB with zeros")
    return True


async def _repair(children: ChildProcesses, device: str) -> None:
    try:
        await children.run_tool(("fsck", "-a", device), _WHOLE_DISK_SECONDS)
    except ChildFailed as error:
        if error.status is None:
            raise
        if error.status & _UNCORRECTED:
            fault = f"'fsck' found errors on device {device} but could not correct them"
            raise ValueError(f"{fault}; run fsck on it by hand") from None
