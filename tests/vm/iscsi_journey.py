"""iscsi volumes, under the kubelet and then under nodeagent. The VM is its own target.

Each test goes on from where the one before left the VM. Run it with scripts/vm-test.
"""

import json
import re

import pytest

from nodeagent.testing import pod
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support import versions
from tests.support.claims import add_claim, claim
from tests.support.cluster import Cluster
from tests.vm import kubeadm
from tests.vm.image import HOST_NAME
from tests.vm.lab_cluster import PODS, SETTINGS, SETTINGS_FILE, ClusterNode, network_card

IQN, INITIATOR, PASSWORD = "iqn.2001-04.com.example", "iqn.2001-04.com.example:me", "open-sesame-1234"
# Each has the LUNs 1 and 2. "named" lets in only INITIATOR, and a pod of the kubelet's stays on "old".
TARGETS = ("chap", "named", "locked", "blank", "old")
TGTADM = "tgtadm --lld iscsi"
QUICK = {"nodeStatusUpdateFrequency": "4s"}  # the kubelet reports volumesInUse only that often


def disk(target, lun=1, **more):
    return {"iscsi": {"targetPortal": "127.0.0.1", "iqn": f"{IQN}:{target}", "lun": lun, **more}}


def user(name, script="", spec=None, **sources):
    mounts = [{"name": each, "mountPath": f"/{each}"} for each in sources if each != "raw"]
    main = {"volumeMounts": mounts}
    if "data" in sources:
        mounts.append({"name": "data", "mountPath": "/part", "subPath": "part"})
    if "raw" in sources:
        main["volumeDevices"] = [{"name": "raw", "devicePath": "/dev/raw"}]
    volumes = [{"name": each, **source} for each, source in sources.items()]
    script = f"exec 2>&1; {script}\necho done; sleep 86400"
    return pod(name, script, main, volumes=volumes, automountServiceAccountToken=False, **(spec or {}))


WRITER = user(
    "writer",
    "echo kept >/part/file; echo twice >/paths/file; echo raw | dd of=/dev/raw conv=fsync status=none\n"
    "stat -c '%n %a %g' /data /data/part /part/file /paths",
    {"securityContext": {"fsGroup": 2000}},
    data=claim("data"),
    raw=claim("raw"),
    paths=disk("named", portals=["127.0.0.2:3260"], initiatorName=INITIATOR, fsType="ext3"),
)
READER = user("reader", "cat /part/file; touch /data/other", data=claim("data", readOnly=True))
LATER = user(
    "later",
    "cat /part/file /paths/file; head -c 4 /dev/raw",
    data=claim("data"),
    raw=claim("raw"),
    paths=disk("named", initiatorName=INITIATOR, fsType="ext3", readOnly=True),
)
FAILING = (
    user("wrong", v=disk("locked", chapAuthSession=True, secretRef={"name": "wrong"})),
    user("blank", v=disk("blank", readOnly=True)),
)


class IscsiNode(ClusterNode):
    def prepare(self):
        self.connect()
        kind = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        self.vm.write(SETTINGS_FILE, json.dumps(kind | SETTINGS | QUICK))
        self.vm.write("/etc/multipath.conf", "defaults {\nfind_multipaths yes\n}\n")
        script = ["systemctl start tgt multipathd", f"{TGTADM} -m account -o new -u me -p {PASSWORD}"]
        for number, name in enumerate(TARGETS, 1):
            script.append(f"{TGTADM} -m target -o new -t {number} -T {IQN}:{name}")
            for lun in (1, 2):
                script.append(f"truncate -s 32M /srv/{name}{lun}")
                script.append(f"{TGTADM} -m logicalunit -o new -t {number} -l {lun} -b /srv/{name}{lun}")
            who = f"-Q {INITIATOR}" if name == "named" else "-I ALL"
            script.append(f"{TGTADM} -m target -o bind -t {number} {who}")
            if name in ("chap", "locked"):
                script.append(f"{TGTADM} -m account -o bind -t {number} -u me")
        self.vm.run("\n".join(script))
        for name, password in (("right", PASSWORD), ("wrong", PASSWORD.upper())):
            data = {"node.session.auth.username": "me", "node.session.auth.password": password}
            self.cluster.create(f"{DEFAULT}/secrets", {"metadata": {"name": name}, "stringData": data})
        secret = {"chapAuthSession": True, "secretRef": {"name": "right", "namespace": "default"}}
        add_claim(self.cluster, "data", mountOptions=["noatime"], **disk("chap", **secret))
        add_claim(self.cluster, "raw", volumeMode="Block", **disk("chap", 2, **secret))

    def start(self, *manifests):
        for manifest in manifests:
            self.cluster.run_pod(manifest, HOST_NAME)

    def output(self, name):
        def whole():
            uid = self.api_pods()[name]["metadata"]["uid"]
            log = self.vm.run(f"cut -d' ' -f4- /var/log/pods/*_{uid}/main/0.log", check=False).stdout
            return log.endswith("done\n") and log.splitlines()[:-1]

        return self.wait(whole, f"the output of {name}")

    def failure(self, name):
        uid = self.api_pods()[name]["metadata"]["uid"]

        def messages():
            events = [each for each in self.cluster.events(name) if each["involvedObject"]["uid"] == uid]
            failures = [each["message"] for each in events if each["reason"] == "FailedMount"]
            return [message for message in failures if "volumesAttached" not in message]

        return self.wait(messages, f"{name} to fail")[0]

    def state(self, targets="chap|named"):
        """Their mounts, sessions and volumesInUse, without what differs from run to run."""
        script = "cut -d' ' -f1-4 /proc/mounts | grep /kubelet/; iscsiadm -m session | cut -d' ' -f3,4"
        text = self.vm.run(script, check=False).stdout
        for name, found in self.api_pods().items():
            text = text.replace(found["metadata"]["uid"], name)
        text = re.sub(r"/dev/(mapper/|dm-)\S+", "multipath", re.sub(r"/dev/sd\w+", "disk", text))
        in_use = self.cluster.get(f"{NODES}/{HOST_NAME}")["status"].get("volumesInUse", [])
        is_theirs = re.compile(f"/pods/(?!left)|:({targets})").search
        return sorted(filter(is_theirs, (*text.splitlines(), *in_use)))

    def wait_for_nothing(self, targets="chap|named"):
        self.wait(lambda: not self.state(targets), "mounts, sessions and volumesInUse to go")

    def run_samples(self):
        """From blank disks, and back to no session. Gives the facts, and why the failing pods wait."""
        self.vm.run("for disk in /srv/{chap,named}?; do fallocate -p -l 32M $disk; done")
        self.start(WRITER, *FAILING)
        failures = {name: self.failure(name) for name in ("wrong", "blank")}
        self.delete(*failures)
        facts = {"writer": self.output("writer")}
        self.start(READER)
        facts |= {"reader": self.output("reader"), "both": self.state()}
        self.delete("writer")
        self.wait(lambda: not re.search("named|lun-2|chap:2", str(self.state())), "the writer's disks to go")
        facts["reader alone"] = self.state()
        self.delete("reader")
        self.wait_for_nothing()
        self.start(LATER)
        facts["later"] = self.output("later")
        self.delete("later")
        self.wait_for_nothing()
        return facts, failures


