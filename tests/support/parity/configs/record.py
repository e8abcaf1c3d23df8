"""Saves the kubelet's result as a case of tests/cases/config."""

import hashlib
import json

from tests.support.machine import ROOT
from tests.support.parity.configs import play

FOLDER = ROOT / "tests" / "cases" / "config"


def record(case, kubelet, mismatch, version, folder=FOLDER):
    """Returns the file; None if the mismatch is not one that `nodeagent config` could show."""
    aspect, *path = mismatch.path.split("/")
    if aspect == "configz" and path:
        about = f"What /configz shows for {path[0]}."
        result = {"expect": {path[0]: kubelet["configz"].get(path[0])}}
    elif aspect == "start" and kubelet["outcome"] == "starts":
        about, result = "The kubelet starts.", {"expect": {}}
    elif aspect == "start" and kubelet["outcome"] == "refuses":
        about, result = "The kubelet refuses to start.", {"refused": {"mentions": []}}
    else:
        return None
    given = {"given": True} if "given" in json.dumps(case) else {}
    text = json.dumps({"about": about, **case, **given, "kubelet": version, **result}, indent=1)
    name = f"found-{hashlib.sha256(json.dumps(case).encode()).hexdigest()[:8]}.json"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text.replace(play.ROOT, "{root}") + "\n")
    return folder / name
