import pytest
from msgspec.structs import replace

from nodeagent.config.settings import PodSettings, Settings, Threshold
from nodeagent.model.node import Node, Taint
from nodeagent.model.pod import PodSecurity, Sysctl
from nodeagent.pods.admission import AdmittedPods, admit
from nodeagent.pods.manifests.decode import pod_from_api
from nodeagent.pods.node import describe_node
from tests.support.pods import container, make_pod, manifest
from tests.support.sim import GIB, MIB, simulated

ROOM = {"cpu": 2000, "memory": GIB, "ephemeral-storage": 10 * GIB, "pods": 3}
NODE = Node("node", ("10.0.0.1",), {"kubernetes.io/os": "linux", "zone": "a", "cores": "4"}, ROOM, ROOM)


def reason(pod, *admitted, **settings):
    rejection = admit(pod, AdmittedPods(admitted), NODE, Settings(**settings))
    return rejection.reason if rejection else None


def requesting(name, requests):
    return make_pod(name, containers=[container(resources={"requests": requests})])


def listening(name, **port):
    return make_pod(name, containers=[container(ports=[{"containerPort": 80, "hostPort": 80, **port}])])


def with_sysctl(name):
    return make_pod("web", securityContext={"sysctls": [{"name": name, "value": "1"}]})


def test_the_pod_limit_does_not_count_the_pod_itself():
    pods = [make_pod(name) for name in "abcd"]
    assert reason(pods[0], *pods[:3]) is None
    assert reason(pods[3], *pods[:3]) == "OutOfpods"


@pytest.mark.parametrize(
    ("resource", "half", "more"),
    [("cpu", "1", "1001m"), ("memory", "512Mi", "513Mi"), ("ephemeral-storage", "5Gi", "6Gi")],
)
def test_requests_may_fill_the_node_but_not_exceed_it(resource, half, more):
    first = requesting("first", {resource: half})
    assert reason(requesting("web", {resource: half}), first) is None
    assert reason(requesting("web", {resource: more}), first) == f"OutOf{resource}"


def test_a_shortage_gives_the_numbers_and_the_pod_in_the_way():
    others = [requesting("small", {"cpu": "100m"}), requesting("big", {"cpu": "1500m"})]
    message = admit(requesting("web", {"cpu": "500m"}), AdmittedPods(others), NODE, Settings()).message
    assert "requests 500m of cpu, and only 400m of the node's 2000m" in message
    assert "default/big-node has the most, 1500m" in message
    assert (
        "the node has only 1.0 GiB"
        in admit(requesting("web", {"memory": "2Gi"}), AdmittedPods(), NODE, Settings()).message
    )


def test_a_pod_that_requests_nothing_fits_an_overcommitted_node():
    assert reason(make_pod("web"), requesting("big", {"cpu": "3"})) is None


@pytest.mark.parametrize(
    ("held", "wanted", "clash"),
    [
        ({}, {}, True),
        ({}, {"hostPort": 81}, False),
        ({}, {"protocol": "UDP"}, False),
        ({}, {"hostIP": "127.0.0.1"}, True),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "0.0.0.0"}, True),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "127.0.0.1"}, True),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "127.0.0.2"}, False),
        ({"hostPort": 0}, {"hostPort": 0}, False),
    ],
)
def test_host_ports_clash_by_number_protocol_and_address(held, wanted, clash):
    assert reason(listening("web", **wanted), listening("holder", **held)) == ("NodePorts" if clash else None)


def test_a_sidecar_holds_its_port_and_a_plain_init_container_does_not():
    init = container("init", ports=[{"containerPort": 80}])
    plain = make_pod("holder", hostNetwork=True, initContainers=[init])
    sidecar = make_pod("holder", hostNetwork=True, initContainers=[init | {"restartPolicy": "Always"}])
    assert reason(listening("web"), plain) is None
    assert (
        "80/TCP is taken by default/holder-node"
        in admit(listening("web"), AdmittedPods([sidecar]), NODE, Settings()).message
    )


def test_the_node_selector_must_match_every_label():
    assert reason(make_pod("web", nodeSelector={"zone": "a"})) is None
    assert reason(make_pod("web", nodeSelector={"zone": "a", "disk": ""})) == "NodeAffinity"


def term(key, operator, *values, on="matchExpressions"):
    return {on: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("terms", "fits"),
    [
        ([term("zone", "In", "a", "b")], True),
        ([term("zone", "NotIn", "a")], False),
        ([term("disk", "NotIn", "a")], True),
        ([term("disk", "Exists")], False),
        ([term("disk", "DoesNotExist")], True),
        ([term("cores", "Gt", "3")], True),
        ([term("cores", "Lt", "4")], False),
        ([term("zone", "Lt", "4")], False),
        ([term("metadata.name", "In", "node", on="matchFields")], True),
        ([term("zone", "Exists") | term("metadata.name", "In", "other", on="matchFields")], False),
        ([term("disk", "Exists"), term("zone", "Exists")], True),
        ([{}], False),
    ],
)
def test_required_affinity_needs_one_term_met_in_full(terms, fits):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    assert reason(make_pod("web", affinity={"nodeAffinity": required})) == (None if fits else "NodeAffinity")


