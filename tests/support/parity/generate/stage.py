"""What generated cases need of a lab.

with started(agent, api_server_flags=API_SERVER_FLAGS, **LAB_OPTIONS) as side:
    prepare(side, cases)      before the agent starts, and again for any later cases
    bind_claims(side, case)   after the case's objects have been made, and before its pod
    start_driver(side, cases) once the agent runs
"""

import json
import os
import stat

from nodeagent.cluster.storage.csi_node import CSI_NODES
from tests.support.claims import DRIVER
from tests.support.csi_driver import SampleDriver
from tests.support.parity.generate import gated

_UNUSED = ("apps/v1", "batch/v1", "autoscaling/v1", "autoscaling/v2", "flowcontrol.apiserver.k8s.io/v1")
_GATES = ("ImageVolume", "ClusterTrustBundle", "ClusterTrustBundleProjection", *gated.GATES)
API_SERVER_FLAGS = (
    "--feature-gates=" + ",".join(f"{gate}=true" for gate in _GATES),
    # The rest only saves CPU.
    "--runtime-config=certificates.k8s.io/v1beta1=true," + ",".join(f"{group}=false" for group in _UNUSED),
    "--enable-priority-and-fairness=false",
    "--audit-log-path=",
)
LAB_OPTIONS = {"new_runc": True}  # for user namespaces

HOST_FOLDERS = "/run/parity"  # private to the lab
RESOLV_CONF = "/etc/kubernetes/resolv.conf"
SECCOMP_PROFILE = "profiles/allow.json"
_SPARE_PROC = "/run/spare-proc"
_RESOLVER = """\
# a comment
nameserver 10.250.0.2
nameserver 10.250.0.53 ; another
search old.example
search corp.example lab.example.
options ndots:2 edns0
options timeout:1
"""


def folder_of(case_name):
    return f"{HOST_FOLDERS}/{case_name}"


def prepare(side, cases):
    lab = side.lab
    # The kernel lets a user namespace mount a /proc only where one is in full view, and the lab's is not.
    if not lab.path(_SPARE_PROC).exists():
        lab.run("mount", "--mkdir", "-t", "proc", "proc", _SPARE_PROC)
    lab.write(RESOLV_CONF, _RESOLVER)
    for name in ("a <b>.log", "inner/c.log"):
        lab.write(f"/var/log/staged/{name}", "a line of the node's\n")
    lab.write(f"/var/lib/kubelet/seccomp/{SECCOMP_PROFILE}", json.dumps({"defaultAction": "SCMP_ACT_ALLOW"}))
    for case in cases:
        folder = lab.path(folder_of(case.name))
        if folder.exists():
            continue
        for name in ("folder", "claimed"):
            (folder / name / "inner").mkdir(parents=True)
            (folder / name / "inner" / "note").write_text("from the node\n")
        (folder / "file").write_text("a file of the node\n")
        (folder / "link").symlink_to("folder")
        os.mknod(folder / "socket", stat.S_IFSOCK | 0o600)
        os.mknod(folder / "null", stat.S_IFCHR | 0o600, os.stat(os.devnull).st_rdev)


def bind_claims(side, case):
    """What the controller manager would do."""
    for claim in (each for each in case.objects if each["kind"] == "PersistentVolumeClaim"):
        name, volume = claim["metadata"]["name"], claim["spec"]["volumeName"]
        path = f"/api/v1/namespaces/{case.name}/persistentvolumeclaims/{name}"
        modes, size = claim["spec"]["accessModes"], claim["spec"]["resources"]["requests"]
        bound = {"phase": "Bound", "accessModes": modes, "capacity": size}
        uid = side.cluster.patch(f"{path}/status", {"status": bound})["metadata"]["uid"]
        if any(
            (each["kind"], each["metadata"]["name"]) == ("PersistentVolume", volume) for each in case.objects
        ):  # shrinking may have taken it
            reference = {"namespace": case.name, "name": name, "uid": uid}
            side.cluster.patch(f"/api/v1/persistentvolumes/{volume}", {"spec": {"claimRef": reference}})


def ephemeral_claims(case):
    volumes = (volume for volume in case.pod["spec"].get("volumes", ()) if "ephemeral" in volume)
    return [f"{case.pod['metadata']['name']}-{volume['name']}" for volume in volumes]


def start_driver(side, cases):
    if any(DRIVER in json.dumps([case.pod, case.objects]) for case in cases):
        SampleDriver(side.lab, side.cluster, tokenRequests=[{"audience": "vault"}]).start()
        side.cluster.wait_for(
            f"{CSI_NODES}/{side.lab.options.hostname}", lambda found: found["spec"]["drivers"]
        )
