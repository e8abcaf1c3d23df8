"""A node's life from install to uninstall, under systemd on cgroup v2. Run it with scripts/vm-test.

Each test goes on from where the one before left the VM. The file's name hides it from a plain `pytest`.
"""

import json
import re
from contextlib import contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nodeagent.config.places import CONFIG_DIR
from nodeagent.lab.blueprint import AGENT_SOCKET
from nodeagent.lab.launch import sample_pods
from nodeagent.testing import pod
from tests.support.scrapes import CPU, Consumers
from tests.vm import workload
from tests.vm.node import NEXT_VERSION, container_id, container_scope, containers, full_name, pod_slice
from tests.vm.workload import MIB, PODS

CGROUPS = "/sys/fs/cgroup"
UNIT = "/etc/systemd/system/nodeagent.service"
UNIT_PROCESSES = f"{CGROUPS}/system.slice/nodeagent.service/cgroup.procs"


@pytest.fixture(scope="module")
def node(new_node):
    return new_node()


@pytest.fixture(scope="module")
def vm(node):
    return node.vm


@contextmanager
def pods_unharmed(node):
    """The same processes run afterwards, in containerd's view and in the agent's."""

    def instances():
        pods = node.wait_for_ready(PODS)
        statuses = [status for name in PODS for status in containers(pods[name]).values()]
        return [(status["containerID"], status["restartCount"]) for status in statuses], node.tasks()

    before = instances()
    yield
    assert instances() == before


def doctor(vm):
    done = vm.run("nodeagent doctor -o json", check=False)
    faults = {found["check"] for found in json.loads(done.stdout)["findings"] if found["level"] != "ok"}
    return done.returncode, faults


def values(node, cgroup):
    weight, cpu, memory = node.read(CGROUPS + cgroup, ("cpu.weight", "cpu.max", "memory.max"))
    quota, period = cpu.split()
    assert period == "100000"
    return tuple(int(value) if value.isdigit() else value for value in (weight, quota, memory))


def node_memory(node):
    return int(node.read("/proc", ["meminfo"])[0].split()[1]) * 1024


def check_slices(node):
    pods = node.wait_for_ready(PODS)
    limit = node_memory(node) - workload.RESERVED_MEMORY
    assert values(node, "/kubepods.slice") == (workload.KUBEPODS_WEIGHT, "max", limit)
    most_tasks = min(node.read("/proc/sys/kernel", ("pid_max", "threads-max")), key=int)
    assert node.read(f"{CGROUPS}/kubepods.slice", ["pids.max"]) == [most_tasks]
    for name, wanted in workload.CLASS_VALUES.items():
        assert values(node, f"/kubepods.slice/kubepods-{name}.slice") == wanted, name
    for name, wanted in workload.POD_VALUES.items():
        assert values(node, pod_slice(pods[name])) == wanted, name
        assert node.read(CGROUPS + pod_slice(pods[name]), ["pids.max"]) == ["500"]


def test_doctor_names_what_a_stock_machine_lacks(node, vm):
    assert vm.run(f"stat -fc %T {CGROUPS}").stdout == "cgroup2fs\n"
    assert doctor(vm) == (1, {"config", "manifests", "swap", "network", "cgroupDriver"})


def test_service_install_fits_the_machine(node, vm):
    # In place: containerd overlooks a file that is moved in.
    vm.run("cat >/etc/cni/net.d/10-node.conflist", stdin=json.dumps(workload.NETWORK).encode())
    vm.run("nodeagent service install")
    written = node.read(CONFIG_DIR, ["00-nodeagent.conf"])
    assert {"failSwapOn: false", "cgroupDriver: systemd"} <= set(written)
    assert (node.unit("ActiveState"), node.unit("UnitFileState")) == ("inactive", "disabled")
    assert doctor(vm) == (0, set())