def test_a_pod_for_another_os_is_refused():
    assert reason(make_pod("web", os={"name": "linux"})) is None
    assert reason(make_pod("web", os={"name": "windows"})) == "PodOSNotSupported"
    labelled = make_pod("web", {"labels": {"kubernetes.io/os": "windows"}})
    assert reason(labelled) == "PodOSSelectorNodeLabelDoesNotMatch"


@pytest.mark.parametrize(
    ("name", "allowed", "fits"),
    [
        ("net.ipv4.tcp_syncookies", (), True),
        ("net/ipv4/tcp_syncookies", (), True),
        ("kernel.msgmax", (), False),
        ("kernel.msgmax", ("kernel.msg*",), True),
        ("kernel.msgmax", ("kernel.msg",), False),
        ("net.core.somaxconn", ("net/core/somaxconn",), True),
    ],
)
def test_a_sysctl_must_be_safe_or_allowed(name, allowed, fits):
    settings = PodSettings(allowed_unsafe_sysctls=allowed)
    assert reason(with_sysctl(name), pods=settings) == (None if fits else "SysctlForbidden")


def test_even_a_safe_sysctl_may_not_change_the_node():
    pod = make_pod("web", hostIPC=True)
    security = PodSecurity(sysctls=(Sysctl("kernel.shm_rmid_forced", "1"),))
    assert reason(replace(pod, spec=replace(pod.spec, security_context=security))) == "SysctlForbidden"


def test_what_we_cannot_give_is_refused_with_the_remedy():
    rejection = admit(make_pod("web", volumes=[{"name": "a", "fc": {}}]), AdmittedPods(), NODE, Settings())
    assert (
        rejection.reason == "UnsupportedFeature"
        and "fc: This volume type is not available" in rejection.message
    )


@simulated
async def test_allocatable_is_capacity_less_reservations_and_hard_thresholds(world):
    facts = world.host.machine.facts
    world.host.add_disk("/var/lib", 10 * GIB)
    hard = {"memory.available": Threshold("100Mi", 100 * MIB), "nodefs.available": Threshold("10%", 0, 0.1)}
    world.configure(
        cgroups={"reserved": {"millicores": 250, "memory": 28 * MIB, "ephemeral_storage": GIB}},
        eviction={"hard": hard},
        pods={"pods_per_core": 2},
        node_labels={"zone": "a"},
    )
    node = describe_node(world.settings.value, world.host)
    assert node.capacity["ephemeral-storage"] == 10 * GIB
    assert node.allocatable == {
        "cpu": facts.cpus * 1000 - 250,
        "memory": facts.memory - 128 * MIB,
        "ephemeral-storage": 8 * GIB,
        "pods": 2 * facts.cpus,
    }
    assert {"zone": "a", "kubernetes.io/hostname": "node"}.items() <= node.labels.items()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((), ("10.0.0.1",)),
        (("0.0.0.0",), ("10.0.0.1",)),
        (("::",), ("fd00::1",)),
        (("fd00:0::9", "10.0.0.9"), ("fd00::9", "10.0.0.9")),
    ],
)
@simulated
async def test_the_node_has_two_addresses_only_if_both_are_given(world, monkeypatch, given, expected):
    monkeypatch.setattr(world.host.machine, "addresses", lambda: ["10.0.0.1", "fd00::1"])
    world.configure(node_ips=given)
    assert describe_node(world.settings.value, world.host).ips == expected


def from_api(**spec):
    metadata = {"uid": "1", "annotations": {"kubernetes.io/config.source": "api"}}
    return pod_from_api(manifest("web", metadata, **spec))


def test_only_a_no_execute_taint_keeps_a_pod_out_and_never_a_static_one():
    def refusal(pod, effect="NoExecute"):
        rejection = admit(
            pod, AdmittedPods(), replace(NODE, taints=(Taint("busy", effect, "yes"),)), Settings()
        )
        return rejection.reason if rejection else None

    assert refusal(from_api()) == "TaintToleration"
    assert refusal(from_api(tolerations=[{"key": "busy", "value": "no"}])) == "TaintToleration"
    assert refusal(from_api(tolerations=[{"key": "busy", "value": "yes"}])) is None
    assert refusal(from_api(), "NoSchedule") is None
    assert refusal(make_pod("web")) is None


def test_an_extended_resource_is_counted_if_the_node_lists_it():
    one, other = (make_pod(n, containers=[container(resources={"limits": {"a.io/gpu": 1}})]) for n in "ab")
    node = replace(NODE, allocatable=ROOM | {"a.io/gpu": 1})
    assert admit(one, AdmittedPods(), node, Settings()) is None
    assert admit(one, AdmittedPods([other]), node, Settings()).reason == "OutOfa.io/gpu"
    assert reason(one, other) is None


def test_a_trust_bundle_needs_its_gate():
    sources = [{"clusterTrustBundle": {"name": "roots", "path": "ca"}}]
    pod = from_api(volumes=[{"name": "v", "projected": {"sources": sources}}])
    assert reason(pod) == "UnsupportedFeature"
    assert reason(pod, gates=frozenset({"ClusterTrustBundleProjection"})) is None
