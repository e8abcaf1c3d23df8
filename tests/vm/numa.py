"""A VM with two NUMA nodes, as the node of a cluster, and what its pods really hold."""

import base64
import re

import yaml

from nodeagent.plugins.stubs.podresources_pb2 import AllocatableResourcesResponse, ListPodResourcesResponse
from nodeagent.testing import is_ready
from tests.support.machine import ROOT
from tests.support.parity.topology.case import held
from tests.vm.image import HOST_NAME, VENV
from tests.vm.lab_cluster import PODS, SETTINGS, SETTINGS_FILE, ClusterNode, network_card
from tests.vm.machine import PATIENCE
from tests.vm.node import container_scope, containers, pod_slice

CPUS = set(range(8))
CONFIGS, CGROUPS = ROOT / "configs", "/sys/fs/cgroup"
RESERVED_SLICES = {"systemReservedCgroup": "/os.slice", "kubeReservedCgroup": "/kube.slice"}
_SETTINGS = (
    yaml.safe_load((CONFIGS / "topology/settings.conf").read_text())
    | SETTINGS
    | RESERVED_SLICES
    | {
        "enforceNodeAllocatable": ["pods", "system-reserved", "kube-reserved"],
        "featureGates": {"MemoryQoS": True},
    }
)
_PLUGINS = {"device-plugin": "plugin.py --numa-nodes 0 1 1 1", "dra-driver": "driver.py"}
_LIMITS = (
    *("cpuset.cpus.effective", "cpuset.mems.effective", "cpu.max", "cpu.weight"),
    *("memory.max", "memory.high", "memory.min", "hugetlb.2MB.max", "hugetlb.2MB.rsvd.max"),
)


def machine(cluster):
    """Two sockets of two cores with two threads, and a network that leads only to the API server."""
    options = []
    for node, cpus in enumerate(("0-3", "4-7")):
        options += ["-object", f"memory-backend-ram,id=ram{node},size=1G"]
        options += ["-numa", f"node,nodeid={node},cpus={cpus},memdev=ram{node}"]
    return {
        "cpus": "8,sockets=2,cores=2,threads=2",
        "hardware": [*options, *network_card(cluster)],
    }


def documents(*names):
    return [each for name in names for each in yaml.safe_load_all((CONFIGS / name).read_text()) if each]


def numbers(ranges):
    """The set that "0-2,5" stands for."""
    ends = (part.split("-") for part in ranges.split(","))
    return {number for end in ends for number in range(int(end[0]), int(end[-1]) + 1)}


