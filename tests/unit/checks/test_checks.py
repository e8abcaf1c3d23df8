import os
import socket

import pytest
from msgspec.structs import replace

from nodeagent.checks import machine, machine_findings, runtime, runtime_findings, system
from nodeagent.config.settings import CgroupSettings, PodSettings, Reserved, ServerSettings, Settings
from nodeagent.host.linux import LinuxHost
from tests.support.sim import simulated

NO_PORTS = ServerSettings(port=0, healthz_port=0)
SWAP_HEADING = "Filename Type Size Used Priority\n"


@pytest.fixture(autouse=True)
def sound_machine(tmp_path, monkeypatch):
    """Root, systemd, no swap and no kubelet, whatever runs the tests."""
    (tmp_path / "swaps").write_text(SWAP_HEADING)
    (tmp_path / "systemd").mkdir()
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(system, "running_kubelet", lambda: None)
    monkeypatch.setattr(system, "SWAPS", tmp_path / "swaps")
    monkeypatch.setattr(system, "SYSTEMD_MARK", tmp_path / "systemd")
    monkeypatch.setattr(system, "UPSTREAM_RESOLVERS", tmp_path / "upstream.conf")
    monkeypatch.setattr(machine, "SYSCTLS", tmp_path)
    monkeypatch.setattr(runtime, "CONTAINERD_CONFIG", tmp_path / "config.toml")


def faults(findings):
    assert all(finding.problem.remedy for finding in findings if finding.level != "ok")
    return {f.check: f"{f.level}: {f.problem}" for f in findings if f.level != "ok"}


async def machine_faults(**changes):
    settings = Settings(server=NO_PORTS, pods=PodSettings(static_path="/", resolv_conf=""))
    return faults(await machine_findings(replace(settings, **changes)))


async def test_a_sound_machine_has_no_faults():
    assert await machine_faults() == {}


async def test_swap_a_kubelet_and_no_root_refuse_only_an_agent_that_acts(tmp_path, monkeypatch):
    (tmp_path / "swaps").write_text(f"{SWAP_HEADING}/swap.img file 100 0 -2\n")
    monkeypatch.setattr(system, "running_kubelet", lambda: 42)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    found = await machine_faults()
    assert found["swap"].startswith("error: failSwapOn: swap is on (/swap.img). Set failSwapOn: false")
    assert found["kubelet"].startswith("error: a kubelet is running (PID 42)")
    assert found["root"].startswith("error")
    assert "swap" not in await machine_faults(fail_swap_on=False)
    assert [text[:7] for text in (await machine_faults(mode="observe")).values()] == ["warning"]
    assert await machine_faults(mode="simulate") == {}


@pytest.mark.parametrize(
    ("version", "single", "level"),
    [(1, False, "warning"), (1, None, "ok"), (1, True, "ok"), (2, False, "ok")],
)
async def test_killing_whole_containers_needs_cgroup_v2(version, single, level, monkeypatch):
    real = LinuxHost().machine
    monkeypatch.setattr(type(real), "facts", replace(real.facts, cgroup_version=version))
    found = await machine_faults(cgroups=CgroupSettings(single_process_oom_kill=single))
    assert found.get("cgroups", "ok").startswith(level)


@pytest.mark.parametrize("mode", ["act", "observe", "simulate"])
async def test_a_port_in_use_names_its_holder_unless_that_is_the_agent(mode):
    with socket.create_server(("127.0.0.1", 0)) as held:
        settings = Settings(mode, server=replace(NO_PORTS, healthz_port=held.getsockname()[1]))
        assert "ports" not in faults(await machine_findings(settings))
        found = faults(await machine_findings(settings, agent_pid=os.getpid() + 1))["ports"]
    assert found.startswith("error: healthzPort:") and f"(PID {os.getpid()})" in found


