"""Containers start, on real containerd, while the objects behind their volumes are edited without pause."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from nodeagent.testing import pod
from nodeagent.testing.kube import DEFAULT

KEY = {"key": "fixed", "path": "folder/fixed"}
ANNOTATIONS = {"path": "all", "fieldRef": {"fieldPath": "metadata.annotations"}}
NAME = {"path": "folder/fixed", "fieldRef": {"fieldPath": "metadata.namespace"}}
VOLUMES = {
    "map": {"configMap": {"name": "edited", "items": [KEY, {"key": "other", "path": "other"}]}},
    "secret": {"secret": {"secretName": "edited", "items": [KEY, {"key": "other", "path": "other"}]}},
    "about": {"downwardAPI": {"items": [NAME, ANNOTATIONS]}},
    "mixed": {"projected": {"sources": [{"downwardAPI": {"items": [NAME]}}, {"secret": {"name": "edited"}}]}},
}
MOUNTS = [
    {"name": name, "mountPath": f"/in/{name}-{index}", "subPath": sub_path}
    for name in VOLUMES
    for index, sub_path in enumerate(("folder/fixed", "folder"))
]
READ_ALL = '[ "$(cat /in/*-0 /in/*-1/fixed)" = ' + "default" * len(MOUNTS) + " ]"


def reader(name):
    spec = pod(name, READ_ALL, {"volumeMounts": MOUNTS}, restartPolicy="Never")
    spec["spec"]["volumes"] = [{"name": each} | source for each, source in VOLUMES.items()]
    spec["spec"]["initContainers"] = [spec["spec"]["containers"][0] | {"name": "first"}]
    return spec


def test_no_edit_breaks_a_container_with_a_sub_path(cluster):
    agent = cluster.agent().start()
    cluster.wait_for_node()
    names, done = [f"job{number}" for number in range(4)], threading.Event()
    fields = {"configmaps": "data", "secrets": "stringData"}
    for kind, field in fields.items():
        data = {"fixed": "default", "other": ""}
        cluster.create(f"{DEFAULT}/{kind}", {"metadata": {"name": "edited"}, field: data})
    for name in names:
        cluster.run_pod(reader(name))

    def edit():
        for count, name in enumerate(itertools.cycle(names)):
            for kind, field in fields.items():
                cluster.patch(f"{DEFAULT}/{kind}/edited", {field: {"other": str(count)}})
            cluster.patch(f"{DEFAULT}/pods/{name}", {"metadata": {"annotations": {"count": str(count)}}})
            if done.is_set():
                break
        return count

    def has_ended(found):
        return found["status"]["phase"] in ("Succeeded", "Failed")

    with ThreadPoolExecutor() as pool:
        editing = pool.submit(edit)
        try:
            ends = [cluster.wait_for_pod(name, has_ended)["status"]["phase"] for name in names]
        finally:
            done.set()
    assert editing.result() > len(names)
    assert ends == ["Succeeded"] * len(names)
    assert "FailedMount" not in agent.log and "CreateContainerConfigError" not in agent.log
    agent.kill()
