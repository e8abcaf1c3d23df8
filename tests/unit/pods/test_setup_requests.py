import json

import pytest
from msgspec.structs import replace

from nodeagent.cri.requests import Dns, PortMapping, SecurityProfile
from nodeagent.cri.state import OWNER_LABEL, POD_UID_LABEL, Image
from nodeagent.pods.errors import SetupError
from tests.support.pod_setup import POD_IP, Bench
from tests.support.pods import make_pod
from tests.support.sim import simulated

CLUSTER = {"cluster_dns": ("10.96.0.10",), "cluster_domain": "cluster.local"}
RESOLV_CONF = (
    "\ufeffnameserver 192.0.2.53\r\n# nameserver 192.0.2.99\nsearch old.test\nsearch a.test. .\n"
    "options ndots:1 rotate\noptions ndots:2\n"
)
NODE_DNS = Dns(("192.0.2.53",), ("a.test",), ("ndots:2", "rotate"))
CLUSTER_SEARCHES = ("default.svc.cluster.local", "svc.cluster.local", "cluster.local", "a.test")
CLUSTER_DNS = Dns(("10.96.0.10",), CLUSTER_SEARCHES, ("ndots:5",))


def one(spec=None, **container):
    return make_pod("web", containers=[container], **spec or {})


def env(**values):
    return [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in values.items()
    ]


