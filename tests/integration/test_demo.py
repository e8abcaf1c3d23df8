"""scripts/demo, as the README has it run."""

import subprocess

from tests.support.machine import ROOT, require_lab


def test_the_tour_explains_a_failing_pod_and_plays_a_scenario():
    require_lab()
    done = subprocess.run([ROOT / "scripts/demo", "--once"], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    why, _, simulation = done.stdout.partition("$ nodeagent why broken")[2].partition("$ nodeagent simulate")
    assert "exited with code 3" in why
    assert "cannot open /etc/app.conf" in why
    assert "Removed registry.example/shop:v1" in simulation
