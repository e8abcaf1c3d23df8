"""The parts of `scripts/parity configs` that need no lab."""

import ipaddress
import json
import os
import re

import pytest

from nodeagent.config.fields import FIELDS
from nodeagent.config.load import load
from nodeagent.lab import blueprint
from nodeagent.model.problem import Refusal
from tests.support.config import STANDALONE
from tests.support.parity.case import Mismatch
from tests.support.parity.configs import choices, compare, layout, play, record
from tests.support.parity.configs.case import CONFIG, FLAGS, Configuration, Entry
from tests.support.parity.configs.draw import draw
from tests.support.parity.configs.shrink import shrink
from tests.support.parity.configs.spell import USUAL_QUIRKS, render

STARTED = {"outcome": "starts", "listens": {"1": ["::1"]}, "answer": 200, "configz": {"a": 1}, "said": ""}


def listed_values():
    for table in (
        choices.USUAL,
        choices.RISKY,
        *choices.ACCESS,
        *choices.USUAL_GROUPS,
        *choices.RISKY_GROUPS,
    ):
        yield from ((name, value) for name, values in table.items() for value in values)


def loaded(configuration, root, monkeypatch):
    case = layout.at_root(render(configuration), root)
    layout.add_given_files(root)
    monkeypatch.chdir(root / "cwd")
    return load(layout.lay_out(case, root) + STANDALONE + case["flags"])


def test_every_setting_has_values_to_draw():
    assert set(choices.SETTINGS) - {name for name, _ in listed_values()} == set()


def test_no_value_leads_out_of_the_lab():
    allowed = (*blueprint.PRIVATE_FOLDERS, blueprint.CONTAINERD_SOCKET, "/etc/resolv.conf")
    for name, value in listed_values():
        text = json.dumps(value)
        for address in re.findall(r"\d+\.\d+\.\d+\.\d+", text):
            is_ours = address in ("0.0.0.0", blueprint.NODE_IP) or name == "podCIDR"
            assert is_ours or ipaddress.ip_address(address).is_loopback, (name, value)
        is_path = FIELDS[name].type == "path" or re.search("-(dir|file|path|hints)$|config$", name)
        for path in value.replace("{root}", play.ROOT).split(",") if is_path else ():
            assert os.path.normpath(os.path.join(play.ROOT, path)).startswith(allowed), (name, value)
        assert name != "systemCgroups" or value in ("", "/")


def test_a_seed_always_gives_the_same_case():
    assert render(draw(7)) == render(draw(7)) != render(draw(8))


def test_most_cases_are_legal_and_some_are_not(tmp_path, monkeypatch):
    refused = 0
    for seed in range(40):
        try:
            loaded(draw(seed), tmp_path / str(seed), monkeypatch)
        except Refusal:
            refused += 1
    assert 0 < refused < 20


@pytest.mark.parametrize("spelling, quirk", list(enumerate(USUAL_QUIRKS)))
def test_an_odd_spelling_says_the_same(spelling, quirk, tmp_path, monkeypatch):
    entries = (
        Entry("a.conf", "maxPods", 1234, spelling),
        Entry("a.conf", "authentication.webhook.cacheTTL", "7s", spelling),
        Entry(CONFIG, "clusterDNS", ["yes", "a: 'b'"], spelling),
        Entry(FLAGS, "--kube-reserved", {"cpu": "1m", "pid": "2"}, spelling),
    )
    configuration = Configuration(entries, {CONFIG: (quirk,), "a.conf": (quirk,)}, links=("a.conf",))
    values = loaded(configuration, tmp_path, monkeypatch).values
    names = ("maxPods", "authentication.webhook.cacheTTL", "clusterDNS", "kubeReserved")
    assert [values[name] for name in names] == [entry.value for entry in entries]


def test_shrinking_leaves_only_what_is_needed():
    needed = (Entry(CONFIG, "kubeReserved", {"cpu": "1", "pid": "2"}, 5), Entry(FLAGS, "--port", 1, 6))
    large = draw(3)
    large = Configuration(needed + large.entries, large.files | {CONFIG: ("crlf", "json")}, large.links)

    def still_differs(smaller):
        found = {entry.name: entry.value for entry in reversed(smaller.entries)}
        is_json = "json" in smaller.files.get(CONFIG, ())
        return is_json and found.get("kubeReserved", {}).get("pid") == "2" and found.get("--port") == 1

    expected = (Entry(CONFIG, "kubeReserved", {"pid": "2"}), Entry(FLAGS, "--port", 1))
    assert shrink(large, still_differs) == Configuration(expected, {CONFIG: ("json",)})


@pytest.mark.parametrize(
    "change, found",
    [
        ({"said": "other words"}, []),
        ({"outcome": "refuses", "said": "no"}, [Mismatch("start", "starts: ", "refuses: no")]),
        ({"listens": {}}, [Mismatch("listens/1", ["::1"], None)]),
        ({"answer": 403}, [Mismatch("answer", 200, 403)]),
        ({"configz": {"a": True}}, [Mismatch("configz/a", 1, True)]),
        ({"configz": {"a": 1, "b": None}}, [Mismatch("configz/b", None, None)]),
    ],
)
def test_each_aspect_is_compared(change, found):
    assert compare.mismatches(STARTED, STARTED | change) == found


def test_a_recorded_case_names_no_path_of_the_lab(tmp_path):
    case = render(Configuration((Entry(CONFIG, "staticPodPath", "pods"),), {CONFIG: ()}))
    kubelet = STARTED | {"configz": {"staticPodPath": f"{play.ROOT}/pods"}}
    path = record.record(case, kubelet, Mismatch("configz/staticPodPath", "", ""), "1.34.3", tmp_path)
    assert json.loads(path.read_text())["expect"] == {"staticPodPath": "{root}/pods"}