def test_the_service_is_ready_before_containerd_is(node, vm):
    node.configure("50-node", workload.SETTINGS)
    vm.run("systemctl stop containerd; nodeagent service install --now")
    assert node.unit("ActiveState") == "active"
    command = vm.run(f"cat /proc/{node.unit('MainPID')}/cmdline").stdout.split("\0")[1:-1]
    assert command == ["/usr/local/bin/nodeagent", "--config-dir", "/etc/kubernetes/kubelet.conf.d"]
    health = "curl -s -o /dev/null -w '%{http_code}' 127.0.0.1:10248/healthz"
    assert vm.run(health).stdout == "500"
    vm.run("systemctl start containerd")
    node.wait(lambda: vm.run(health).stdout == "200", "the agent to find containerd")
    assert node.unit("NRestarts") == "0"


def test_pods_run_in_slices_with_the_kubelets_values(node):
    for manifest in PODS.values():
        node.add(manifest)
    check_slices(node)


def test_containers_and_sandboxes_have_the_kubelets_values(node, vm):
    pods, tasks = node.wait_for_ready(PODS), node.tasks()
    for name, score in workload.oom_scores(node_memory(node)).items():
        scope = container_scope(pods[name])
        assert values(node, scope) == workload.MAIN_CONTAINER_VALUES[name], name
        assert node.read(CGROUPS + scope, ("memory.oom.group", "memory.swap.max")) == ["1", "0"], name
        assert node.read(f"/proc/{tasks[container_id(pods[name])]}", ["oom_score_adj"]) == [str(score)], name
    guaranteed = pods["guaranteed"]
    scopes = re.findall("[0-9a-f]{64}", vm.run(f"ls {CGROUPS}{pod_slice(guaranteed)}").stdout)
    (sandbox,) = set(scopes) - {container_id(guaranteed)}
    assert values(node, f"{pod_slice(guaranteed)}/cri-containerd-{sandbox}.scope") == workload.SANDBOX_VALUES
    assert node.read(f"/proc/{tasks[sandbox]}", ["oom_score_adj"]) == ["-998"]


def test_a_daemon_reload_keeps_the_slices_values(node, vm):
    vm.run("systemctl daemon-reload")
    check_slices(node)


def test_resource_metrics_cover_every_pod_and_agree_with_the_kernel(node):
    def complete():
        scrape = Consumers().read(node.get("/metrics/resource").encode())
        return scrape.pods() == set(map(full_name, PODS)) and scrape

    scrape = node.wait(complete, "every pod's metrics")
    assert scrape.pods("pod_memory_working_set_bytes") == scrape.pods()
    assert 50 * MIB < scrape.get("node_memory_working_set_bytes").value < node_memory(node)
    for name, found in node.pods().items():
        microseconds = int(node.read(CGROUPS + container_scope(found), ["cpu.stat"])[0].split()[1])
        assert 0.5 < scrape.get(CPU, full_name(name), "main").value * 1e6 / microseconds < 1.001, name


def test_the_summary_has_pressure_stall_figures(node):
    summary = node.get_json("/stats/summary")
    assert {found["podRef"]["name"] for found in summary["pods"]} == set(map(full_name, PODS))
    inner = [container for found in summary["pods"] for container in found["containers"]]
    for subject in (summary["node"], *summary["pods"], *inner):
        for resource in ("cpu", "memory", "io"):
            for kind in ("some", "full"):
                assert set(subject[resource]["psi"][kind]) == {"total", "avg10", "avg60", "avg300"}
    waited = int(node.read(CGROUPS, ["cpu.pressure"])[0].rpartition("=")[2])
    assert waited / 2 < summary["node"]["cpu"]["psi"]["some"]["total"] <= waited
    system = {found["name"]: found for found in summary["node"]["systemContainers"]}
    assert all(system[name]["memory"]["workingSetBytes"] > 0 for name in ("kubelet", "pods"))


