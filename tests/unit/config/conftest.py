from pathlib import Path

import pytest

from nodeagent.cli.main import main
from tests.support.config import HEADER

NO_WEBHOOKS = "authentication: {webhook: {enabled: false}}\nauthorization: {mode: AlwaysAllow}\n"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes drop-ins, and a --config file if given, each from line 3. Returns the flags that name them."""
    monkeypatch.chdir(tmp_path)

    def write(drop_ins=None, config=None):
        Path("d").mkdir(exist_ok=True)
        for name, text in ({"10.conf": drop_ins} if isinstance(drop_ins, str) else drop_ins or {}).items():
            Path("d", name).write_text(f"{HEADER}{text}\n")
        if config is None:
            return ["--config-dir=d"]
        Path("config.yaml").write_text(f"{HEADER}{config}\n{NO_WEBHOOKS}")
        return ["--config=config.yaml", "--config-dir=d"]

    return write


@pytest.fixture
def run(capsys):
    def run(*argv):
        status = main(["config", *argv])
        return status, *capsys.readouterr()

    return run