@pytest.fixture(scope="module")
def node(new_node):
    with versions.started("2.1") as lab, Cluster(lab) as cluster:
        cluster.start_controllers()
        node = IscsiNode(new_node(hardware=network_card(cluster)).vm, cluster)
        node.prepare()
        yield node


@pytest.fixture(scope="module")
def kubelet(node):
    kubeadm.install_kubelet(node.vm)
    node.start(user("left", "echo here", v=disk("old")))
    return node.run_samples()


def test_the_kubelet_shares_the_disks_and_keeps_their_data(kubelet):
    facts, _ = kubelet
    assert facts["reader"] == ["kept", "touch: /data/other: Read-only file system"]
    assert facts["later"] == ["kept", "twice", "raw"]
    assert any(line.startswith("multipath ") for line in facts["both"])
    assert f"127.0.0.1:3260,1 {IQN}:chap" in facts["reader alone"]


def test_a_kubelets_pod_is_not_taken_over(node, kubelet):
    node.output("left")
    refusal = node.vm.run("nodeagent service install --replace-kubelet", check=False)
    assert refusal.returncode and "pod default/left: it has a volume of type iscsi" in refusal.stderr
    node.vm.run(
        "systemctl stop kubelet; nodeagent service install --replace-kubelet; systemctl start kubelet"
    )
    assert node.vm.run(f"cat /proc/{node.unit('MainPID', 'kubelet')}/comm").stdout == "nodeagent\n"


def test_nodeagent_gives_the_pods_what_the_kubelet_gave(node, kubelet):
    node.vm.run(f"iscsiadm -m node -T {IQN}:blank --logout")  # the kubelet has left this session behind
    facts, failures = node.run_samples()
    assert facts == kubelet[0]
    for name, opening in {"wrong": ".*last err seen:", "blank": ".*cannot mount unformatted disk"}.items():
        assert failures[name].startswith(re.match(opening, kubelet[1][name])[0])
    assert "authorization failure" in failures["wrong"]
    node.wait_for_nothing("locked|blank")
    said = node.vm.run("journalctl -u kubelet -o cat").stdout + str(node.cluster.items(f"{DEFAULT}/events"))
    assert PASSWORD not in said.lower()


def test_data_that_blkid_does_not_know_is_not_formatted_over(node):
    node.vm.run("echo precious | dd of=/srv/blank2 conv=notrunc bs=1 seek=5000")
    node.start(user("unknown", v=disk("blank", 2)))
    assert "is not blank" in node.failure("unknown")
    node.delete("unknown")
    assert node.vm.run("tr -d '\\0' </srv/blank2").stdout == "precious\n"


def test_a_pod_that_is_deleted_after_a_kill_leaves_only_what_is_the_kubelets(node):
    kubelets = node.state("old")
    assert len(kubelets) == 3  # its session, its mount and its name in volumesInUse
    node.start(user("guest", "echo here", ours=disk("blank"), theirs=disk("old", 2)))
    node.output("guest")
    node.vm.run("systemctl kill --kill-whom=main --signal=KILL kubelet; systemctl stop kubelet")
    node.cluster.delete(f"{PODS}/guest", gracePeriodSeconds=0)
    node.vm.run("systemctl start kubelet")
    node.wait(lambda: node.state("old|blank") == kubelets, "the guest's disks to go")


def test_a_disk_that_an_administrator_has_mounted_is_left_alone(node):
    node.vm.run("mount /dev/disk/by-path/*:old-lun-2 /mnt")
    node.start(user("second", v=disk("old", 2, targetPortal="127.0.0.2")))
    assert "is in use on the node" in node.failure("second")
    node.delete("second")
    node.vm.run("touch /mnt/file; umount /mnt")
