from pathlib import Path

import pytest

from nodeagent.documents import parse_first_document
from nodeagent.model.problem import Refusal
from nodeagent.pods.manifests.decode import static_pod
from tests.support.pods import NODE_NAME, SEEN, container, make_pod, manifest

CASES = parse_first_document(Path(__file__).with_name("validation.yaml").read_bytes(), "cases").value


def manifest_of(case, name="web"):
    pod = manifest(name, case.get("metadata"), volumes=[{"name": "v"}])
    pod["spec"]["containers"] = [container(**case.get("container", {}))]
    pod["spec"] |= case.get("spec", {})
    return pod


@pytest.mark.parametrize("case", [case for case in CASES if "field" in case], ids=lambda case: case["field"])
def test_what_the_kubelet_rejects_is_rejected_with_field_and_remedy(case):
    with pytest.raises(Refusal) as refusal:
        static_pod(manifest_of(case), "web.yaml", NODE_NAME, SEEN)
    problem = refusal.value.problems[0]
    assert problem.field.endswith(case["field"])
    assert problem.source == "web.yaml" and problem.remedy


@pytest.mark.parametrize("case", [case for case in CASES if "field" not in case])
def test_what_the_kubelet_accepts_is_accepted(case):
    assert static_pod(manifest_of(case), "web.yaml", NODE_NAME, SEEN).unsupported == ()


@pytest.mark.parametrize("uid", ["../../etc", "..", "a/b", "a_b", "a\0", "a\n"])
def test_a_uid_that_cannot_name_a_folder_is_rejected(uid):
    with pytest.raises(Refusal, match=r"metadata\.uid"):
        make_pod("web", {"uid": uid})


def test_a_name_too_long_for_the_log_folder_is_rejected():
    longest = 255 - len(f"default_-{NODE_NAME}_") - 32
    make_pod("a" * longest)
    with pytest.raises(Refusal, match="Shorten it by 1 "):
        make_pod("a" * (longest + 1))
