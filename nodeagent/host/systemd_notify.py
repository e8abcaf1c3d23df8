"""Telling systemd how the service is doing (see sd_notify(3)). Outside a service this does nothing."""

import logging
import os
import socket

log = logging.getLogger(__name__)


def notify(text: str) -> None:
    """Send lines such as `READY=1`. Never waits and never raises."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    if not address.startswith(("/", "@")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender:
            sender.sendto(text.encode(errors="replace"), "\0" + address[1:] if address[0] == "@" else address)
    except OSError as error:
        log.warning("cannot notify systemd at %s: %s", address, error)


def watchdog_interval() -> float | None:
    """Seconds between `WATCHDOG=1` messages: half of WatchdogSec. None if none are expected."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    if not microseconds.isdecimal() or os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(microseconds) / 2e6 or None
