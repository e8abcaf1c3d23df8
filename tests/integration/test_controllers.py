"""The real scheduler, controllers, kube-proxy and Prometheus, on two nodes."""

import json
import os
from urllib.parse import quote

import pytest

from nodeagent.lab import programs
from nodeagent.lab.cluster_files import API_PORT, AUTHORITY
from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support.lab import MIB
from tests.support.machine import require_program

APPS, BATCH = "/apis/apps/v1/namespaces/default", "/apis/batch/v1/namespaces/default"
BOTH = ["lab", "lab2"]
PATIENCE = 120
SETTINGS = {
    "nodeLeaseDurationSeconds": 8,
    "evictionHard": {"nodefs.available": "32Mi"},
    "evictionPressureTransitionPeriod": "1s",
    "nodeagent": {"allowPressureOverrides": True, "keepImages": ["localhost/*"]},
}
ON_LAB2 = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["lab2"]}]}
PREFERS_LAB2 = {
    "nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": ON_LAB2}]
    }
}
WEB = "mkdir /www; echo $VERSION $NODE > /www/index.html; httpd -f -p 8080 -h /www"


@pytest.fixture(scope="module")
def agents(cluster, lab):
    labs = (lab, cluster.add_node(node_disk=256 * MIB))
    agents = {each.options.hostname: cluster.agent(each).start(settings=SETTINGS) for each in labs}
    cluster.start_controllers("--node-monitor-grace-period=20s", "--node-monitor-period=1s")
    for each in labs:
        cluster.start_proxy(each)
    return agents


@pytest.fixture(autouse=True)
def schedulable(cluster, agents):
    for name in BOTH:
        cluster.wait_for_node(name, lambda node: is_ready(node) and not taints(node), PATIENCE)


def taints(node):
    return {(taint["key"], taint["effect"]) for taint in node["spec"].get("taints", ())}


def template(app, *script, **spec):
    return {"metadata": {"labels": {"app": app}}, "spec": pod(app, *script, **spec)["spec"]}


def workload(app, pod_template, **spec):
    selector = {"matchLabels": {"app": app}}
    return {"metadata": {"name": app}, "spec": {"selector": selector, "template": pod_template, **spec}}


def pods_of(cluster, app):
    return cluster.get(f"{DEFAULT}/pods?labelSelector=app={app}")["items"]


def wait_for_pods(cluster, app, condition):
    __tracebackhide__ = True

    def matching():
        pods = pods_of(cluster, app)
        return pods if condition(pods) else None

    def what():
        states = [(each["spec"].get("nodeName"), each["status"]) for each in pods_of(cluster, app)]
        return f"the pods of {app}; now: {states}"

    return wait_until(matching, what, PATIENCE)


def serving_on(pods):
    live = [each for each in pods if is_ready(each) and "deletionTimestamp" not in each["metadata"]]
    return sorted(each["spec"]["nodeName"] for each in live)


def web_template(app, version):
    node = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    container = {
        "env": [{"name": "VERSION", "value": version}, node],
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10},
    }
    return template(app, WEB, container=container)


def has_condition(kind):
    def holds(found):
        conditions = found["status"].get("conditions", ())
        return any((each["type"], each["status"]) == (kind, "True") for each in conditions)

    return holds


def test_a_deployment_rolls_over_without_losing_a_replica(cluster, lab):
    strategy = {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}
    cluster.create(
        f"{APPS}/deployments", workload("shop", web_template("shop", "v1"), replicas=3, strategy=strategy)
    )
    old = {
        each["metadata"]["uid"]
        for each in wait_for_pods(cluster, "shop", lambda pods: len(serving_on(pods)) == 3)
    }
    cluster.patch(f"{APPS}/deployments/shop", {"spec": {"template": web_template("shop", "v2")}})

    def replaced(pods):
        assert len(serving_on(pods)) >= 3
        return not old & {each["metadata"]["uid"] for each in pods}

    new = wait_for_pods(cluster, "shop", replaced)
    answers = sorted(lab.get(8080, "/", host=each["status"]["podIP"]).text for each in new)
    assert answers == [f"v2 {node}\n" for node in serving_on(new)]
    cluster.kubectl("rollout", "status", "deployment/shop", "--timeout=60s")
    cluster.delete(f"{APPS}/deployments/shop")


