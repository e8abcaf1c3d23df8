"""`scripts/parity configs` finds a difference that is there, and knows what the kubelet can be told."""

import argparse
import json
import re

from nodeagent.config.fields import FLAGS
from nodeagent.config.gates import enabled_gates
from tests.support.parity import configs
from tests.support.parity.configs import choices
from tests.support.parity.configs.twins import kubelet_says
from tests.support.parity.side import KUBELET, started


def run(*arguments):
    configs.add_arguments(parser := argparse.ArgumentParser())
    return configs.run(parser.parse_args(arguments))


def test_a_planted_difference_is_found_shrunk_and_saved(tmp_path, capsys):
    assert run("--seed=0", "--count=1") == 0
    assert run("--seed=0", "--count=1", "--plant=wrong-default", f"--save={tmp_path}") == 1
    assert "configz/iptablesDropBit" in capsys.readouterr().out
    (saved,) = [json.loads(path.read_text()) for path in tmp_path.iterdir()]
    assert saved["expect"] == {"iptablesDropBit": 15}
    assert len(saved["flags"]) <= 3


def test_our_flags_are_the_kubelets():
    theirs = re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", kubelet_says("--help"))
    assert set(theirs) == set(FLAGS) - set(choices.OURS_ONLY)


def test_our_feature_gates_and_their_defaults_are_the_kubelets():
    with started(KUBELET, cluster=False) as side:
        page = side.start().get("/metrics").text
    theirs = dict(re.findall(r'kubernetes_feature_enabled{name="(\w+)".*} (\d)', page))
    assert set(theirs) == {*choices.FREE_GATES, *choices.LOCKED_GATES}
    assert {name for name, value in theirs.items() if value == "1"} == enabled_gates({})
