"""--version, by the name of the program."""

import pytest

from nodeagent import KUBELET_VERSION, __version__
from nodeagent.cli.main import main


@pytest.mark.parametrize(
    ("program", "flag", "start"),
    [
        ("/usr/bin/nodeagent", "--version=raw", f"nodeagent {__version__}, standing in for"),
        ("/usr/bin/kubelet", "--version", f"Kubernetes {KUBELET_VERSION}\n"),
        ("kubelet", "--version=raw", 'version.Info{Major:"1", Minor:"34", EmulationMajor:"", '),
    ],
)
def test_under_the_kubelets_name_it_answers_as_the_kubelet(monkeypatch, capsys, program, flag, start):
    monkeypatch.setattr("sys.argv", [program, flag])
    assert main() == 0
    printed = capsys.readouterr().out
    assert printed.startswith(start) and KUBELET_VERSION in printed
