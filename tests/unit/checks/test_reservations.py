from pathlib import Path

import pytest
from msgspec.structs import replace

from nodeagent.agent.diagnosis import ReservationCheck
from nodeagent.checks import machine_findings, reservations
from nodeagent.config.load import load, reload
from nodeagent.host.linux import LinuxHost
from nodeagent.journal import Journal
from nodeagent.model.node import Node
from nodeagent.waiting import Live
from tests.support.config import HEADER
from tests.support.sim import simulated

GIB = 1 << 30
FLAGS = ["--config-dir=."]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("online").write_text("0-1\n")
    monkeypatch.setattr(reservations, "ONLINE_CPUS", tmp_path / "online")


def write(text):
    Path("10.conf").write_text(HEADER + text)
    return FLAGS


def found(text, disk=10 * GIB):
    facts = replace(LinuxHost().machine.facts, cpus=2, memory=4 * GIB, max_pids=1000)
    findings = reservations.reservation_findings(load(write(text)).settings, facts, disk)
    return [f"{finding.level} {finding.problem}".replace("./", "") for finding in findings]


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("kubeReserved: {ephemeral-storage: 11Gi}", "warning 10.conf:3: kubeReserved.ephemeral-storage: "),
        ("kubeReserved: {cpu: '1'}\nsystemReserved: {cpu: 1001m}", "error 10.conf:4: systemReserved.cpu: "),
        ("kubeReserved: {memory: 5Gi}", "error 10.conf:3: kubeReserved.memory: "),
        ("systemReserved: {pid: '1001'}", "warning 10.conf:3: systemReserved.pid: "),
        ("evictionHard: {memory.available: 5Gi}", "warning 10.conf:3: evictionHard.memory.available: "),
        ("evictionHard: {pid.available: '2000'}", "warning 10.conf:3: evictionHard.pid.available: "),
        ("reservedSystemCPUs: '2'", "warning 10.conf:3: reservedSystemCPUs: "),
    ],
)
def test_too_much_is_named_by_file_and_line(text, start):
    (finding,) = found(text)
    assert finding.startswith(start)


def test_a_threshold_counts_and_every_part_is_named():
    (finding,) = found("kubeReserved: {ephemeral-storage: 6Gi}\nevictionHard: {nodefs.available: 50%}")
    assert "counting the hard eviction threshold of 50%" in finding
    assert finding.endswith("Reserve less; see also evictionHard.nodefs.available: 50% at 10.conf:4.")


def test_what_fits_or_cannot_be_judged_is_not_named():
    assert (
        found("kubeReserved: {cpu: '2', memory: 4Gi, ephemeral-storage: 10Gi}\nreservedSystemCPUs: '1'") == []
    )
    assert found("kubeReserved: {ephemeral-storage: 11Gi}", disk=None) == []
    assert found("kubeReserved: {ephemeral-storage: 11Gi}\nlocalStorageCapacityIsolation: false") == []


async def test_doctor_measures_the_disk_that_will_hold_the_root_directory():
    settings = load([*write("kubeReserved: {ephemeral-storage: 1Ei}"), "--root-dir=not/yet"]).settings
    (finding,) = [each for each in await machine_findings(settings) if each.check == "reserved"]
    assert (finding.problem.field, finding.problem.line) == ("kubeReserved.ephemeral-storage", 3)


@simulated
async def test_a_reload_names_a_reservation_that_is_not_yet_in_force_and_forgets_a_mended_one(world):
    config, journal = Live(load(write(""))), Journal(world.clock)
    node = Live(Node("node", (), {}, {"ephemeral-storage": GIB}, {}))
    check = ReservationCheck(config, node, world.host, journal)
    for text, count in (("kubeReserved: {ephemeral-storage: 2Gi}", 1), ("", 0)):
        config.replace(reload(config.value, write(text)).config)
        assert len(check.problems()) == count
    assert ["10.conf:3: kubeReserved.ephemeral-storage" in event.message for event in journal.events()] == [
        True
    ]