def test_cadvisor_metrics_name_the_slices_and_scopes(node):
    pods = node.pods()
    burstable = container_scope(pods["burstable"])
    cgroups = {"/", "/kubepods.slice", "/kubepods.slice/kubepods-burstable.slice"}
    cgroups |= {path(found) for found in pods.values() for path in (pod_slice, container_scope)}

    def complete():
        families = text_string_to_metric_families(node.get("/metrics/cadvisor"))
        samples = {(s.name, s.labels.get("id")): s for family in families for s in family.samples}
        return all((CPU, cgroup) in samples for cgroup in cgroups) and samples

    samples = node.wait(complete, "a row for every cgroup")
    for cgroup in cgroups:
        assert samples[CPU, cgroup].value > 0, cgroup
        assert samples["container_memory_working_set_bytes", cgroup].value > 0, cgroup
        assert ("container_pressure_cpu_waiting_seconds_total", cgroup) in samples
    labels = samples[CPU, burstable].labels
    assert (labels["pod"], labels["container"]) == (full_name("burstable"), "main")
    assert samples["container_spec_cpu_quota", burstable].value == 20000
    assert samples["container_spec_memory_limit_bytes", burstable].value == 64 * MIB
    assert samples["container_cpu_cfs_periods_total", burstable].value > 0


def test_reload_takes_a_good_file_and_refuses_a_bad_one(node, vm):
    def max_pods():
        return node.get_json("/configz")["kubeletconfig"]["maxPods"]

    agent = node.unit("MainPID")
    node.configure("60-pods", {"maxPods": 42})
    vm.run("systemctl reload nodeagent")
    node.wait(lambda: max_pods() == 42, "the new setting")
    node.configure("60-pods", {"maxPods": "many"})
    assert vm.run("systemctl reload nodeagent", check=False).returncode == 1
    node.wait(lambda: re.search(r"60-pods.conf:4.*maxPods", node.log()), "the log to name the mistake")
    vm.run(f"rm {CONFIG_DIR}/60-pods.conf")
    assert (max_pods(), node.unit("MainPID"), node.unit("ActiveState")) == (42, agent, "active")


def test_a_restart_harms_no_pod(node, vm):
    agent = node.unit("MainPID")
    with pods_unharmed(node):
        vm.run("systemctl restart nodeagent")
    assert node.unit("MainPID") != agent


def test_kill_9_during_a_containers_start_harms_no_pod(node, vm):
    agent = node.unit("MainPID")
    vm.write("/root/late.json", json.dumps(pod("late")))
    kill_during_the_start = f"""
        mv /root/late.json /etc/kubernetes/manifests/
        until holder=$(grep -vx {agent} {UNIT_PROCESSES}); do sleep 0.05; done
        sleep 0.1; kill -9 {agent}
        while [ "$(systemctl show --value -p MainPID nodeagent)" = {agent} ]; do sleep 0.05; done
        grep -x "$holder" {UNIT_PROCESSES}"""
    with pods_unharmed(node):
        assert vm.run(kill_during_the_start, check=False).stdout, "systemd did not spare the agent's child"
        node.wait_for_new_agent(agent)
        assert containers(node.wait_for_ready(["late"])["late"])["main"]["restartCount"] == 0
        node.remove("late")
    alone = f"{node.unit('MainPID')}\n"
    node.wait(lambda: vm.run(f"cat {UNIT_PROCESSES}").stdout == alone, "that child to end by itself")


def test_an_upgrade_restarts_no_pod(node, vm, wheels):
    with pods_unharmed(node):
        node.install(wheels[NEXT_VERSION])
        vm.run("systemctl restart nodeagent")
    assert json.loads(vm.run("nodeagent status -o json").stdout)["version"] == NEXT_VERSION


