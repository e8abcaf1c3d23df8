"""The machine's size is read again, but not at every look."""

import errno
from types import SimpleNamespace

from nodeagent.host import machine
from nodeagent.host.linux import LinuxHost


def test_a_new_size_is_seen_after_a_while_and_the_last_stands_if_it_cannot_be_read(monkeypatch, caplog):
    now = 0.0
    monkeypatch.setattr(machine, "time", SimpleNamespace(monotonic=lambda: now), raising=False)
    real = LinuxHost().machine
    first = real.facts
    monkeypatch.setattr(machine.psutil, "cpu_count", lambda: first.cpus + 2)
    monkeypatch.setattr(machine.psutil, "boot_time", lambda: first.boot_time + 60)
    assert real.facts == first
    now += 60
    assert (real.facts.cpus, real.facts.boot_time) == (first.cpus + 2, first.boot_time)

    def refuse():
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(machine.psutil, "boot_time", refuse)
    now += 60
    assert real.facts.cpus == first.cpus + 2
    assert "Too many open files" in caplog.text
