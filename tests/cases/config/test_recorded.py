"""nodeagent reaches the results recorded from the real kubelet."""

import functools
import json
from pathlib import Path

import pytest

from nodeagent.cli.main import main
from nodeagent.config.load import load
from nodeagent.config.rules.tolerated import KUBELET_WOULD_REFUSE
from nodeagent.model.problem import Refusal
from tests.support.config import HEADER, STANDALONE
from tests.support.parity.configs.layout import add_given_files, lay_out

HERE = Path(__file__).parent
CASES = sorted(HERE.glob("*.json"))
PROBES = (HERE / "probes/probes.jsonl").read_text().splitlines()


def read_case(text, root):
    return json.loads(text.replace("{root}", str(root)).replace("{header}", json.dumps(HEADER)[1:-1]))


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    return tmp_path


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_commands_agree_with_the_kubelet(path, root, capsys):
    case = read_case(path.read_text(), root)
    if case.get("given"):
        add_given_files(root)
    argv = lay_out(case, root) + case["flags"]
    if case.get("refused", {}).get("tolerated"):
        (warning,) = (text for text in map(str, load(argv).warnings) if KUBELET_WOULD_REFUSE in text)
        assert [word for word in case["refused"]["mentions"] if word not in warning] == []
        assert main(["config", "check", "--offline", *argv]) == 1
        return
    if "refused" in case:
        assert main(["config", "check", *argv]) == 1
        message = capsys.readouterr().err
        assert [word for word in case["refused"]["mentions"] if word not in message] == []
        return
    assert main(["config", "check", "--offline", *argv]) == 0
    capsys.readouterr()
    assert main(["config", "show", "-o", "json", *argv]) == 0
    shown = json.loads(capsys.readouterr().out)["kubeletconfig"]
    assert {name: functools.reduce(dict.get, name.split("."), shown) for name in case["expect"]} == case[
        "expect"
    ]


@pytest.mark.parametrize("line", PROBES, ids=range(1, len(PROBES) + 1))
def test_whole_configz_agrees_with_the_kubelet(line, root):
    probe = read_case(line, root)
    has_config = "config" in probe
    argv = lay_out(probe, root) + (STANDALONE if has_config else []) + probe.get("flags", [])
    if probe.get("refused"):
        with pytest.raises(Refusal):
            load(argv)
        return
    usual = json.loads(
        (HERE / f"probes/configz-{'with' if has_config else 'without'}-config.json").read_text()
    )
    changed = usual["kubeletconfig"] | probe["changes"]
    assert load(argv).configz == {"kubeletconfig": {k: v for k, v in changed.items() if v is not None}}