async def test_settings_that_the_machine_cannot_meet_are_errors(tmp_path, monkeypatch):
    facts = replace(machine.LinuxHost().machine.facts, cgroup_version=1, cpus=2)
    monkeypatch.setattr("nodeagent.host.machine.LinuxMachine.facts", facts)
    found = await machine_faults(
        fail_cgroup_v1=True,
        cgroups=CgroupSettings(reserved=Reserved(millicores=2001)),
        server=replace(NO_PORTS, client_ca_file=f"{tmp_path}/ca.crt"),
    )
    assert found["cgroups"].startswith("error: failCgroupV1")
    assert "reserve 2001m of cpu, and the machine has 2000m" in found["reserved"]
    assert found["tls"].startswith(f"error: {tmp_path}/ca.crt: authentication.x509.clientCAFile: no such")


async def test_a_stock_nodes_gaps_are_warnings(tmp_path):
    resolver = tmp_path / "resolv.conf"
    resolver.write_text("# stub\r\nnameserver 127.0.0.53\r\nnameserver ::1\r\n")
    (tmp_path / "upstream.conf").touch()
    (tmp_path / "vm").mkdir()
    (tmp_path / "vm/panic_on_oom").write_text("2\n")
    pods = PodSettings(resolv_conf=str(resolver))
    found = await machine_faults(pods=pods)
    assert found["manifests"].startswith("warning: staticPodPath: is not set")
    assert found["resolver"].endswith(f"Set resolvConf: {tmp_path}/upstream.conf.")
    assert "sysctl -w vm.panic_on_oom=0" in found["sysctls"]
    resolver.write_text("nameserver 127.0.0.1\nnameserver 192.0.2.1\n")
    assert "resolver" not in await machine_faults(pods=pods)
    resolver.unlink()
    assert "cannot be read" in (await machine_faults(pods=pods))["resolver"]


async def runtime_faults(world, settings=None, **description):
    world.runtime.description = replace(world.runtime.description, **description)
    return faults(await runtime_findings(settings or Settings(), world.runtime))


@simulated
async def test_the_runtimes_driver_wins_but_needs_systemd(world, tmp_path):
    assert await runtime_faults(world) == {}
    found = await runtime_faults(world, cgroup_driver="systemd")
    assert found["cgroupDriver"].startswith("warning: cgroupDriver: is cgroupfs, but simulated uses systemd")
    (tmp_path / "systemd").rmdir()
    assert (await runtime_faults(world))["cgroupDriver"].startswith("warning: the systemd driver is chosen")
    ours = Settings(cgroups=CgroupSettings(driver="systemd"))
    assert (await runtime_faults(world, ours, cgroup_driver="cgroupfs"))["cgroupDriver"].startswith("warning")
    assert (await runtime_faults(world, ours, cgroup_driver=""))["cgroupDriver"].startswith(
        "warning: the systemd driver is chosen"
    )


@simulated
async def test_a_missing_sandbox_image_is_found_by_name_or_else_by_pin(world):
    found = await runtime_faults(world, sandbox_image="localhost/absent:1")
    assert "localhost/absent:1 is not on this node" in found["sandboxImage"]
    assert "no image is pinned" in (await runtime_faults(world, sandbox_image=""))["sandboxImage"]
    world.runtime.preload("localhost/pinned:1", pinned=True)
    assert await runtime_faults(world) == {}


@simulated
async def test_a_silent_runtime_never_refuses_start_up(world, tmp_path):
    settings = Settings(runtime_endpoint=f"unix://{tmp_path}/containerd.sock")
    world.runtime.stop()
    assert "warning: unix" in (await runtime_faults(world, settings))["runtime"]
    (tmp_path / "config.toml").write_text('# disabled_plugins\ndisabled_plugins = ["cri"]\n')
    assert (
        "config.toml:2: disabled_plugins: CRI is disabled"
        in (await runtime_faults(world, settings))["runtime"]
    )
    (tmp_path / "config.toml").write_text("not [toml")
    assert "no such socket" in (await runtime_faults(world, settings))["runtime"]
