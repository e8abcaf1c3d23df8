import re
from collections import Counter

import msgspec
import pytest

from nodeagent.model.quantity import to_millis
from tests.support.parity import generate, steering
from tests.support.parity.case import PodCase
from tests.support.parity.generate import stage
from tests.support.parity.generate.fields import EXCUSED

SIZE = 40


@pytest.fixture(scope="module")
def batches():
    return [generate.batch(seed, SIZE) for seed in range(25)]


def text_of(value):
    return msgspec.json.encode(value).decode()


def containers_of(case):
    return [*case.pod["spec"].get("initContainers", ()), *case.pod["spec"]["containers"]]


def test_every_supported_field_is_reached_or_excused(batches):
    missed = generate.coverage([case for batch in batches for case in batch.cases]).missed
    assert missed - EXCUSED.keys() == set(), "draw these in tests/support/parity/generate/"
    assert EXCUSED.keys() - missed == set(), "these need no excuse"


def test_coverage_counts_only_what_is_set():
    pod = {"spec": {"containers": [{"name": "main", "tty": True}], "schedulerName": "ignored"}}
    found = generate.coverage([PodCase("one", pod)])
    assert found.reached == {"Pod.spec", "PodSpec.containers", "Container.name", "Container.tty"}
    assert {"Container.stdin", "KeyToPath.mode"} <= found.missed


def test_a_seed_always_gives_the_same_batch(batches):
    assert text_of(generate.batch(3, SIZE)) == text_of(batches[3]) != text_of(batches[4])


def test_no_two_cases_share_a_port_on_the_node(batches):
    for batch in batches:
        numbers = ({*map(int, re.findall(r"\b\d{5}\b", text_of(case)))} for case in batch.cases)
        users = Counter(port for own in numbers for port in own if port in steering.HOST_PORTS)
        assert max(users.values(), default=1) == 1


def test_the_pods_that_could_fit_alone_fit_together(batches):
    def millicores(part):
        amounts = part.get("resources", {})
        return to_millis((amounts.get("limits", {}) | amounts.get("requests", {})).get("cpu", "0"))

    for batch in batches:
        asked = (sum(map(millicores, (case.pod["spec"], *containers_of(case)))) for case in batch.cases)
        assert sum(amount for amount in asked if amount < 10**9) < 1500


def test_a_pod_reaches_only_its_own_folder_of_the_node(batches):
    paths = [
        (path, case.name)
        for batch in batches
        for case in batch.cases
        for path in re.findall(r'"(?:hostPath|local)":\{"path":"([^"]*)"', text_of(case))
    ]
    assert paths
    assert all(path.startswith(f"{stage.folder_of(name)}/") and ".." not in path for path, name in paths)