def test_a_daemon_set_runs_on_each_node_and_its_service_reaches_both(cluster):
    cluster.create(f"{APPS}/daemonsets", workload("each", web_template("each", "v1")))
    spec = {"selector": {"app": "each"}, "ports": [{"port": 80, "targetPort": 8080}]}
    cluster.create(f"{DEFAULT}/services", {"metadata": {"name": "each"}, "spec": spec})
    cluster.wait_for(f"{APPS}/daemonsets/each", lambda found: found["status"]["numberReady"] == 2, PATIENCE)
    assert serving_on(pods_of(cluster, "each")) == BOTH

    fetch = "timeout 2 wget -qO- http://$EACH_SERVICE_HOST:$EACH_SERVICE_PORT/ >> /tmp/seen"
    both_seen = '[ "$(sort -u /tmp/seen | wc -l)" = 2 ]'
    script = f"until {both_seen}; do {fetch}; sleep 0.1; done; sort -u /tmp/seen"
    for node in BOTH:
        cluster.run_pod(pod(f"client-{node}", f"({script}) 2>/dev/null", restartPolicy="Never"), node)
    for node in BOTH:
        cluster.wait_for_pod(
            f"client-{node}", lambda found: found["status"]["phase"] == "Succeeded", PATIENCE
        )
        assert cluster.kubectl("logs", f"client-{node}").stdout == "v1 lab\nv1 lab2\n"
    cluster.delete(f"{APPS}/daemonsets/each")
    wait_until(lambda: not pods_of(cluster, "each"), "its pods to go", PATIENCE)


