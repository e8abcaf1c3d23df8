"""Pods whose results were recorded from the real kubelet come out the same."""

import json
from pathlib import Path

import pytest
import yaml

from nodeagent.testing import LabAgent, wait_until

CASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parents[1] / "cases" / "pods").glob("*.json"))
}


def name_in(manifest):
    return yaml.safe_load(manifest)["metadata"]["name"]


def at(value, path):
    """A number indexes a list, and a word picks the item of that type."""
    for step in path.split("."):
        if isinstance(value, list):
            by_key = {item.get("type"): item for item in value} | {
                str(n): item for n, item in enumerate(value)
            }
            value = by_key.get(step)
        elif value is not None:
            value = value.get(step)
    return value


def differences(agent, case):
    pod = agent.pod(name_in(case["manifest"]))
    wrong = {path: at(pod, path) for path, expected in case["expect"].items() if at(pod, path) != expected}
    if log := case.get("log"):
        output = agent.output(pod, log["container"]) if pod else ""
        wrong |= {text: output for text in log["contains"] if text not in output}
    return wrong


@pytest.fixture(scope="module")
def outcomes(lab):
    """Case -> what still differed when time ran out. A state need not last, so all are watched at once."""
    agent = LabAgent(lab).start()
    for given in (case["given"] for case in CASES.values() if "given" in case):
        lab.add_manifest(given["file"], given["manifest"])
        agent.wait_for_pod(name_in(given["manifest"]))
    for case in CASES.values():
        lab.add_manifest(case["file"], case["manifest"])
    wrong = dict.fromkeys(CASES, "not looked at")

    def all_have_held():
        wrong.update({name: differences(agent, CASES[name]) for name in CASES if wrong[name]})
        return not any(wrong.values())

    try:
        wait_until(all_have_held, "every case", max(case["within_s"] for case in CASES.values()))
    except AssertionError as error:
        print(error)  # each test reports its own case
    return wrong


@pytest.mark.parametrize("name", CASES)
def test_the_pod_comes_out_as_under_the_kubelet(outcomes, name):
    assert outcomes[name] == {}
