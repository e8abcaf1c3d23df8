"""What the VM runs, and the cgroup values that kubelet 1.34 gives it on cgroup v2."""

from nodeagent.testing import pod

MIB = 1 << 20
SETTINGS = {
    "systemReserved": {"cpu": "300m", "memory": "250Mi"},
    "podPidsLimit": 500,
    "memorySwap": {"swapBehavior": "LimitedSwap"},
    "evictionHard": {"memory.available": "200Mi"},
    "nodeagent": {"keepImages": ["localhost/*"], "evictStaticPods": True, "allowPressureOverrides": True},
}
_SUBNET = {"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16"}]]}
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "node",
    "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": True, "ipam": _SUBNET}],
}


def _container(name, cpu, memory=(), **fields):
    """`cpu` and `memory` are (request, limit), (request,) or nothing."""
    resources = {"requests": {}, "limits": {}}
    for resource, amounts in {"cpu": cpu, "memory": memory}.items():
        for kind, amount in zip(resources, amounts, strict=False):
            resources[kind][resource] = amount
    return pod(name)["spec"]["containers"][0] | {"name": name, "resources": resources} | fields


_PODS = (
    pod("besteffort"),
    pod("guaranteed", containers=[_container("main", ("500m", "500m"), ("64Mi", "64Mi"))]),
    pod("burstable", containers=[_container("main", ("50m", "200m"), ("32Mi", "64Mi"))]),
    pod("unlimited", containers=[_container("main", ("150m",)), _container("other", ("100m", "100m"))]),
    pod(
        "staged",
        initContainers=[
            _container("sidecar", ("100m", "100m"), ("32Mi", "32Mi"), restartPolicy="Always"),
            _container("init", ("300m", "400m"), ("32Mi", "32Mi"), command=["true"]),
        ],
        containers=[_container("main", ("1m", "100m"), ("16Mi", "96Mi"))],
    ),
)
PODS = {manifest["metadata"]["name"]: manifest for manifest in _PODS}

# Its volume also shows that containerd sees what the service mounts.
HOG = pod(
    "hog",
    "dd if=/dev/zero of=/memory/ballast bs=1M count=300 && touch /memory/full && sleep 86400",
    {"volumeMounts": [{"name": "memory", "mountPath": "/memory"}]},
    volumes=[{"name": "memory", "emptyDir": {"medium": "Memory"}}],
)

# cpu.weight, the quota in cpu.max, memory.max
POD_VALUES = {
    "besteffort": (1, "max", "max"),
    "guaranteed": (20, 50000, 64 * MIB),
    "burstable": (2, 20000, 64 * MIB),
    "unlimited": (10, "max", "max"),
    "staged": (16, 50000, 128 * MIB),
}
MAIN_CONTAINER_VALUES = POD_VALUES | {"unlimited": (6, "max", "max"), "staged": (1, 10000, 96 * MIB)}
CLASS_VALUES = {"burstable": (28, "max", "max"), "besteffort": (1, "max", "max")}
SANDBOX_VALUES = (1, "max", "max")
KUBEPODS_WEIGHT, RESERVED_MEMORY = 67, 250 * MIB


def oom_scores(node_memory):
    """Of the main containers."""
    by_request = {
        name: 1000 - 1000 * mib * MIB // node_memory for name, mib in (("burstable", 32), ("staged", 16))
    }
    return by_request | {"besteffort": 1000, "unlimited": 999, "guaranteed": -997}