class NumaNode(ClusterNode):
    def prepare(self):
        """All but the agent, which is to be kubelet.service."""
        vm = self.vm
        # Eight busy CPUs on a host that has fewer would spend their time waiting for each other.
        vm.run("systemctl set-property system.slice AllowedCPUs=0-1")
        self.connect()
        vm.run("echo 16 | tee /sys/devices/system/node/node?/hugepages/hugepages-2048kB/nr_hugepages")
        vm.run(
            "sed -i '/disable_apparmor/a disable_hugetlb_controller = false' /etc/containerd/config.toml; "
            "systemctl restart containerd"
        )
        self.write_settings()
        self.renew_reserved_slices()
        for folder, command in _PLUGINS.items():
            for file in (CONFIGS / folder).glob("*.py"):
                vm.write(f"/root/{folder}/{file.name}", file.read_bytes())
            vm.run(f"systemd-run --unit={folder} {VENV}/bin/python /root/{folder}/{command}")

    def write_settings(self, **settings):
        self.vm.write(SETTINGS_FILE, yaml.safe_dump(_SETTINGS | settings))

    def renew_reserved_slices(self):
        """So that they have no limits."""
        units = " ".join(name.lstrip("/") for name in RESERVED_SLICES.values())
        self.vm.run(f"systemctl stop {units}; systemctl revert {units}; systemctl start {units}")

    def wait_for_devices(self):
        self.wait(lambda: self.allocatable().get("devices"), "the device plugin")
        self.cluster.wait_for_node(
            HOST_NAME,
            lambda node: is_ready(node) and node["status"]["allocatable"].get("example.com/zero") == "4",
            PATIENCE,
        )

    def create(self, manifest):
        """Returns once it is admitted or refused."""
        self.cluster.run_pod(manifest, HOST_NAME)
        self.cluster.wait_for_pod(
            manifest["metadata"]["name"],
            lambda pod: pod["status"].keys() & {"reason", "containerStatuses"},
            PATIENCE,
        )

    def run_samples(self):
        """One after the other, but for the DRA driver's pods, which the scheduler places."""
        self.wait_for_devices()
        for manifest in documents("topology/pods.yaml", "huge-pages/pod.yaml", "huge-pages/shared.yaml"):
            self.create(manifest)
        example = {each["metadata"]["name"]: each for each in documents("dra-driver/example.yaml")}
        second = example.pop("sharer-2")  # the kubelet may prepare a claim twice for two that come together
        self.cluster.apply(*example.values())
        self.cluster.wait_for_pod("sharer-1", timeout=PATIENCE)
        self.cluster.create(PODS, second)

    def settled_pods(self):
        def settled():
            pods = self.api_pods()
            return all(is_ready(pod) or pod["status"]["phase"] == "Failed" for pod in pods.values()) and pods

        return self.wait(settled, "each pod to be ready or refused")

    def allocatable(self):
        return held(self._ask("GetAllocatableResources", AllocatableResourcesResponse))

    def holdings(self):
        """(pod, container) -> what the pod-resources socket says of it."""
        return {
            (pod.name, container.name): held(container) | _claims(container)
            for pod in self._ask("List", ListPodResourcesResponse).pod_resources
            for container in pod.containers
        }

    def limits(self, cgroups):
        """From name -> cgroup, (name, file) -> value."""
        paths = {f"{CGROUPS}{at}/{file}": (name, file) for name, at in cgroups.items() for file in _LIMITS}
        lines = self.vm.run(f"grep -H . {' '.join(paths)}").stdout.splitlines()
        return {paths[path]: value for path, _, value in (line.rpartition(":") for line in lines)}

    def cpus_of(self, name):
        scope = container_scope(self.cluster.get(f"{PODS}/{name}"))
        return numbers(*self.read(CGROUPS + scope, ["cpuset.cpus.effective"]))

    def free_cpus(self):
        return CPUS.difference(*(holds.get("cpus", ()) for holds in self.holdings().values()))

    def shared_pools(self):
        """The different sets of CPUs that the containers without CPUs of their own run on."""
        pods = self.api_pods()
        sharers = [key for key, holds in self.holdings().items() if "cpus" not in holds]
        files = [f".{container_scope(pods[pod], name)}/cpuset.cpus.effective" for pod, name in sharers]
        return [numbers(ranges) for ranges in set(self.read(CGROUPS, files))]

    def facts(self):
        """All that both agents must agree on, as path -> value."""
        pods = self.settled_pods()
        status = self.cluster.get(f"/api/v1/nodes/{HOST_NAME}")["status"]
        facts = {f"node/{part}": status[part] for part in ("capacity", "allocatable")}
        facts["socket/allocatable"] = self.allocatable()
        facts |= {f"socket/{pod}/{name}": holds for (pod, name), holds in self.holdings().items()}
        classes = [f"/kubepods.slice/kubepods-{name}.slice" for name in ("burstable", "besteffort")]
        cgroups = {
            at.rpartition("/")[2]: at for at in ("/kubepods.slice", *classes, *RESERVED_SLICES.values())
        }
        for name, pod in pods.items():
            if pod["status"]["phase"] == "Failed":
                facts |= {f"refusal/{name}/{part}": pod["status"][part] for part in ("reason", "message")}
                continue
            running = [each for each, found in containers(pod).items() if "running" in found["state"]]
            cgroups |= {name: pod_slice(pod)} | {
                f"{name}/{each}": container_scope(pod, each) for each in running
            }
        facts |= {f"cgroup/{name}/{file}": value for (name, file), value in self.limits(cgroups).items()}
        return facts | self._output()

    def _output(self):
        said = {}
        for line in self.vm.run("cd /var/log/pods; grep -r .").stdout.splitlines():
            pod, container, text = re.fullmatch(r"default_(.+?)_.+?/(.+?)/\S+ \S+ \S+ (.*)", line).groups()
            said.setdefault(f"output/{pod}/{container}", []).append(text)
        return said

    def _ask(self, method, answer):
        """With curl, since Python takes many seconds to start under emulation."""
        call = (
            "curl -sS --http2-prior-knowledge --unix-socket /var/lib/kubelet/pod-resources/kubelet.sock "
            "-H content-type:application/grpc -H te:trailers --data-binary @- -o /root/answer "
            f"http://localhost/v1.PodResourcesLister/{method}; base64 /root/answer"
        )
        done = self.vm.run(call, check=False, stdin=bytes(5))  # the frame of an empty message
        if not done.stdout:
            raise OSError(f"no answer to {method}: {done.stderr}")
        return answer.FromString(base64.b64decode(done.stdout)[5:])


def _claims(container):
    """Without the CDI names, which are a listed difference."""
    devices = sorted(
        (device.driver_name, device.pool_name, device.device_name)
        for claim in container.dynamic_resources
        for device in claim.claim_resources
    )
    return {"claims": devices} if devices else {}
