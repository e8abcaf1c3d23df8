"""Credential provider plugins, with real programs, the real registry and the real API server."""

import json

import pytest

from nodeagent.lab.blueprint import DROP_INS
from nodeagent.testing import pod, wait_until
from nodeagent.testing.agent import NODEAGENT
from nodeagent.testing.kube import DEFAULT
from tests.support.providers import provider, provider_config, response, token_attributes
from tests.support.registry import PASSWORD, PRIVATE_PORT

PRIVATE = f"localhost:{PRIVATE_PORT}"
FOLDER = "/etc/kubernetes/providers"
FLAGS = (f"--image-credential-provider-config={FOLDER}", f"--image-credential-provider-bin-dir={FOLDER}")
RBAC = "/apis/rbac.authorization.k8s.io/v1"
PROGRAM = '#!/bin/sh\ncat >> "/run/asked-$1"\necho "$ANSWER"\necho "$ANSWER" >&2\nexit $2\n'


@pytest.fixture(scope="module")
def agent(cluster):
    lab, entries = cluster.lab, []
    registry = lab.start_registry()
    registry.serve_with_login()
    tokens = token_attributes(requiredServiceAccountAnnotationKeys=["example.org/role"], cacheType="Token")
    for name, status, more in (
        ("good", 0, {}),
        ("broken", 1, {}),
        ("tokens", 0, {"tokenAttributes": tokens}),
    ):
        registry.push(f"{name}/app:1")
        lab.write(f"{FOLDER}/{name}", PROGRAM).chmod(0o755)
        env = [{"name": "ANSWER", "value": json.dumps(response({PRIVATE: PASSWORD}))}]
        entries.append(provider(name, f"{PRIVATE}/{name}", args=[name, str(status)], env=env, **more))
    lab.write(f"{FOLDER}/all.yaml", provider_config(*entries))
    started = cluster.agent().start(*FLAGS)
    cluster.wait_for_node()
    yield started
    started.stop()


def pull(cluster, name, repository, **spec):
    container = {"image": f"{PRIVATE}/{repository}/app:1", "imagePullPolicy": "Always"}
    cluster.run_pod(pod(name, container=container, hostNetwork=True, **spec))


def asked(cluster, name):
    path = cluster.lab.path(f"/run/asked-{name}")
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def event(cluster, name, reason):
    def find():
        return next((each["message"] for each in cluster.events(name) if each["reason"] == reason), None)

    return wait_until(find, f"{reason} for {name}")


def test_a_providers_answer_opens_the_registry_and_is_kept(cluster, agent):
    for name in ("first", "second"):
        pull(cluster, name, "good")
        cluster.wait_for_pod(name)
    assert [request["image"] for request in asked(cluster, "good")] == [f"{PRIVATE}/good/app"]
    metrics = agent.get("/metrics").text
    assert 'kubelet_credential_provider_plugin_duration_count{plugin_name="good"} 1' in metrics


def test_a_provider_that_fails_is_named_and_what_it_printed_is_not(cluster, agent):
    pull(cluster, "refused", "broken")
    assert "exited with status 1" in event(cluster, "refused", "CredentialProviderFailed")
    assert "Failed to pull" in event(cluster, "refused", "Failed")
    runs = [agent.cli(*command) for command in (["status"], ["why", "refused"], ["events"])]
    told = [done.stdout + done.stderr for done in runs]
    for text in told:
        assert "credential provider broken" in " ".join(text.split()), text
    assert PASSWORD not in "".join((agent.log, *told, agent.get("/configz").text))


def test_a_provider_gets_a_token_of_a_pod_whose_account_is_annotated(cluster, agent):
    pull(cluster, "plain", "tokens")
    event(cluster, "plain", "Failed")
    annotations = {"example.org/role": "puller", "unasked": "x"}
    cluster.create(f"{DEFAULT}/serviceaccounts", {"metadata": {"name": "puller", "annotations": annotations}})
    pull(cluster, "early", "tokens", serviceAccountName="puller")
    assert 'audience "registry"' in event(cluster, "early", "CredentialProviderFailed")
    assert not asked(cluster, "tokens")
    cluster.delete(f"{DEFAULT}/pods/early", gracePeriodSeconds=0)

    rule = {"apiGroups": [""], "resources": ["registry"], "verbs": ["request-serviceaccounts-token-audience"]}
    named = {"metadata": {"name": "audience"}}
    cluster.create(f"{RBAC}/clusterroles", named | {"rules": [rule]})
    role, nodes = {"kind": "ClusterRole", "name": "audience"}, {"kind": "Group", "name": "system:nodes"}
    cluster.create(f"{RBAC}/clusterrolebindings", named | {"roleRef": role, "subjects": [nodes]})
    pull(cluster, "entitled", "tokens", serviceAccountName="puller")
    cluster.wait_for_pod("entitled", timeout=60)
    request = asked(cluster, "tokens")[-1]
    assert request["serviceAccountAnnotations"] == {"example.org/role": "puller"}
    spec = {"token": request["serviceAccountToken"], "audiences": ["registry"]}
    user = cluster.create("/apis/authentication.k8s.io/v1/tokenreviews", {"spec": spec})["status"]["user"]
    assert user["extra"]["authentication.kubernetes.io/pod-name"] == ["entitled"]
    assert spec["token"] not in agent.log


def test_a_missing_program_stops_the_start_and_doctor_says_so(new_lab):
    lab = new_lab()
    lab.write(f"{FOLDER}/all.yaml", provider_config(provider("absent", PRIVATE)))
    for command in ((), ("doctor", "-o", "json")):
        done = lab.run(*NODEAGENT, *command, "--config-dir", DROP_INS, *FLAGS, check=False)
        assert done.returncode == 1 and f"there is no {FOLDER}/absent" in done.stdout + done.stderr
