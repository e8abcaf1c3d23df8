"""Pulls by the whole agent, from Debian's docker-registry."""

import base64
import json

import pytest

from nodeagent.testing import pod
from tests.support.registry import PASSWORD, PRIVATE_PORT


@pytest.fixture(scope="module")
def registry(lab):
    return lab.start_registry()


def add_pod(lab, name, image, policy):
    container = {"image": image, "imagePullPolicy": policy}
    lab.add_manifest(name, pod(name, container=container, hostNetwork=True))


def waiting_state(agent, name, *reasons):
    def state(found):
        statuses = found["status"].get("containerStatuses") or [{"state": {}}]
        return statuses[0]["state"].get("waiting", {})

    return state(agent.wait_for_pod(name, lambda found: state(found).get("reason") in reasons))


def user_of(lab, agent, name):
    container_id = agent.wait_for_pod(name)["status"]["containerStatuses"][0]["containerID"]
    return json.loads(lab.ctr("containers", "info", container_id.partition("://")[2]))["Spec"]["process"][
        "user"
    ]["uid"]


def test_only_always_follows_a_tag_that_has_moved(lab, agent, registry):
    name = registry.push("team/app:1", user="1").name
    agent.start()
    add_pod(lab, "first", name, "IfNotPresent")
    assert user_of(lab, agent, "first") == 1
    agent.wait_for_log("Successfully pulled image")

    registry.push("team/app:1", user="2")
    add_pod(lab, "cached", name, "IfNotPresent")
    assert user_of(lab, agent, "cached") == 1
    add_pod(lab, "fresh", name, "Always")
    assert user_of(lab, agent, "fresh") == 2


def test_a_pod_that_cannot_have_its_image_says_why(lab, agent, registry):
    unpulled = registry.push("team/unpulled:1").name
    add_pod(lab, "never", unpulled, "Never")
    add_pod(lab, "no-tag", f"{registry.address}/team/unpulled:2", "IfNotPresent")
    add_pod(lab, "bad-name", f"{registry.address}/Team", "IfNotPresent")
    agent.start()
    assert "pull policy of Never" in waiting_state(agent, "never", "ErrImageNeverPull")["message"]
    assert "not found" in waiting_state(agent, "no-tag", "ErrImagePull", "ImagePullBackOff")["message"]
    assert "must be lowercase" in waiting_state(agent, "bad-name", "InvalidImageName")["message"]
    assert unpulled not in lab.image_names()


def test_a_private_registry_takes_credentials_from_the_docker_config(lab, agent, registry):
    registry.push("team/private:1")
    registry.serve_with_login()
    name = f"localhost:{PRIVATE_PORT}/team/private:1"
    lab.write("/var/lib/kubelet/config.json", f'{{"auths":\n{PASSWORD}}}')
    agent.start()
    add_pod(lab, "refused", name, "Always")
    waiting_state(agent, "refused", "ErrImagePull", "ImagePullBackOff")
    assert "/var/lib/kubelet/config.json:2: it is not JSON" in agent.log

    auth = base64.b64encode(f"puller:{PASSWORD}".encode()).decode()
    lab.write(
        "/var/lib/kubelet/config.json", json.dumps({"auths": {f"localhost:{PRIVATE_PORT}": {"auth": auth}}})
    )
    add_pod(lab, "admitted", name, "Always")
    agent.wait_for_pod("admitted")
    told = agent.log + agent.cli("events").stdout + agent.get("/pods").text
    assert PASSWORD not in told and auth not in told
