"""A fleet's file, its counts, shards and selectors."""

import pytest

from nodeagent.cli.main import main
from nodeagent.fleet.node_config import group_config
from nodeagent.fleet.plan import Shard, counts_for, renumber
from nodeagent.fleet.read import load_plan
from nodeagent.fleet.selectors import parse_selector
from nodeagent.model.node import Taint
from nodeagent.model.problem import Refusal
from nodeagent.pods.selectors import selects
from tests.support.machine import ROOT

MIB = 1 << 20
HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
DEVICE = "groups:\n- devices:\n  - driver: a\n    "


@pytest.fixture
def plan_of(tmp_path):
    def read(text):
        (tmp_path / "fleet.yaml").write_bytes(text.encode())
        return load_plan(str(tmp_path / "fleet.yaml"))

    return read


def settings_of(group, *flags):
    return group_config(group, ["--kubeconfig=/k", *flags], "/ca.crt", "").config


def test_the_shipped_file_reads_alike_with_a_bom_and_crlf(plan_of):
    text = (ROOT / "configs/fleet/fleet.yaml").read_text()
    plan = plan_of(text)
    general, gpu = plan.groups
    assert (general.count, general.zones, gpu.machine.layout) == (
        45,
        ("east", "west", "north"),
        "split-image",
    )
    assert (gpu.taints, gpu.resources) == (
        (Taint("example.com/gpu", "NoSchedule", "true"),),
        {"example.com/gpu": 8},
    )
    other = plan_of("\ufeff" + text.replace("\n", "\r\n"))
    assert (other.groups, other.images, other.rules) == (plan.groups, plan.images, plan.rules)


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("name: a\ngroup: []", 2, "Did you mean groups?"),
        ("groups:\n- count: 2\n  memory: 8GB", 3, "groups[0].memory"),
        ("groups:\n- count: -1", 2, "not a whole number"),
        ("groups:\n- count: 5000\n- name: b\n  count: 5000", 4, "at most 8191"),
        ("groups:\n- count: 1\n- count: 2", 3, "an earlier group is called sim too"),
        ("groups:\n- name: GPU_nodes", 2, "lowercase"),
        ("groups:\n- taints:\n  - a=b:NoSchedule\n  - a=b", 4, "KEY=VALUE:EFFECT"),
        ("groups:\n- labels:\n    a: two words", 3, "not a label's value"),
        ("groups:\n- labels:\n    nodeagent/fleet: x", 3, "the fleet sets"),
        ("groups:\n- labels:\n    version: 1.10", 3, "put it in quotes"),
        ("images:\n- name: my app:*\n  size: 1Gi", 2, "can fit"),
        ("groups:\n- resources:\n    gpu: 1", 3, "not an extended resource"),
        ("groups:\n- devices:\n  - count: 2", 3, "driver is missing"),
        ("groups:\n- devices:\n    driver: a", 2, "not a list"),
        ("groups:\n- devices:\n  - driver: example.com/gpu", 3, "not a driver's name"),
        ("groups:\n- devices:\n  - {driver: a, count: 128}\n  - {driver: a}", 4, "at most 128"),
        (f"{DEVICE}attributes: {{driver-version: a}}", 4, "as in driverVersion"),
        (f"{DEVICE}attributes: {{cuda: 12.10}}", 4, "put it in quotes"),
        (f"{DEVICE}attributes: {{cuda: {{version: 1.02.3}}}}", 4, "not a semantic version"),
        (f"{DEVICE}attributes: {{model: [a]}}", 4, "not an attribute's value"),
        (f"{DEVICE}attributes: {{model: {'é' * 33}}}", 4, "at most 64 bytes"),
        (f"{DEVICE}capacity: {{memory: 80GB}}", 4, "devices[0].capacity.memory"),
        (f"{DEVICE}capacity: {{{', '.join(f'c{n}: 1' for n in range(32))}}}", 3, "at most 32"),
        ("groups:\n- configDir: absent", 2, "is not a directory"),
        ("groups:\n- layout: split-image", 2, "imageDisk"),
        ("images:\n- name: a:*\n  size: 1Gi\n  present: true", 2, "without *"),
        ("images:\n- name: a\n  size: 1Gi\n  fails: 120%", 4, "30%"),
        ("pods:\n- selector: app in web", 2, "not a label selector"),
        ("pods:\n- selector: {matchExpressions: [{key: a, operator: In}]}", 2, "need values"),
        ("pods:\n- cpu: 1\n  memoryGrowth: 20Mi", 3, "not a rate"),
        ("pods:\n- runFor: 1s\n  crashAfter: 2s", 3, "Keep one"),
        ("controlPlane:\n  scheduler: [v=2]", 2, "not a flag"),
        ("groups:\n- count: 1\n  settings:\n    maxPods: many", 4, "maxPods"),
        ("name: a\nsettings:\n  imageGCHighThresholdPercent: 120", 3, "imageGCHighThresholdPercent"),
    ],
)
def test_a_mistake_names_its_line(plan_of, text, line, said):
    with pytest.raises(Refusal) as refusal:
        for group in plan_of(text).groups:
            settings_of(group)
    assert f"fleet.yaml:{line}: " in str(refusal.value) and said in str(refusal.value)


