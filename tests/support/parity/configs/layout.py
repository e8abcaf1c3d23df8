"""Puts a case of tests/cases/config on disk."""

import base64
import functools
import json

from nodeagent.lab.cluster_files import API_PORT
from tests.support.certificates import Authority


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else base64.b64decode(content["base64"]))


def at_root(case, root):
    return json.loads(json.dumps(case).replace("{root}", str(root)))


def lay_out(case, root, seen_as=None):
    """Returns the flags that name the files. `seen_as` is where the agent finds `root`."""
    argv = []
    if case.get("config") is not None:
        write(root / "config.yaml", case["config"])
        argv += ["--config", f"{seen_as or root}/config.yaml"]
    if case.get("dropins") is not None:
        (root / "conf.d").mkdir()
        argv += ["--config-dir", f"{seen_as or root}/conf.d"]
        for name, content in case["dropins"].items():
            write(root / "conf.d" / name, content)
    for name, target in case.get("symlinks", {}).items():
        (root / "conf.d" / name).parent.mkdir(exist_ok=True)
        (root / "conf.d" / name).symlink_to(target)
    return argv


def add_given_files(root):
    """What a case may name, as given/NAME from its own folder and from the working directory, cwd."""
    for name, content in given_files().items():
        write(root / "given" / name, content)
    (root / "cwd").mkdir(exist_ok=True)
    (root / "cwd" / "given").symlink_to("../given")


@functools.cache
def given_files():
    authority = Authority()
    cluster = {"server": f"https://127.0.0.1:{API_PORT}", "insecure-skip-tls-verify": True}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": {"client-certificate": "client.pem", "client-key": "client.pem"}}],
    }
    return {
        "ca.pem": authority.pem.decode(),
        "server.pem": authority.issue("lab").decode(),
        "client.pem": authority.issue("system:node:lab").decode(),
        "broken.pem": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
        "plain.txt": "plain text\n",
        "kubeconfig": json.dumps(kubeconfig),
    }
