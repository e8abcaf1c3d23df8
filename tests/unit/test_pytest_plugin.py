"""What the package adds to other people's test runs."""

import subprocess
import sys

THEIRS = """
import sys

def test_little_is_loaded(request):
    ours = {name for name in sys.modules if name.startswith("nodeagent")}
    assert ours == {"nodeagent", "nodeagent.testing", "nodeagent.testing.plugin"}
    assert not {"aiohttp", "grpc", "msgspec", "psutil"} & sys.modules.keys()

def test_a_fixture_is_there_and_says_what_it_lacks(nodeagent_fleet):
    pass
"""


def test_the_fixtures_come_with_the_package_and_load_nothing_until_they_are_used(tmp_path):
    (tmp_path / "test_theirs.py").write_text(THEIRS)
    command = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:hypothesispytest"]
    done = subprocess.run(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert "1 passed, 1 skipped" in done.stdout and "a private cluster needs" in done.stdout, done.stdout
