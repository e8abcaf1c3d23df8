"""The mode that a pod's fsGroup gives to a file."""

import stat


def group_mode(mode: int, directory: bool, read_only: bool) -> int:
    mode |= 0o440 if read_only else 0o660
    return mode | stat.S_ISGID | 0o110 if directory else mode