def test_imposed_memory_pressure_evicts_the_biggest_pod_and_no_other(node, vm):
    with pods_unharmed(node):
        node.add(workload.HOG)
        hog = node.wait_for_ready(["hog"])["hog"]
        volume = f"/var/lib/kubelet/pods/{hog['metadata']['uid']}/volumes/kubernetes.io~empty-dir/memory"
        node.wait(lambda: "full" in vm.run(f"ls {volume}").stdout, "the pod to fill its volume")
        vm.run("nodeagent pressure set memory.available=10Mi")
        node.wait(lambda: node.pods()["hog"]["status"].get("reason") == "Evicted", "the eviction")
        node.wait(lambda: vm.run(f"test -e {CGROUPS}{pod_slice(hog)}", False).returncode, "its slice to go")
        vm.run("nodeagent pressure clear")
        assert "memory.available" in node.pods()["hog"]["status"]["message"]
        node.remove("hog")


def test_the_watchdog_replaces_a_frozen_agent(node, vm):
    vm.write(f"{UNIT}.d/watchdog.conf", "[Service]\nWatchdogSec=20\n")
    vm.run("systemctl daemon-reload; systemctl restart nodeagent")
    with pods_unharmed(node):
        agent, fed = node.unit("MainPID"), node.unit("WatchdogTimestampMonotonic")
        node.wait(lambda: node.unit("WatchdogTimestampMonotonic") != fed, "the agent to feed the watchdog")
        assert "Watchdog timeout" not in node.log()
        vm.run(f"kill -STOP {agent}; rm -r {UNIT}.d")
        node.wait_for_new_agent(agent)
    assert "Watchdog timeout" in node.log()


def test_pods_come_back_after_a_reboot(node, vm):
    before = node.pods()
    vm.reboot()
    after = node.wait_for_ready(PODS)
    for name in PODS:
        assert after[name]["metadata"]["uid"] == before[name]["metadata"]["uid"]
        assert containers(after[name])["main"]["restartCount"] == 1, name
        assert container_id(after[name]) in node.tasks()
    assert container_id(after["staged"], "init") != container_id(before["staged"], "init")
    check_slices(node)


def test_a_lab_runs_beside_the_service_and_leaves_nothing(node, vm):
    def traces():
        return vm.run(f"find {CGROUPS} /var/tmp -maxdepth 2 -name '*nodeagent-lab*'").stdout

    with pods_unharmed(node):
        lab = vm.run(
            "nodeagent lab --samples -o json >/root/lab.json 2>/root/lab.log & echo $!"
        ).stdout.strip()
        node.wait(
            lambda: vm.run(f"kill -0 {lab} || ! cat /root/lab.log; cat /root/lab.json").stdout, "the lab"
        )
        node.wait_for_ready([sample.stem for sample in sample_pods()], AGENT_SOCKET)
        assert CGROUPS in traces() and "/var/tmp" in traces()
        vm.run(f"kill {lab}; tail --pid {lab} -f /dev/null")
        node.wait(lambda: not traces(), lambda: f"these to go: {traces()}")


def test_slices_are_made_and_removed_without_a_system_bus(node, vm):
    """As on a node of kind's."""
    vm.run("systemctl stop dbus.socket dbus; rm -f /run/dbus/system_bus_socket")
    node.add(pod("busless", container={"resources": {"limits": {"cpu": "200m", "memory": "64Mi"}}}))
    cgroup = pod_slice(node.wait_for_ready(["busless"])["busless"])
    assert values(node, cgroup) == (8, 20000, 64 * MIB)
    node.remove("busless")
    node.wait(lambda: vm.run(f"test -e {CGROUPS}{cgroup}", check=False).returncode, "its slice to go")
    vm.run("systemctl start dbus.socket dbus")


def test_uninstall_removes_the_unit_and_leaves_the_pods(node, vm):
    before = node.tasks()
    vm.run("nodeagent service uninstall")
    assert (node.unit("LoadState"), node.unit("MainPID")) == ("not-found", "0")
    assert vm.run("find /etc/systemd -name 'nodeagent*'").stdout == ""
    assert node.tasks() == before
    assert len(node.read(CONFIG_DIR, ["00-nodeagent.conf"])) > 1
