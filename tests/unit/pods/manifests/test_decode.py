import contextlib
import copy
import json
import random
from pathlib import Path

import pytest
import yaml

from nodeagent.documents import parse_first_document
from nodeagent.model.pod import EnvVar
from nodeagent.model.problem import Refusal
from nodeagent.pods.manifests.decode import pod_from_api, pod_from_json, read_static_pod, static_pod
from nodeagent.pods.manifests.findings import MAX_PROBLEMS
from tests.support.pods import NODE_NAME, SEEN, container, make_pod, manifest

HERE = Path(__file__).parent
WEB = """\
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: main
    image: localhost/busybox:1
"""


def read(content, node=NODE_NAME, seen=SEEN):
    data = content.encode() if isinstance(content, str) else content
    return read_static_pod(parse_first_document(data, "web.yaml"), "web.yaml", node, seen)


def warnings(content):
    return [str(problem) for problem in read(content)[1]]


def refusal(content):
    with pytest.raises(Refusal) as caught:
        read(content)
    return str(caught.value)


def test_metadata_and_spec_are_shown_as_the_kubelet_shows_them():
    recorded = json.loads((HERE / "defaults.kubelet.json").read_text())
    annotations = recorded["metadata"]["annotations"]
    pod, _ = read((HERE / "defaults.yaml").read_text(), "test-node", annotations["kubernetes.io/config.seen"])
    recorded["metadata"]["uid"] = annotations["kubernetes.io/config.hash"] = pod.uid
    assert json.loads(bytes(pod.spec_json)) == recorded["spec"]
    assert json.loads(bytes(pod.metadata_json)) == recorded["metadata"]


def test_a_recorded_pod_comes_back_equal():
    pod, _ = read((HERE / "defaults.yaml").read_text())
    assert pod_from_json(pod.metadata_json, pod.spec_json, pod.source) == pod


@pytest.mark.parametrize("spec", [b"{", b"[]", b'{"containers": 1}'])
def test_a_damaged_record_is_refused(spec):
    with pytest.raises(Refusal):
        pod_from_json(make_pod("web").metadata_json, spec, "web.yaml")


def test_the_uid_never_changes_between_releases():
    assert read(WEB)[0].uid == "3eedf7f026b819d2073be3664852ff66"


@pytest.mark.parametrize(
    "variant",
    [
        WEB.replace("\n", "\r\n"),
        WEB.encode("utf-8-sig"),
        WEB.encode("utf-16"),
        f"# a comment\n---\n{WEB}\n\n---\n",
        json.dumps(yaml.safe_load(WEB), indent="\t", sort_keys=True),
        "---\n" + yaml.safe_dump(yaml.safe_load(WEB), default_flow_style=True),
    ],
)
def test_another_way_to_save_a_manifest_gives_the_same_pod(variant):
    assert read(variant) == read(WEB)


def test_another_value_or_node_gives_another_uid():
    pods = [read(WEB), read(WEB.replace(":1", ":2")), read(WEB, node="other")]
    assert len({pod.uid for pod, _ in pods}) == 3


def test_a_uid_in_the_manifest_holds_with_a_warning():
    pod, (warning,) = read(WEB.replace("name: web", "name: web\n  uid: my-uid"))
    assert pod.uid == pod.metadata.annotations["kubernetes.io/config.hash"] == "my-uid"
    assert (warning.line, warning.field) == (5, "metadata.uid")


def test_a_manifest_cannot_pass_for_a_pod_from_the_api():
    assert make_pod("web", {"annotations": {"kubernetes.io/config.source": "api"}}).is_static


@pytest.mark.parametrize(
    ("image", "policy"),
    [
        ("a", "Always"),
        ("a:latest", "Always"),
        ("host:5000/a", "Always"),
        ("a:latest@sha256:00", "Always"),
        ("host:5000/a:1", "IfNotPresent"),
        ("a@sha256:00", "IfNotPresent"),
    ],
)
def test_the_pull_policy_follows_the_tag(image, policy):
    assert make_pod("web", containers=[container(image=image)]).spec.containers[0].image_pull_policy == policy


def test_a_zero_stays_only_where_the_api_can_tell_it_from_nothing():
    probe = {"tcpSocket": {"port": 1}, "periodSeconds": 0}
    main = container(livenessProbe=probe, securityContext={"runAsUser": 0, "allowPrivilegeEscalation": False})
    spec = make_pod("web", containers=[main], terminationGracePeriodSeconds=0).spec
    assert spec.termination_grace_period_seconds == 0
    assert spec.containers[0].security_context.run_as_user == 0
    assert spec.containers[0].security_context.allow_privilege_escalation is False
    assert spec.containers[0].liveness_probe.period_seconds == 10


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "    comand: [a]",
            "spec.containers[0].comand: no such field, so it is ignored. Did you mean command?",
        ),
        ("    Command: [a]", "Did you mean command?"),
        ("    hostNetwork: true", "It is a field of spec: check the indentation."),
        ("    image: b", "spec.containers[0].image: is written twice"),
        ("    resources: {limits: {memory: 64m}}", "Did you mean 64Mi?"),
        ("  schedulerName: mine", "spec.schedulerName: has no effect. The scheduler acts on it."),
        ("  hostnameOverride: a", "while the feature gate HostnameOverride is off"),
        ("  nodeName: other", "a static pod runs on this node"),
    ],
)
def test_what_the_kubelet_passes_over_gets_a_warning_with_its_line(line, expected):
    (warning,) = warnings(f"{WEB}{line}\n")
    assert warning.startswith("web.yaml:9: ") and expected in warning


