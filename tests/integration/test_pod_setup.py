"""What containers find on real containerd. All pods start side by side; each test reads one's report."""

import json
import re

import pytest

from nodeagent.lab.blueprint import BUSYBOX_IMAGE, HOSTNAME, NODE_IP
from nodeagent.lab.images import PAUSE_COMMAND
from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.lab import MIB

PODS_FOLDER = "/var/lib/kubelet/pods"
PRECIOUS = "/run/precious"  # the node's own files, which no pod's removal may touch
SETTINGS = {
    "podPidsLimit": 40,
    "systemReserved": {"cpu": "100m", "memory": "250Mi"},
    "clusterDNS": ["10.250.0.53"],
    "clusterDomain": "cluster.local",
}
NO_MKDIR = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}],
}
PRIVILEGED = {"securityContext": {"privileged": True}}
NAMESPACES = {kind: f"readlink /proc/self/ns/{kind}" for kind in ("net", "pid", "ipc")}


def reporting(name, questions=None, container=None, then="", **spec):
    """A pod that logs `key=<output of command>` for each question, and stays."""
    lines = [f"echo {key}=`({command}) 2>&1`" for key, command in (questions or {}).items()]
    return pod(name, "\n".join([*lines, "echo end=", then, "sleep 86400"]), container, **spec)


def mounts(*each):
    return {"volumeMounts": [{"name": name, "mountPath": path} | dict(*more) for name, path, *more in each]}


def disk(name):
    return {"name": name, "emptyDir": {}}


def of_node(name, path, kind="Directory"):
    return {"name": name, "hostPath": {"path": path, "type": kind}}


def field(path, field_path):
    return {"path": path, "fieldRef": {"fieldPath": field_path}}


def init(script, **more):
    return [{"name": "first", "image": BUSYBOX_IMAGE, "command": ["sh", "-c", script]} | more]


def asking(name, **resources):
    return reporting(name, {"oom": "cat /proc/self/oom_score_adj"}, {"resources": resources})


def with_planted_link(name, target):
    return reporting(
        name,
        {"seen": "cat /part/file"},
        mounts(("data", "/part", {"subPath": "link"})),
        volumes=[disk("data")],
        initContainers=init(
            f"mkdir /data/real; echo inside >/data/real/file; ln -s {target} /data/link",
            **mounts(("data", "/data")),
        ),
    )