def test_a_drivers_devices_are_numbered_through_and_need_their_gate(plan_of):
    entries = (
        "{driver: a, attributes: {model: x, cores: 8, fast: true, cuda: {version: 1.2.3-rc.1}}}",
        "{driver: b}",
        "{driver: a, count: 2, capacity: {memory: 1Gi}}",
    )
    (group,) = plan_of(f"groups: [{{devices: [{', '.join(entries)}]}}]").groups
    first, _, last = group.devices["a"]
    assert first["attributes"] == {
        "index": {"int": 0},
        "model": {"string": "x"},
        "cores": {"int": 8},
        "fast": {"bool": True},
        "cuda": {"version": "1.2.3-rc.1"},
    }
    assert last == {
        "name": "device-2",
        "attributes": {"index": {"int": 2}},
        "capacity": {"memory": {"value": "1Gi"}},
    }
    assert [each["name"] for each in group.devices["b"]] == ["device-0"]
    with pytest.raises(Refusal, match="has devices, but the feature gate"):
        settings_of(group, "--feature-gates=DynamicResourceAllocation=false")


def test_settings_are_a_kubeadm_nodes_then_the_files_then_the_groups_then_the_flags(plan_of, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/10.conf").write_text(f"{HEADER}maxPods: 20\npodsPerCore: 3\n")
    plan = plan_of(
        "settings: {maxPods: 10, evictionHard: {memory.available: 1Gi}, readOnlyPort: 10255}\n"
        "groups: [{name: a}, {name: b, configDir: own, settings: {podsPerCore: 4}}]"
    )
    first, second = (settings_of(group) for group in plan.groups)
    assert (
        first.settings.pods.max_pods,
        second.settings.pods.max_pods,
        second.settings.pods.pods_per_core,
    ) == (10, 20, 4)
    assert settings_of(plan.groups[1], "--max-pods=30").settings.pods.max_pods == 30
    hard, server = first.settings.eviction.hard, first.settings.server
    assert (hard["memory.available"].text, hard["imagefs.available"].text) == ("1Gi", "15%")
    assert (server.access_review, server.token_review, server.anonymous, server.client_ca_file) == (
        True,
        True,
        False,
        "/ca.crt",
    )
    assert any("fleet.yaml:1: readOnlyPort: has no effect" in str(each) for each in first.warnings)
    assert settings_of(load_plan("").groups[0]).warnings == ()


def test_a_name_finds_its_own_entry_then_the_first_pattern_then_a_small_image(plan_of):
    plan = plan_of(
        "layers: {base: 5Mi}\nimages:\n- {name: 'nginx:*', size: 50Mi, layers: [base]}\n"
        "- {name: nginx:1, size: 1Mi, user: '0'}\n- {name: 'quay.io/*', size: 70Mi, pullTime: 500ms}"
    )

    def sizes(name):
        return [layer.size // MIB for layer in plan.image(name).layers]

    assert sizes("docker.io/library/nginx:1") == [1] and sizes("docker.io/library/nginx:2") == [5, 50]
    assert sizes("quay.io/a/b:1") == [70] and sizes("other.example/c:1") == [10]
    two, three = (plan.image(f"docker.io/library/nginx:{tag}") for tag in (2, 3))
    assert two.layers[0] == three.layers[0] and two.layers[1] != three.layers[1]
    assert (
        plan.image("docker.io/library/nginx:1").user,
        two.user,
        plan.image("quay.io/a:1").pull_seconds,
    ) == ("0", "65532", 0.5)


@pytest.mark.parametrize(
    ("counts", "total", "wanted"),
    [
        ([None], None, [10]),
        ([3], 1000, [1000]),
        ([45, 5], None, [45, 5]),
        ([45, 5], 1000, [900, 100]),
        ([1, 1, 1], 4, [2, 1, 1]),
        ([None, 5, None], 10, [3, 5, 2]),
        ([None, 5], 2, [0, 2]),
        ([0, 0], 3, [2, 1]),
        ([4, 2], 0, [0, 0]),
    ],
)
def test_a_total_is_shared_among_the_groups(plan_of, counts, total, wanted):
    entries = (
        f"{{name: g{index}{'' if count is None else f', count: {count}'}}}"
        for index, count in enumerate(counts)
    )
    assert list(counts_for(plan_of(f"groups: [{', '.join(entries)}]").groups, total).values()) == wanted


@pytest.mark.parametrize("count", [2, 3, 4, 8])
def test_each_node_is_in_one_shard_and_the_shards_are_about_even(count):
    names = [f"sim-{index}" for index in range(2000)]
    parts = [list(filter(Shard(index, count).has, names)) for index in range(count)]
    assert sorted(name for part in parts for name in part) == sorted(names)
    assert all(len(part) == pytest.approx(2000 / count, rel=0.15) for part in parts)


def test_a_node_keeps_its_number_while_others_come_and_go():
    numbers = renumber(renumber({}, ["a-0", "a-1", "b-0"]), ["a-0", "b-0", "b-1", "b-2"])
    assert [numbers[name] for name in ("a-0", "b-0", "b-1", "b-2")] == [1, 3, 2, 4]


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("a=1", True),
        ("a==2", False),
        ("a!=2, x.io/b", True),
        ("c!=1", True),
        ("a in (2, 1),!c", True),
        ("a notin (1)", False),
        ("!a", False),
        ("x.io/b=", True),
    ],
)
def test_a_selector_means_what_it_does_to_kubectl(text, holds):
    assert selects(parse_selector(text), {"a": "1", "x.io/b": ""}) == holds


@pytest.mark.parametrize("text", ["", " ", "a=1,", "a=b=c", "a in 1", "a b", "=1", "a=$", "a," * 9999])
def test_what_is_no_selector_is_refused(text):
    with pytest.raises(ValueError, match="not a label selector"):
        parse_selector(text)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--shard=0/2"], "--kubeconfig"),
        (["--nodes=9000"], "at most 8191"),
        (["--hostname-override=x"], "Use --name"),
        (["--max-podz=1"], "Did you mean --max-pods?"),
        (["--name=A B"], "lowercase"),
        (["-o", "json", "status"], "must come first"),
        (["a.yaml", "b.yaml"], "one file"),
    ],
)
def test_a_wrong_command_line_starts_nothing(capsys, words, said):
    assert main(["fleet", *words]) == 2
    assert said in capsys.readouterr().err
