"""Manifests as people handle them, and admission, on real containerd."""

import json

import pytest
import yaml

from nodeagent.testing import LabAgent, pod, wait_until

FOLDER = "/etc/kubernetes/manifests"


@pytest.fixture(scope="module")
def agent(lab):
    agent = LabAgent(lab).start()
    yield agent
    agent.stop()


def container_id(agent, name):
    return agent.wait_for_pod(name)["status"]["containerStatuses"][0]["containerID"]


def rejected(agent, count):
    line = f"\nnodeagent_rejected_manifests {count}.0\n"
    wait_until(lambda: line in agent.get("/metrics").text, f"{count} rejected manifests")


def test_a_pod_outlives_a_resave_a_broken_manifest_and_a_restart(lab, agent):
    path, manifest = lab.path(f"{FOLDER}/web.yaml"), pod("web")
    path.write_text(json.dumps(manifest))
    first = container_id(agent, "web")

    backup = path.rename(f"{path}~")
    path.write_bytes(yaml.safe_dump(manifest).replace("\n", "\r\n").encode("utf-8-sig"))
    rejected(agent, 1)  # the backup
    backup.unlink()
    rejected(agent, 0)

    path.write_text("apiVersion: v1\nkind: Pod\n\tspec: {}\n")
    rejected(agent, 1)
    assert f"{FOLDER}/web.yaml:3" in agent.log
    shown = agent.cli("pods")
    assert f"{FOLDER}/web.yaml:3" in shown.stdout + shown.stderr

    agent.kill()
    agent.start()
    rejected(agent, 1)
    path.write_text(yaml.safe_dump(manifest))
    rejected(agent, 0)
    assert container_id(agent, "web") == first


def test_an_edit_wins_over_the_backup_made_before_it(lab, agent):
    path = lab.path(f"{FOLDER}/edit.yaml")
    path.write_text(yaml.safe_dump(pod("edit", "sleep 1000")))
    first = container_id(agent, "edit")
    lab.run("cp", f"{FOLDER}/edit.yaml", f"{FOLDER}/edit.yaml.bak")
    lab.run("sed", "-i", "s/1000/2000/", f"{FOLDER}/edit.yaml")
    wait_until(lambda: container_id(agent, "edit") != first, "the pod to be replaced")
    assert "sleep 2000" in agent.pod("edit")["spec"]["containers"][0]["command"][2]
    agent.wait_for_log(f"is also in {FOLDER}/edit.yaml, which wins")
    lab.run("rm", f"{FOLDER}/edit.yaml", f"{FOLDER}/edit.yaml.bak")
    agent.wait_for_no_pod("edit")


def test_a_misspelt_field_is_a_warning_and_the_pod_runs(lab, agent):
    lab.add_manifest("typo", pod("typo", container={"workdir": "/tmp"}))
    agent.wait_for_pod("typo")
    agent.wait_for_log("Did you mean workingDir?")


@pytest.mark.parametrize(
    ("phase", "reason", "fields"),
    [
        ("Failed", "OutOfcpu", {"container": {"resources": {"requests": {"cpu": "4000"}}}}),
        ("Failed", "NodeAffinity", {"nodeSelector": {"zone": "moon"}}),
        ("Pending", "UnsupportedFeature", {"hostUsers": False}),
    ],
)
def test_a_pod_that_does_not_fit_has_the_reason_and_no_containers(lab, agent, phase, reason, fields):
    name = reason.lower()
    lab.add_manifest(name, pod(name, **fields))
    status = agent.wait_for_pod(name, lambda pod: pod["status"].get("reason"))["status"]
    assert (status["phase"], status["reason"]) == (phase, reason)
    states = [each["state"] for each in status.get("containerStatuses", ())]
    assert states == ([{"waiting": {"reason": "ContainerCreating"}}] if phase == "Pending" else [])
