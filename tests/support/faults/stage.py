"""A node under a mixed workload, and ways to look at it that do not rely on the agent."""

import contextlib
import json
import os
import random
import signal
import sys
from collections import Counter

import grpc

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri.api_pb2_grpc import ImageServiceStub, RuntimeServiceStub
from nodeagent.cri.connection import target
from nodeagent.lab.blueprint import BUSYBOX_IMAGE, DROP_INS, PAUSE_IMAGE
from nodeagent.lab.cluster_files import NODE_KUBECONFIG
from nodeagent.lab.images import Padding
from nodeagent.testing import LabAgent, is_ready, wait_until
from tests.support import versions
from tests.support.cluster import Cluster
from tests.support.faults import launcher
from tests.support.faults.workload import JOB_IMAGE, MARKS, Workload
from tests.support.lab import MIB

ROOT_DIR = "/var/lib/kubelet"
FOREIGN = "foreign"  # its name and UID
FOREIGN_FILE = f"{ROOT_DIR}/pods/{FOREIGN}/etc-hosts"
KEPT_IMAGE, FOREIGN_IMAGE = "localhost/kept:1", "localhost/foreign:1"
PROTECTED_IMAGES = {PAUSE_IMAGE, BUSYBOX_IMAGE, JOB_IMAGE, KEPT_IMAGE, FOREIGN_IMAGE}
PATIENCE = 180  # seconds

_SETTINGS = {
    "imageMinimumGCAge": "1s",
    "imageMaximumGCAge": "5s",
    "evictionHard": {"memory.available": "1Mi"},  # or a full disk would rightly evict
    "nodeagent": {"keepImages": [KEPT_IMAGE]},
}


class SteeredAgent(LabAgent):
    def spawn(self, *flags, settings=None):
        if settings is not None:
            self.configure(settings)
        flags = (
            "--config-dir",
            DROP_INS,
            "--socket",
            self.socket_inside,
            "--kubeconfig",
            NODE_KUBECONFIG,
            *flags,
        )
        self.process = self.lab.spawn(sys.executable, "-m", launcher.__name__, *flags, log=self.name)

    def tasks(self):
        listing = self.lab.path(launcher.TASKS)
        listing.unlink(missing_ok=True)
        self.process.send_signal(signal.SIGUSR1)
        return json.loads(wait_until(listing.read_text, "the list of tasks", PATIENCE))

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


class Stage:
    def __init__(self, lab, cluster, channel, seed):
        self.lab, self.cluster, self.chance = lab, cluster, random.Random(seed)
        self.runtime, self.images = RuntimeServiceStub(channel), ImageServiceStub(channel)
        self.agent = SteeredAgent(lab)
        self.excused_runs = Counter()  # by mark.container: runs that a killed containerd may have lost
        self.set_clock(0)
        for name in (JOB_IMAGE, KEPT_IMAGE, FOREIGN_IMAGE):
            self.add_image(name)
        self.foreign = self.run_foreign_pod(FOREIGN)
        lab.write(FOREIGN_FILE, "theirs")
        self.workload = Workload(lab, cluster, self.chance)
        self.agent.start(settings=_SETTINGS)
        self.settle()

    def set_clock(self, offset):
        self.lab.write(launcher.CLOCK_OFFSET, str(offset))

    def add_image(self, name):
        self.lab.add_image(name, padding=[Padding(1024, name)])

    def run_foreign_pod(self, name, container="main"):
        """As another kubelet would. Returns the ID of its container."""
        config = pb.PodSandboxConfig(
            metadata=pb.PodSandboxMetadata(name=name, namespace="default", uid=name),
            linux=pb.LinuxPodSandboxConfig(cgroup_parent=f"/kubepods/pod{name}"),
        )
        sandbox = self.ask("RunPodSandbox", config=config).pod_sandbox_id
        return self.run_container(sandbox, config, container)

    def run_container(self, sandbox_id, sandbox_config, name, attempt=0):
        config = pb.ContainerConfig(
            metadata=pb.ContainerMetadata(name=name, attempt=attempt),
            image=pb.ImageSpec(image=FOREIGN_IMAGE),
            command=["sleep", "86400"],
        )
        made = self.ask(
            "CreateContainer", pod_sandbox_id=sandbox_id, config=config, sandbox_config=sandbox_config
        )
        self.ask("StartContainer", container_id=made.container_id)
        return made.container_id

    def ask(self, method, **fields):
        call = getattr(self.runtime, method, None) or getattr(self.images, method)
        return call(getattr(pb, f"{method}Request")(**fields), timeout=PATIENCE, wait_for_ready=True)

    def wait_for_runtime(self):
        def answers():
            with contextlib.suppress(grpc.RpcError):
                return self.sandboxes()

        wait_until(answers, "containerd to answer", PATIENCE)

    def sandboxes(self):
        return {each.id: each for each in self.ask("ListPodSandbox").items}

    def running(self):
        """ID -> the names of its pod and itself."""
        containers, sandboxes = self.ask("ListContainers").containers, self.sandboxes()
        return {
            each.id: (sandboxes[each.pod_sandbox_id].metadata.name, each.metadata.name)
            for each in containers
            if each.state == pb.CONTAINER_RUNNING and each.pod_sandbox_id in sandboxes
        }

    def image_names(self):
        return {tag for image in self.ask("ListImages").images for tag in image.repo_tags}

    def runs(self):
        """How often each container has started, by mark.container."""
        return {path.name: len(path.read_text().split()) for path in self.lab.path(MARKS).iterdir()}

    def settle(self):
        """Until the agent has caught up with all that is wanted."""

        def behind():
            pods = self.agent.pods()
            late = {w.shown_as: pods.get(w.shown_as) for w in self.workload.wanted if not _is_there(w, pods)}
            extra = pods.keys() - {wanted.shown_as for wanted in self.workload.wanted}
            return {name: pod and pod["status"] for name, pod in late.items()} | dict.fromkeys(
                extra, "unwanted"
            )

        wait_until(lambda: not behind(), lambda: f"the agent to catch up with {behind()}", PATIENCE)


def _is_there(wanted, pods):
    pod = pods.get(wanted.shown_as)
    if not pod or f"/marks/{wanted.mark}." not in pod["spec"]["containers"][0]["command"][-1]:
        return False
    if wanted.shape == "job":
        return pod["status"]["phase"] in ("Succeeded", "Failed")
    return pod["status"]["phase"] == "Running" if wanted.shape == "crasher" else is_ready(pod)


@contextlib.contextmanager
def staged(version, seed):
    options = [("grpc.max_reconnect_backoff_ms", 200), ("grpc.initial_reconnect_backoff_ms", 100)]
    with (
        versions.started(version, node_disk=32 * MIB) as lab,
        Cluster(lab, start_lab=None) as cluster,
        grpc.insecure_channel(target(str(lab.containerd_socket)), options) as channel,
    ):
        yield Stage(lab, cluster, channel, seed)
