"""`nodeagent doctor` against real containerd."""

import json
import shutil

from nodeagent.config.sources import HEADER
from nodeagent.lab.blueprint import DROP_INS, PAUSE_IMAGE
from nodeagent.testing import wait_until
from nodeagent.testing.agent import NODEAGENT


def doctor(lab, *flags):
    """Its exit status, and what is not ok, by check."""
    done = lab.run(*NODEAGENT, "doctor", "-o", "json", *flags, check=False)
    report = json.loads(done.stdout)
    assert report["ready"] == (done.returncode == 0)
    faults = {}
    for finding in report["findings"]:
        if finding["level"] != "ok":
            faults[finding["check"]] = faults.get(finding["check"], "") + " ".join(map(str, finding.values()))
    return done.returncode, faults


def test_a_lab_is_ready_also_while_its_agent_holds_the_ports(lab, agent):
    agent.start()
    status, faults = doctor(lab, "--socket", agent.socket_inside)
    assert status == 0
    assert faults.keys() <= {"config", "resolver", "sysctls"}
    status, faults = doctor(lab, "--socket", "/run/another.sock")
    assert status == 1 and "port 10250 is in use" in faults["ports"]


def test_a_kubelet_is_an_error_except_for_an_observer(lab):
    shutil.copy(shutil.which("sleep"), lab.path("/var/log/kubelet"))
    kubelet = lab.spawn("/var/log/kubelet", "600", log="kubelet-stand-in")
    try:
        status, faults = doctor(lab)
        assert status == 1 and "a kubelet is running" in faults["kubelet"]
        assert doctor(lab, "--observe-only")[0] == 0
    finally:
        kubelet.kill()


def test_one_run_names_every_fault_of_a_stock_node(new_lab):
    lab = new_lab()
    lab.run("sh", "-c", f"rm -r {DROP_INS} /etc/cni/net.d/*")
    lab.ctr("images", "rm", *lab.ctr("images", "list", "-q").split())
    wait_until(lambda: "network" in doctor(lab)[1], "containerd to miss its CNI config")
    status, faults = doctor(lab)
    assert status == 1
    assert "service install" in faults["config"]
    assert "staticPodPath" in faults["manifests"]
    assert PAUSE_IMAGE in faults["sandboxImage"] or "no image is pinned" in faults["sandboxImage"]
    assert "Create the directory" in doctor(lab, "--config-dir", DROP_INS)[1]["config"]

    lab.containerd.stop()
    assert "systemctl start containerd" in doctor(lab)[1]["runtime"]
    lab.write("/etc/containerd/config.toml", 'disabled_plugins = ["cri"]\n')
    assert "CRI is disabled" in doctor(lab)[1]["runtime"]


def test_the_remedy_mends_a_cni_config_that_containerd_overlooked(new_lab):
    lab = new_lab()
    lab.run("sh", "-c", "mv /etc/cni/net.d/*.conflist /etc/cni/aside")
    wait_until(lambda: "network" in doctor(lab)[1], "containerd to miss its CNI config")
    lab.run("mv", "/etc/cni/aside", "/etc/cni/net.d/10-node.conflist")
    assert "restart containerd" in doctor(lab)[1]["network"]
    lab.containerd.stop()
    lab.start_containerd()
    assert "network" not in doctor(lab)[1]


def test_a_bare_doctor_takes_the_flags_of_the_running_agent(new_lab):
    lab = new_lab()
    lab.write("/etc/kubernetes/elsewhere/99.conf", HEADER | {"port": 11250, "staticPodPath": "/nowhere"})
    lab.run("sh", "-c", f"cp {DROP_INS}/* /etc/kubernetes/elsewhere")
    assert "manifests" not in doctor(lab)[1]
    lab.spawn(
        "env", "--chdir=/etc/kubernetes", *NODEAGENT, "-v", "2", "--config-dir", "elsewhere", log="agent"
    )
    wait_until(lambda: lab.run(*NODEAGENT, "status", check=False).returncode == 0, "the agent to answer")
    status, faults = doctor(lab)
    assert status == 0 and "/nowhere" in faults["manifests"]
    assert "11250 is the running agent's" in lab.run(*NODEAGENT, "doctor").stdout