@simulated
async def test_a_pods_labels_cannot_override_its_owner_or_identity(world):
    pod = make_pod("web", {"labels": {OWNER_LABEL: "other", POD_UID_LABEL: "other", "app": "web"}})
    labels = (await (await Bench.start(world)).sandbox(pod)).labels
    assert (labels[OWNER_LABEL], labels[POD_UID_LABEL], labels["app"]) == ("/var/lib/kubelet", pod.uid, "web")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, CLUSTER_DNS),
        ({"hostNetwork": True}, NODE_DNS),
        ({"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}, CLUSTER_DNS),
        ({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.1"]}}, Dns(("192.0.2.1",))),
        (
            {
                "dnsPolicy": "Default",
                "dnsConfig": {"searches": ["a.test", "b.test"], "options": [{"name": "ndots", "value": "3"}]},
            },
            Dns(("192.0.2.53",), ("a.test", "b.test"), ("ndots:3", "rotate")),
        ),
    ],
)
@simulated
async def test_dns_policies(world, spec, expected):
    world.configure(pods=CLUSTER)
    world.files.put("/etc/resolv.conf", RESOLV_CONF)
    assert (await (await Bench.start(world)).sandbox(make_pod("web", **spec))).dns == expected


@simulated
async def test_without_cluster_dns_the_nodes_resolver_is_used_and_that_is_said_once(world):
    world.files.put("/etc/resolv.conf", RESOLV_CONF)
    bench = await Bench.start(world)
    assert [(await bench.sandbox(make_pod(name))).dns for name in "ab"] == [NODE_DNS, NODE_DNS]
    assert world.reasons() == ["MissingClusterDNS"]


@simulated
async def test_what_a_resolver_cannot_take_is_left_out_with_a_warning(world):
    servers = "".join(f"nameserver 192.0.2.{n}\n" for n in range(1, 5))
    world.files.put(
        "/etc/resolv.conf", f"{servers}search {'x' * 254} {' '.join(f'{n:099}' for n in range(40))}"
    )
    dns = (await (await Bench.start(world)).sandbox(make_pod("web", dnsPolicy="Default"))).dns
    assert (len(dns.servers), dns.searches) == (3, tuple(f"{n:099}" for n in range(20)))
    assert world.reasons() == ["DNSConfigForming", "DNSConfigForming"]


@simulated
async def test_resolv_conf_may_be_turned_off_but_not_missing(world):
    bench = await Bench.start(world)
    world.configure(pods={"resolv_conf": ""})
    assert (await bench.sandbox(make_pod("web"))).dns == Dns(("127.0.0.1",), (".",))
    world.configure(pods={"resolv_conf": "/run/none"})
    with pytest.raises(SetupError, match="resolvConf: /run/none"):
        await bench.sandbox(make_pod("web"))


@simulated
async def test_host_names_fit_the_kernel_or_are_refused(world):
    world.configure(pods=CLUSTER)
    bench, full = await Bench.start(world), {"subdomain": "sub", "setHostnameAsFQDN": True}
    assert (
        await bench.sandbox(make_pod("a" * 62))
    ).hostname == "a" * 62  # cut at the dash before the node's name
    assert (await bench.sandbox(make_pod("web", hostNetwork=True))).hostname == ""
    assert (await bench.sandbox(make_pod("web", **full))).hostname == "web-node.sub.default.svc.cluster.local"
    with pytest.raises(SetupError, match="setHostnameAsFQDN"):
        await bench.sandbox(make_pod("a" * 40, **full))


@simulated
async def test_etc_hosts_follows_a_new_address_in_the_file_that_containers_have_mounted(world):
    world.configure(pods=CLUSTER)
    bench, pod = await Bench.start(world), make_pod("web", hostname="h", subdomain="s")
    path = (await bench.container(pod)).mounts[0].host_path
    inode = world.files.info(path).inode
    await bench.container(pod, pod_ips=("10.244.0.8", "fd00::8"))
    lines = world.files.read(path).decode().splitlines()
    assert lines[7:] == [f"{ip}\th.s.default.svc.cluster.local\th" for ip in ("10.244.0.8", "fd00::8")]
    assert world.files.info(path).inode == inode


@simulated
async def test_a_sidecars_host_port_is_mapped_too(world):
    side = {"name": "side", "restartPolicy": "Always", "ports": [{"containerPort": 81, "hostPort": 8081}]}
    side["ports"].append({"containerPort": 82})
    pod = one({"initContainers": [side]}, ports=[{"containerPort": 53, "protocol": "UDP"}])
    ports = (await (await Bench.start(world)).sandbox(pod)).ports
    assert ports == (PortMapping("UDP", 53), PortMapping("TCP", 81, 8081))


@simulated
async def test_references_expand_as_in_the_kubelet(world):
    cases = {
        "$(B)": "one-two",
        "$(EARLY)": "$(LATE)",
        "$$(A)": "$(A)",
        "$$$(A)": "$one",
        "$(NOPE) $() $A $": "$(NOPE) $() $A $",
        "$(A$$": "$(A$",
        "$(A$$)": "$(A$$)",
        "$($(A))": "$($(A))",
    }
    pod = one(env=env(A="one", B="$(A)-two", EARLY="$(LATE)", LATE="three"), args=list(cases))
    assert (await (await Bench.start(world)).container(pod)).args == tuple(cases.values())


@simulated
async def test_variables_that_double_each_other_are_refused_before_they_fill_memory(world):
    pod = one(env=env(V0="x", **{f"V{n + 1}": f"$(V{n})$(V{n})" for n in range(60)}))
    with pytest.raises(SetupError, match=r"over 6 MiB.*env V\d+"):
        await (await Bench.start(world)).container(pod)


@simulated
async def test_the_downward_api_fills_variables_without_expanding_them(world):
    variables = env(
        IP={"fieldRef": {"fieldPath": "status.podIP"}},
        NOTE={"fieldRef": {"fieldPath": "metadata.annotations['note']"}},
        CORES={"resourceFieldRef": {"resource": "limits.cpu"}},
        MEGA={"resourceFieldRef": {"resource": "requests.memory", "divisor": "1M"}},
    )
    pod = one(
        {"metadata": {"annotations": {"note": "$(IP)"}}},
        env=variables,
        resources={"requests": {"memory": "20Mi"}},
    )
    config = await (await Bench.start(world)).container(pod)
    assert config.env == {"IP": POD_IP, "NOTE": "$(IP)", "CORES": "4", "MEGA": "21"}


@simulated
async def test_a_restart_gets_its_own_log_and_message_file(world):
    bench, pod = await Bench.start(world), one(lifecycle={"preStop": {"sleep": {"seconds": 2}}})
    config = await bench.container(pod, attempt=3, annotations={"given": "yes"})
    assert config.log_path == "main/3.log"
    assert config.mounts[-1].host_path == bench.paths(pod).termination_message("main", 3)
    assert world.files.info(config.mounts[-1].host_path).mode == 0o666
    assert (config.annotations["io.kubernetes.container.restartCount"], config.annotations["given"]) == (
        "3",
        "yes",
    )
    assert json.loads(config.annotations["io.kubernetes.container.preStopHandler"]) == {
        "sleep": {"seconds": 2}
    }


@pytest.mark.parametrize(
    ("user", "image", "said"),
    [
        (None, Image("i"), "will run as root"),
        (None, Image("i", uid=0), "will run as root"),
        (None, Image("i", username="app"), "non-numeric user"),
        (0, Image("i", uid=5), "breaks non-root policy"),
    ],
)
@simulated
async def test_run_as_non_root_refuses_what_may_be_root(world, user, image, said):
    pod = one(
        {"securityContext": {"runAsNonRoot": True, "runAsUser": 9 if user == 0 else None}},
        securityContext={"runAsUser": user},
    )
    with pytest.raises(SetupError, match=said) as failure:
        await (await Bench.start(world)).container(pod, image)
    assert failure.value.reason == "CreateContainerConfigError"


@pytest.mark.parametrize(
    ("context", "image", "expected"),
    [
        ({}, Image("i"), (0, "")),
        ({"runAsNonRoot": True}, Image("i", uid=5), (5, "")),
        ({}, Image("i", username="app"), (None, "app")),
        ({"runAsUser": 0}, Image("i", username="app"), (0, "")),
    ],
)
@simulated
async def test_the_user_comes_from_the_manifest_or_else_the_image(world, context, image, expected):
    security = (await (await Bench.start(world)).container(one(securityContext=context), image)).security
    assert (security.run_as_user, security.run_as_username) == expected


@simulated
async def test_seccomp_profiles(world):
    bench = await Bench.start(world)
    local = one({"securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": "a.json"}}})
    assert (await bench.container(one())).security.seccomp == SecurityProfile("Unconfined")
    world.configure(pods={"seccomp_default": True})
    assert (await bench.container(one())).security.seccomp == SecurityProfile("RuntimeDefault")
    # Whether it exists is for the runtime to say, as under the kubelet.
    assert (await bench.container(local)).security.seccomp == SecurityProfile(
        "Localhost", "/var/lib/kubelet/seccomp/a.json"
    )


@pytest.mark.parametrize(
    "spec",
    [
        {"securityContext": {"appArmorProfile": {"type": "Localhost", "localhostProfile": "tight"}}},
        {
            "metadata": {
                "annotations": {"container.apparmor.security.beta.kubernetes.io/main": "localhost/tight"}
            }
        },
    ],
)
@simulated
async def test_apparmor_is_given_or_refused_but_never_dropped(world, spec):
    bench, machine = await Bench.start(world), world.host.machine
    with pytest.raises(SetupError, match="AppArmor is not enabled"):
        await bench.container(one(spec))
    machine.facts = replace(machine.facts, apparmor=True)
    assert (await bench.container(one(spec))).security.apparmor == SecurityProfile("Localhost", "tight")


@simulated
async def test_strict_groups_are_given_or_refused_but_never_dropped(world):
    bench, pod = await Bench.start(world), one({"securityContext": {"supplementalGroupsPolicy": "Strict"}})
    with pytest.raises(SetupError, match="supplementalGroupsPolicy"):
        await bench.sandbox(pod)
    bench.runtime.replace(replace(bench.runtime.value, supplemental_groups_policy=True))
    assert (await bench.container(pod)).security.strict_groups
