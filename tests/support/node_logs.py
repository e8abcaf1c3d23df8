"""A journal and log files for a lab, and the settings that let them be queried.

tests/cases/journal/system.journal.xz is journal.export, packed:
systemd-journal-remote -o "$PWD/system.journal" journal.export && xz system.journal
"""

import lzma

from tests.support.machine import ROOT, require_program

QUERIES_ON = {"featureGates": {"NodeLogQuery": True}, "enableSystemLogQuery": True}
_LAST_BOOT = "bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb"


def add_logs(lab):
    """The units are web and db."""
    require_program("journalctl")
    journal = lzma.decompress((ROOT / "tests/cases/journal/system.journal.xz").read_bytes())
    lab.write("/var/log/journal/system.journal", journal)
    lab.write("/run/boot_id", f"{_LAST_BOOT}\n")
    lab.run("mount", "--bind", "/run/boot_id", "/proc/sys/kernel/random/boot_id")
    for name in ("plain", "dotted.log", "nested/nested.log"):
        lab.write(f"/var/log/{name}", f"in {name}\n")
    lab.write("/run/outside", "not a log\n")
    links = {
        "inner": "nested/../plain",
        "out": "../../run/outside",
        "absolute": "/var/log/plain",
        "loop": "loop",
    }
    for name, target in links.items():
        lab.path(f"/var/log/{name}").symlink_to(target)