def test_an_indexed_job_with_a_sidecar_retries_only_its_failing_index(cluster):
    shared = {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
    started = {
        "startupProbe": {
            "exec": {"command": ["ls", "/shared/up"]},
            "periodSeconds": 1,
            "timeoutSeconds": 10,
            "failureThreshold": 30,
        }
    }
    (sidecar,) = pod("", "touch /shared/up; sleep 86400", shared | started)["spec"]["containers"]
    pods = template(
        "batch",
        "test -e /shared/up && test $JOB_COMPLETION_INDEX != 1",
        container=shared,
        initContainers=[sidecar | {"name": "sidecar", "restartPolicy": "Always"}],
        volumes=[{"name": "shared", "emptyDir": {}}],
        restartPolicy="Never",
    )
    spec = {"completionMode": "Indexed", "completions": 3, "parallelism": 3, "backoffLimitPerIndex": 1}
    cluster.create(f"{BATCH}/jobs", {"metadata": {"name": "batch"}, "spec": spec | {"template": pods}})
    status = cluster.wait_for(f"{BATCH}/jobs/batch", has_condition("Failed"), PATIENCE)["status"]
    assert (status["completedIndexes"], status["failedIndexes"], status["failed"]) == ("0,2", "1", 2)
    sidecars = [each["status"]["initContainerStatuses"][0] for each in pods_of(cluster, "batch")]
    assert [list(each["state"]) for each in sidecars] == [["terminated"]] * 4


def test_a_job_replaces_a_deleted_pod_only_once_it_has_failed(cluster):
    script = "trap 'until [ -e /tmp/go ]; do sleep 0.1; done; exit 1' TERM; touch /tmp/up; sleep 86400 & wait"
    ready = {"exec": {"command": ["ls", "/tmp/up"]}, "periodSeconds": 1, "timeoutSeconds": 10}
    container = {"command": ["sh", "-c", script], "readinessProbe": ready}
    pods = template("single", container=container, restartPolicy="Never", terminationGracePeriodSeconds=300)
    spec = {"podReplacementPolicy": "Failed", "template": pods}
    cluster.create(f"{BATCH}/jobs", {"metadata": {"name": "single"}, "spec": spec})
    (first,) = wait_for_pods(cluster, "single", serving_on)
    name = first["metadata"]["name"]
    cluster.delete(f"{DEFAULT}/pods/{name}")
    job = cluster.wait_for(
        f"{BATCH}/jobs/single", lambda job: job["status"].get("terminating") == 1, PATIENCE
    )
    assert "failed" not in job["status"]
    assert [each["status"]["phase"] for each in pods_of(cluster, "single")] == ["Running"]
    # The container ends with this, and may take the command with it.
    cluster.kubectl("exec", name, "--", "touch", "/tmp/go", check=False)
    wait_for_pods(cluster, "single", lambda pods: len(pods) == 1 and serving_on(pods))
    assert cluster.get(f"{DEFAULT}/pods/{name}") is None
    assert cluster.get(f"{BATCH}/jobs/single")["status"]["failed"] == 1


def test_a_pod_reads_a_custom_resource_with_its_service_account(cluster):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "example.org",
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    cluster.create(definitions, {"metadata": {"name": "widgets.example.org"}, "spec": spec})
    widgets = "/apis/example.org/v1/namespaces/default/widgets"
    cluster.wait_for(widgets)
    widget = {"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"name": "one"}, "colour": "teal"}
    cluster.create(widgets, widget)
    cluster.token(
        "widget-reader", [{"apiGroups": ["example.org"], "resources": ["widgets"], "verbs": ["get"]}]
    )

    # The host's kubectl, and the libraries it needs, stand in for a program that uses client-go.
    borrowed = {"/kubectl": os.path.realpath(programs.find("kubectl"))}
    borrowed |= {path: os.path.realpath(path) for path in ("/lib", "/lib64") if os.path.exists(path)}
    mounts = [{"name": path[1:], "mountPath": path, "readOnly": True} for path in borrowed]
    volumes = [{"name": path[1:], "hostPath": {"path": source}} for path, source in borrowed.items()]
    container = {"command": ["/kubectl", "get", "--raw", f"{widgets}/one"], "volumeMounts": mounts}
    for account in ("widget-reader", "default"):
        spec = {"serviceAccountName": account, "volumes": volumes, "restartPolicy": "Never"}
        cluster.run_pod(pod(f"as-{account}", container=container, **spec), "lab2")

    def said(name):
        cluster.wait_for_pod(
            name, lambda found: found["status"]["phase"] in ("Succeeded", "Failed"), PATIENCE
        )
        return cluster.kubectl("logs", name).stdout

    assert json.loads(said("as-widget-reader"))["colour"] == "teal"
    assert '"system:serviceaccount:default:default" cannot get resource "widgets"' in said("as-default")


def test_prometheus_discovers_both_nodes_and_scrapes_them_with_a_token(cluster, lab):
    program = require_program("prometheus-upstream")  # Debian's build cannot discover nodes
    rules = [
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes/metrics"], "verbs": ["get"]},
    ]
    token = {"authorization": {"credentials": cluster.token("prometheus", rules)}}
    discovery = {
        "role": "node",
        "api_server": f"https://127.0.0.1:{API_PORT}",
        "tls_config": {"ca_file": AUTHORITY},
        **token,
    }
    job = {
        "scheme": "https",
        "tls_config": {"insecure_skip_verify": True},
        "kubernetes_sd_configs": [discovery],
    }
    jobs = [
        {"job_name": "resource", "metrics_path": "/metrics/resource", **job, **token},
        {"job_name": "agent", **job, **token},
        {"job_name": "anonymous", **job},
    ]
    config = {"global": {"scrape_interval": "3s"}, "scrape_configs": jobs}
    lab.write("/etc/kubernetes/prometheus.json", json.dumps(config))
    flags = ("--config.file=/etc/kubernetes/prometheus.json", "--storage.tsdb.path=/var/log/prometheus")
    prometheus = lab.spawn(program, *flags, "--web.listen-address=127.0.0.1:9090", log="prometheus")

    def instances(expression):
        answer = lab.get(9090, f"/api/v1/query?query={quote(expression)}")
        results = answer.json()["data"]["result"] if answer.status == 200 else []
        return sorted(result["metric"]["instance"] for result in results)

    try:
        for expression in (
            "node_cpu_usage_seconds_total > 0",
            "kubelet_node_name",
            'up{job="anonymous"} == 0',
        ):
            wait_until(
                lambda asked=expression: instances(asked) == BOTH, f"both nodes in {expression}", PATIENCE
            )
    finally:
        prometheus.kill()


def test_disk_pressure_taints_a_node_and_moves_its_pod(cluster, agents):
    cluster.create(f"{APPS}/deployments", workload("mover", template("mover", affinity=PREFERS_LAB2)))
    (first,) = wait_for_pods(cluster, "mover", lambda pods: serving_on(pods) == ["lab2"])
    agents["lab2"].cli("pressure", "set", "nodefs.available=1Mi")
    try:
        pressed = ("node.kubernetes.io/disk-pressure", "NoSchedule")
        cluster.wait_for_node("lab2", lambda node: pressed in taints(node), PATIENCE)
        wait_for_pods(cluster, "mover", lambda pods: serving_on(pods) == ["lab"])
        evicted = cluster.wait_for_pod(first["metadata"]["name"], has_condition("DisruptionTarget"))["status"]
        assert evicted["reason"] == "Evicted"
        assert taints(cluster.get(f"{NODES}/lab")) == set()
    finally:
        agents["lab2"].cli("pressure", "clear")
    cluster.delete(f"{APPS}/deployments/mover")


def test_the_pods_of_a_stopped_agent_are_evicted_by_taint_and_end_when_it_returns(cluster, agents):
    unreachable = "node.kubernetes.io/unreachable"
    briefly = {"key": unreachable, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}
    pods = template("orphan", affinity=PREFERS_LAB2, tolerations=[briefly])
    cluster.create(f"{APPS}/deployments", workload("orphan", pods))
    (first,) = wait_for_pods(cluster, "orphan", lambda pods: serving_on(pods) == ["lab2"])
    path, container = f"{DEFAULT}/pods/{first['metadata']['name']}", first["status"]["containerStatuses"][0]

    def still_runs():
        return container["containerID"].rpartition("/")[2] in agents["lab2"].lab.ctr("tasks", "list", "-q")

    agents["lab2"].stop()
    cluster.wait_for_node("lab2", lambda node: (unreachable, "NoExecute") in taints(node), PATIENCE)
    wait_for_pods(cluster, "orphan", lambda pods: serving_on(pods) == ["lab"])
    assert "deletionTimestamp" in cluster.get(path)["metadata"]
    assert still_runs()

    agents["lab2"].start()
    cluster.wait_for_none(path, PATIENCE)
    assert not still_runs()
    cluster.wait_for_node("lab2", lambda node: is_ready(node) and not taints(node), PATIENCE)
