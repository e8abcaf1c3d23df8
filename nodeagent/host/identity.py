"""The IDs that tell one machine from another. Reading them blocks."""

import contextlib

from nodeagent.host.seam import Files

_MACHINE_ID = ("/etc/machine-id", "/var/lib/dbus/machine-id")


def machine_id(files: Files) -> str:
    return first_text(files, *_MACHINE_ID)


def system_uuid(files: Files) -> str:
    return first_text(files, "/sys/class/dmi/id/product_uuid", *_MACHINE_ID)


def first_text(files: Files, *paths: str) -> str:
    """Of the first file that is readable and not empty."""
    for path in paths:
        with contextlib.suppress(OSError):
            if text := files.read(path, 1 << 16).decode(errors="replace").strip():
                return text
    return ""
