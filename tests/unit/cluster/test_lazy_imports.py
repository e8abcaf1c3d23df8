"""Pay only for what is used."""

import subprocess
import sys


def loaded_by(module, *prefixes):
    script = f"import sys, {module}; print(*sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    return [name for name in names if name.startswith(prefixes)]


def test_a_standalone_daemon_loads_no_cluster_code():
    assert loaded_by("nodeagent.agent.daemon", "nodeagent.cluster", "nodeagent.sim") == []


def test_only_the_real_api_server_needs_the_http_client():
    ours = loaded_by("nodeagent.agent.cluster", "nodeagent.cluster.api.", "cryptography")
    assert "nodeagent.cluster.api.client" in ours
    assert not {"nodeagent.cluster.api.transport", "cryptography"} & set(ours)