MANIFESTS = [
    asking("best-effort"),
    asking("guaranteed", limits={"cpu": "500m", "memory": "64Mi"}),
    asking("burstable", requests={"cpu": "50m", "memory": "32Mi"}, limits={"cpu": "200m", "memory": "64Mi"}),
    asking("unlimited", requests={"cpu": "150m"}),
    reporting("forks", then="(for n in `seq 60`; do sleep 999 & done); echo forked=$?"),
    reporting(
        "volumes",
        {
            "owners": "stat -c %g:%a /disk /memory",
            "written": "echo kept >>/disk/file; echo kept >>/memory/file; stat -c %g /disk/file",
            "overfilled": "dd if=/dev/zero of=/memory/big bs=1M count=2; rm /memory/big",
            "name": "cat /down/about/name",
            "link": "readlink /down/about",
            "changed": "touch /down/x",
            "nested": "cat /down/nested/file",
            "projected": "stat -Lc %g:%a /projected/ns; cat /projected/ns",
        },
        mounts(
            ("disk", "/disk"),
            ("memory", "/memory"),
            ("down", "/down"),
            ("disk", "/down/nested"),
            ("projected", "/projected"),
        ),
        securityContext={"runAsUser": 1000, "fsGroup": 77},
        volumes=[
            disk("disk"),
            {"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
            {"name": "down", "downwardAPI": {"items": [field("about/name", "metadata.name")]}},
            {
                "name": "projected",
                "projected": {
                    "defaultMode": 0o400,
                    "sources": [{"downwardAPI": {"items": [field("ns", "metadata.namespace")]}}],
                },
            },
        ],
    ),
    reporting("late-folder", None, mounts(("late", "/late")), volumes=[of_node("late", "/run/late")]),
    with_planted_link("link-inside", "real"),
    with_planted_link("link-absolute", PRECIOUS),
    with_planted_link("link-relative", "../" * 12 + PRECIOUS[1:]),
    reporting(
        "node-part",
        {"seen": "cat /part/file"},
        mounts(("node", "/part", {"subPath": "precious"})),
        volumes=[of_node("node", "/run")],
    ),
    reporting(
        "mounter",
        {"mounted": "mkdir /data/sub; mount --bind /precious /data/sub; echo $?"},
        mounts(("data", "/data", {"mountPropagation": "Bidirectional"}), ("node", "/precious")) | PRIVILEGED,
        volumes=[disk("data"), of_node("node", PRECIOUS)],
    ),
    reporting(
        "watcher",
        None,
        mounts(("node", "/following", {"mountPropagation": "HostToContainer"}), ("node", "/private")),
        then="until [ -e /following/sub/new ]; do sleep 0.1; done; echo private=`ls /private/sub`",
        volumes=[of_node("node", "/run/watched", "DirectoryOrCreate")],
    ),
    reporting(
        "web",
        NAMESPACES
        | {
            "hostname": "hostname",
            "hosts": "tail -n 1 /etc/hosts",
            "resolver": "sort /etc/resolv.conf",
            "folder": "pwd",
            "served": "echo hello >index.html; httpd -p 80",
        },
        {"workingDir": "/tmp", "ports": [{"containerPort": 80, "hostPort": 8080}]},
        hostname="front",
        subdomain="shop",
        setHostnameAsFQDN=True,
    ),
    reporting("on-node", NAMESPACES | {"hostname": "hostname"}, hostNetwork=True, hostPID=True, hostIPC=True),
    reporting("shared", {"first": "cat /proc/1/cmdline | tr -d '\\0'"}, shareProcessNamespace=True),
    reporting(
        "confined",
        {
            "ids": "id -u; id -g; id -G | xargs -n1 | sort -n",
            "status": "grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status",
            "root": "touch /tmp/x",
            "masked": "stat -c %F /proc/keys",
            "sysctl": "cat /proc/sys/net/ipv4/ip_local_port_range",
        },
        {
            "securityContext": {
                "runAsUser": 1001,
                "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]},
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
            }
        },
        securityContext={
            "runAsUser": 1000,
            "runAsGroup": 3000,
            "supplementalGroups": [5],
            "seccompProfile": {"type": "RuntimeDefault"},
            "sysctls": [{"name": "net/ipv4/ip_local_port_range", "value": "2000 3000"}],
        },
    ),
    reporting(
        "own-profile",
        {"mkdir": "mkdir /tmp/x", "ids": "id -u; id -g"},
        securityContext={
            "runAsGroup": 3000,
            "seccompProfile": {"type": "Localhost", "localhostProfile": "no-mkdir.json"},
        },
    ),
]


class Node:
    def __init__(self, lab, agent):
        self.lab, self.agent = lab, agent

    def uid(self, name):
        return self.agent.wait_for_pod(name, lambda pod: True)["metadata"]["uid"]

    def report(self, name, until="end"):
        def answers():
            logs = self.lab.path("/var/log/pods").glob(f"default_{name}-{HOSTNAME}_*/main/0.log")
            found = dict(re.findall(r" stdout F (\w+)=(.*)", "".join(log.read_text() for log in logs)))
            return found if until in found else None

        return wait_until(answers, lambda: f"{name} to report; it is {self.agent.pod(name)}", timeout=90)

    def wait_for_event(self, name, text):
        def said():
            return any(f"{name}-{HOSTNAME}" in line and text in line for line in self.agent.log.splitlines())

        wait_until(said, f"{text!r} about {name}", timeout=90)

    def cgroup(self, path):
        """CPU shares (or their weight), quota, memory limit and pid limit. None is no limit."""
        return self.lab.call(read_cgroup, f"kubepods/{path}")

    def remove(self, name):
        uid = self.uid(name)
        self.lab.remove_manifest(name)
        wait_until(lambda: not self.lab.path(f"{PODS_FOLDER}/{uid}").exists(), f"the folder of {name} to go")
        return uid


def read_cgroup(path):
    def number(controller, name):
        with open(f"/sys/fs/cgroup/{controller}/{path}/{name}") as file:
            word = file.read().split()[0]
        return int(word) if word.isdigit() and int(word) < 1 << 60 else None

    try:
        return tuple(number("", name) for name in ("cpu.weight", "cpu.max", "memory.max", "pids.max"))
    except FileNotFoundError:
        names = ("cpu.shares", "cpu.cfs_quota_us", "memory.limit_in_bytes", "pids.max")
        return tuple(number(name.partition(".")[0], name) for name in names)


@pytest.fixture(scope="module")
def node(lab):
    lab.write(f"{PRECIOUS}/file", "precious")
    lab.write("/var/lib/kubelet/seccomp/no-mkdir.json", json.dumps(NO_MKDIR))
    for manifest in MANIFESTS:
        lab.add_manifest(manifest["metadata"]["name"], manifest)
    agent = LabAgent(lab).start(settings=SETTINGS)
    yield Node(lab, agent)
    agent.kill()


@pytest.fixture(scope="module")
def cpu(lab):
    """Shares, as this kernel's cgroups hold them."""
    if lab.run("test", "-e", "/sys/fs/cgroup/cgroup.controllers", check=False).returncode:
        return lambda shares: shares
    return lambda shares: 1 + (shares - 2) * 9999 // 262142


@pytest.mark.parametrize(
    ("name", "parent", "shares", "quota", "memory"),
    [
        ("guaranteed", "", 512, 50000, 64 * MIB),
        ("burstable", "burstable", 51, 20000, 64 * MIB),
        ("unlimited", "burstable", 153, None, None),
        ("best-effort", "besteffort", 2, None, None),
    ],
)
def test_pod_and_container_cgroups_hold_the_kubelets_values(node, cpu, name, parent, shares, quota, memory):
    running = node.agent.wait_for_pod(name, timeout=90)
    path = f"{parent}/pod{running['metadata']['uid']}"
    container = running["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    assert node.cgroup(path) == (cpu(shares), quota, memory, 40)
    assert node.cgroup(f"{path}/{container}")[1:3] == (quota, memory)


def test_the_top_of_the_tree_holds_what_is_allocatable_and_the_sum_of_the_burstable_pods(node, cpu):
    node.report("burstable"), node.report("unlimited")
    cpus = int(node.lab.run("getconf", "_NPROCESSORS_ONLN").stdout)
    memory = int(node.lab.run("awk", "/^MemTotal/ {print $2}", "/proc/meminfo").stdout) << 10
    assert node.cgroup("")[:3] == (cpu((cpus * 1000 - 100) * 1024 // 1000), None, memory - 250 * MIB)
    assert node.cgroup("burstable") == (cpu(204), None, None, None)
    assert node.cgroup("besteffort") == (cpu(2), None, None, None)


def test_the_oom_killer_takes_best_effort_containers_first(node):
    scores = [int(node.report(name)["oom"]) for name in ("guaranteed", "burstable", "best-effort")]
    assert scores[0] < scores[1] < scores[2] == 1000


def test_the_pid_limit_stops_a_pod_that_forks_too_much(node):
    assert node.report("forks", until="forked")["forked"] != "0"


def test_empty_dirs_belong_to_the_fs_group_and_one_in_memory_has_its_size(node):
    report = node.report("volumes")
    assert (report["owners"], report["written"]) == ("77:2777 77:3777", "77")
    assert "No space left" in report["overfilled"]


def test_downward_and_projected_files_are_readable_but_not_writable(node):
    report = node.report("volumes")
    assert (report["name"], report["link"]) == (f"volumes-{HOSTNAME}", "..data/about")
    assert (report["projected"], report["nested"]) == ("77:440 default", "kept")
    assert "Read-only" in report["changed"]


def test_a_missing_host_path_holds_the_pod_back_until_it_exists(node):
    node.wait_for_event("late-folder", "/run/late is not a directory")
    assert node.agent.pod("late-folder")["status"]["phase"] == "Pending"
    node.lab.run("mkdir", "/run/late")
    node.agent.wait_for_pod("late-folder", timeout=60)


def test_a_sub_path_may_follow_a_link_within_its_volume(node):
    assert node.report("link-inside")["seen"] == "inside"


@pytest.mark.parametrize("name", ["link-absolute", "link-relative"])
def test_a_link_planted_by_a_container_cannot_lead_a_sub_path_out_of_its_volume(node, name):
    def refused(pod):
        states = [each["state"] for each in pod["status"].get("containerStatuses", ())]
        return states and states[0].get("waiting", {}).get("reason") == "CreateContainerConfigError"

    waiting = node.agent.wait_for_pod(name, refused, 90)["status"]["containerStatuses"][0]["state"]["waiting"]
    assert "leads out of its volume; remove the link" in waiting["message"]
    assert f"{node.uid(name)}/volume-subpaths" not in node.lab.run("cat", "/proc/self/mountinfo").stdout


def test_a_new_mount_of_the_node_reaches_only_the_volume_mount_that_asks_for_it(node):
    node.report("watcher")
    node.lab.run("sh", "-c", "cd /run/watched && mkdir sub && mount -t tmpfs tmpfs sub && touch sub/new")
    assert node.report("watcher", until="private")["private"] == ""


def test_a_host_port_leads_to_the_container(node):
    node.report("web")
    assert wait_until(lambda: node.lab.get(8080, "/", host=NODE_IP), "the host port").text == "hello\n"


def test_a_pod_knows_its_full_name_and_the_clusters_resolver(node):
    report, name = node.report("web"), "front.shop.default.svc.cluster.local"
    assert (report["hostname"], report["folder"]) == (name, "/tmp")
    assert report["hosts"] == f"{node.agent.wait_for_pod('web')['status']['podIP']} {name} front"
    assert report["resolver"] == (
        "nameserver 10.250.0.53 options ndots:5 "
        "search default.svc.cluster.local svc.cluster.local cluster.local"
    )


def test_only_a_pod_that_asks_for_them_gets_the_nodes_namespaces(node):
    for kind, command in NAMESPACES.items():
        own = node.lab.run(*command.split()).stdout.strip()
        assert node.report("on-node")[kind] == own != node.report("web")[kind]
    assert node.report("on-node")["hostname"] == HOSTNAME


def test_in_a_shared_process_namespace_the_first_process_is_the_sandboxs(node):
    assert node.report("shared")["first"] == "".join(PAUSE_COMMAND)


def test_the_security_context_confines_the_container(node):
    report = node.report("confined")
    assert report["ids"] == "1001 3000 5 3000"
    assert report["status"] == "CapBnd: 0000000000000400 NoNewPrivs: 1 Seccomp: 2"
    assert "Read-only" in report["root"]
    assert (report["masked"], report["sysctl"]) == ("character special file", "2000 3000")


def test_a_seccomp_profile_of_the_node_applies_and_a_group_needs_no_user(node):
    report = node.report("own-profile")
    assert "not permitted" in report["mkdir"]
    assert report["ids"] == "0 3000"


def test_a_killed_agent_keeps_the_data_of_volumes_when_it_sets_them_up_again(node):
    node.report("volumes")
    before = node.agent.wait_for_pod("volumes")
    container = before["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    node.agent.kill()
    node.lab.ctr("tasks", "kill", "--signal=KILL", container)
    node.agent.start()
    volumes = f"{PODS_FOLDER}/{before['metadata']['uid']}/volumes/kubernetes.io~empty-dir"
    files = (f"{volumes}/disk/file", f"{volumes}/memory/file")
    wait_until(
        lambda: node.lab.run("cat", *files).stdout == "kept\n" * 4, "a second run to add its lines", 60
    )


@pytest.mark.parametrize("name", ["mounter", "node-part"])
def test_removing_a_pod_never_deletes_through_a_mount(node, name):
    node.report(name)
    inside = node.lab.run(
        "find", f"{PODS_FOLDER}/{node.uid(name)}", "-name", "file", "-exec", "cat", "{}", "+"
    )
    assert inside.stdout == "precious"
    uid = node.remove(name)
    assert node.lab.run("cat", f"{PRECIOUS}/file").stdout == "precious"
    assert uid not in node.lab.run("cat", "/proc/self/mountinfo").stdout


@pytest.mark.parametrize("name", ["volumes", "guaranteed", "late-folder", "link-absolute"])
def test_a_removed_pod_leaves_no_mount_cgroup_or_log(node, name):
    uid = node.remove(name)
    search = ("find", "/sys/fs/cgroup", "/var/log", "-name", f"*{uid}*", "-o", "-lname", f"*{uid}*")
    assert node.lab.run(*search, check=False).stdout == ""
    assert uid not in node.lab.run("cat", "/proc/self/mountinfo").stdout
    assert node.lab.run("cat", f"{PRECIOUS}/file").stdout == "precious"