def test_the_empty_fields_that_kubectl_writes_get_no_warning():
    assert (
        warnings(WEB.replace("  name: web", "  name: web\n  creationTimestamp: null") + "status: {}\n") == []
    )


def test_a_misspelling_is_named_beside_the_error_that_it_causes():
    text = refusal(WEB.replace("image:", "imge:"))
    assert "web.yaml:7: spec.containers[0].image: a value is required" in text
    assert "web.yaml:8: spec.containers[0].imge: no such field, so it is ignored. Did you mean image?" in text


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "the file is empty"),
        (f'{WEB}  priority: "1"', "without quotes"),
        ("some notes", "not a manifest"),
        ("apiVersion: apps/v1\nkind: Deployment", "web.yaml:2: kind: only a Pod can run"),
        ("apiVersion: extensions/v1beta1\nkind: DaemonSet", "the spec from spec.template"),
        ("apiVersion: v1\nkind: List\nitems: []", "each pod in a file of its own"),
        ("apiVersion: v1\nkind: PodList\nitems: []", "each pod in a file of its own"),
        (WEB.replace("v1", "v1beta3"), "web.yaml:1: apiVersion: Kubernetes 1.34 has no Pod in 'v1beta3'"),
        (
            f"{WEB}    args: [8080]",
            "web.yaml:9: spec.containers[0].args[0]: cannot be a number. Put it in quotes.",
        ),
        (f"{WEB}    resources: {{limits: {{memory: 64MB}}}}", "'64MB' is not a quantity. Write 64Mi."),
    ],
)
def test_a_rejection_names_line_cause_and_remedy(content, expected):
    assert expected in refusal(content)


def test_problems_are_few_short_and_printable():
    junk = {f"\x1b[2J{index}" * 100: 1 for index in range(200)}
    with pytest.raises(Refusal) as caught:
        make_pod("web", nodeSelector=dict.fromkeys(junk, "a"), **junk)
    assert len(caught.value.problems) == 2 * MAX_PROBLEMS
    assert all(str(each).isprintable() and len(str(each)) < 500 for each in caught.value.problems)


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"volumes": [{"name": "a", "fc": {}}]}, "spec.volumes[0].fc"),
        ({"volumes": [{"name": "a", "emptyDir": {"medium": "Tape"}}]}, "emptyDir.medium"),
    ],
)
def test_what_we_cannot_give_is_noted_for_admission(spec, field):
    (note,) = make_pod("web", **spec).unsupported
    assert field in note


def test_a_variable_from_a_gated_source_is_empty():
    source = {"fileKeyRef": {"volumeName": "v", "path": "p", "key": "k"}}
    pod = make_pod("web", containers=[container(env=[{"name": "A", "valueFrom": source}])])
    assert pod.spec.containers[0].env == (EnvVar("A"),)


def test_a_refused_field_that_asks_for_nothing_is_fine():
    assert make_pod("web", hostUsers=True, resources={}, overhead={}).unsupported == ()


def test_a_pod_from_the_api_skips_the_steps_for_static_pods():
    pod = pod_from_api(manifest("web", {"uid": "1"}, serviceAccountName="robot"))
    assert (pod.metadata.name, pod.metadata.annotations) == ("web", {})
    assert pod.spec.service_account_name == "robot"


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def test_any_value_anywhere_gives_a_pod_that_can_be_recorded_or_a_refusal():
    original = yaml.safe_load((HERE / "defaults.yaml").read_text())
    values = [None, "", "x", "\ud800", 0, -1, 2**64, 1.5, True, False, [], [None], [[]], {}, {"x": None}]
    chance, accepted = random.Random(1), 0
    for _ in range(400):
        mapping = copy.deepcopy(original)
        parent, key = chance.choice(list(places(mapping)))
        parent[key] = chance.choice(values)
        pod = None
        with contextlib.suppress(Refusal):
            pod = static_pod(mapping, "web.yaml", NODE_NAME, SEEN)
        if pod:
            accepted += 1
            assert pod_from_json(pod.metadata_json, pod.spec_json, pod.source) == pod
    assert 0 < accepted < 400


@pytest.mark.parametrize(
    "source",
    [
        {"csi": {"driver": "example.com", "fsType": "", "readOnly": False}},
        {"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": ""}}}},
        {"fc": {"lun": 0}},
    ],
)
def test_a_volume_keeps_the_empty_values_that_the_api_tells_from_unset_ones(source):
    mapping = manifest("web")
    mapping["metadata"]["uid"] = "uid"
    mapping["spec"]["volumes"] = [{"name": "data"} | source]
    pod = pod_from_json(json.dumps(mapping["metadata"]), json.dumps(mapping["spec"]), "api")
    assert json.loads(bytes(pod.spec_json))["volumes"] == mapping["spec"]["volumes"]
