"""What pods get from a real API server: variables, files, tokens, credentials and claims."""

import base64
import json

import pytest

from nodeagent.lab.cluster_files import AUTHORITY
from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.registry import PASSWORD as REGISTRY_PASSWORD
from tests.support.registry import PRIVATE_PORT

API_SERVER_FLAGS = (
    "--feature-gates=ClusterTrustBundle=true,ClusterTrustBundleProjection=true",
    "--runtime-config=certificates.k8s.io/v1beta1=true",
)
PODS, MAPS, SECRETS = (f"{DEFAULT}/{kind}" for kind in ("pods", "configmaps", "secrets"))
PASSWORD = "correct-horse-7431"


@pytest.fixture(scope="module")
def node(cluster):
    agent = cluster.agent().start("--v=9", settings={"featureGates": {"ClusterTrustBundleProjection": True}})
    cluster.wait_for_node()
    yield agent
    agent.kill()


def encoded(data):
    return base64.b64encode(data).decode()


def named(name, **fields):
    return {"metadata": {"name": name}, **fields}


def mounting(name, volumes, script="sleep 86400", container=None, **spec):
    """Each volume is mounted at /<its name>."""
    mounts = {"volumeMounts": [{"name": each, "mountPath": f"/{each}"} for each in volumes]}
    listed = [{"name": each, **source} for each, source in volumes.items()]
    return pod(name, script, mounts | (container or {}), volumes=listed, **spec)


def home(cluster, found):
    return cluster.lab.path(f"/var/lib/kubelet/pods/{found['metadata']['uid']}")


def volume(cluster, found, name):
    (folder,) = home(cluster, found).glob(f"volumes/*/{name}")
    return folder


def waits_for(text):
    def says_so(found):
        statuses = found["status"].get("containerStatuses", [])
        return any(text in each["state"].get("waiting", {}).get("message", "") for each in statuses)

    return says_so


def output_of(cluster, node, name):
    return node.output(cluster.wait_for_pod(name, lambda found: found["status"]["phase"] == "Succeeded"))


def lists_of(cluster, name):
    asked = (
        entry
        for entry in cluster.audit()
        if f"metadata.name={name}&" in entry["requestURI"].replace("%3D", "=")
    )
    return [entry["verb"] for entry in asked]


def test_variables_come_from_config_maps_secrets_and_services(cluster, node):
    cluster.create(MAPS, named("env", data={"A": "1", "B": "2"}, binaryData={"RAW": "AAE="}))
    cluster.create(SECRETS, named("env", stringData={"word": "$(A)"}))
    service = cluster.create(
        f"{DEFAULT}/services", named("my-db", spec={"ports": [{"name": "sql", "port": 5432}]})
    )
    ip = service["spec"]["clusterIP"]
    container = {
        "envFrom": [
            {"configMapRef": {"name": "env"}},
            {"secretRef": {"name": "env"}, "prefix": "S_"},
            {"secretRef": {"name": "absent", "optional": True}},
        ],
        "env": [
            {"name": "B", "value": "$(A)-$(MY_DB_SERVICE_PORT)"},
            {"name": "ONE", "valueFrom": {"configMapKeyRef": {"name": "env", "key": "B"}}},
            {"name": "NONE", "valueFrom": {"secretKeyRef": {"name": "env", "key": "x", "optional": True}}},
        ],
    }
    cluster.run_pod(pod("linked", "env", container, restartPolicy="Never"))
    cluster.run_pod(pod("unlinked", "env", restartPolicy="Never", enableServiceLinks=False))
    linked, unlinked = (
        dict(line.split("=", 1) for line in output_of(cluster, node, name).splitlines())
        for name in ("linked", "unlinked")
    )
    expected = {"A": "1", "B": "1-5432", "ONE": "2", "S_word": "$(A)", "NONE": None, "RAW": None}
    assert {name: linked.get(name) for name in expected} == expected
    assert {name: value for name, value in linked.items() if name.startswith("MY_DB")} == {
        "MY_DB_SERVICE_HOST": ip,
        "MY_DB_SERVICE_PORT": "5432",
        "MY_DB_SERVICE_PORT_SQL": "5432",
        "MY_DB_PORT": f"tcp://{ip}:5432",
        "MY_DB_PORT_5432_TCP": f"tcp://{ip}:5432",
        "MY_DB_PORT_5432_TCP_PROTO": "tcp",
        "MY_DB_PORT_5432_TCP_PORT": "5432",
        "MY_DB_PORT_5432_TCP_ADDR": ip,
    }
    assert unlinked["KUBERNETES_SERVICE_PORT"] == "443" and "MY_DB_PORT" not in unlinked


def test_volumes_follow_edits_through_one_watch_and_outlive_their_source(cluster, node):
    cluster.create(MAPS, named("live", data={"a": "1", "old": "x"}, binaryData={"raw": encoded(b"\0\xff")}))
    cluster.create(MAPS, named("frozen", data={"a": "1"}, immutable=True))
    volumes = {
        "all": {"configMap": {"name": "live"}},
        "some": {"configMap": {"name": "live", "items": [{"key": "a", "path": "in/side", "mode": 0o400}]}},
        "frozen": {"configMap": {"name": "frozen"}},
        "later": {"secret": {"secretName": "later", "optional": True, "defaultMode": 0o440}},
        "about": {
            "downwardAPI": {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}
        },
    }
    script = "until [ -e /later/key ]; do sleep 0.1; done; cat /later/key /all/a; echo; sleep 86400"
    cluster.run_pod(mounting("reader", volumes, script))
    cluster.run_pod(mounting("second", {"all": volumes["all"]}))
    found, second = cluster.wait_for_pod("reader"), cluster.wait_for_pod("second")
    everything, side = volume(cluster, found, "all"), volume(cluster, found, "some") / "in/side"
    assert ((everything / "raw").read_bytes(), side.stat().st_mode & 0o777) == (b"\0\xff", 0o400)

    cluster.patch(f"{MAPS}/live", {"data": {"a": "2", "old": None}})
    for path in (everything / "a", side, volume(cluster, second, "all") / "a"):
        wait_until(lambda path=path: path.read_text() == "2", f"{path} to change")
    wait_until(lambda: not (everything / "old").is_symlink(), "the removed key to go")
    cluster.create(SECRETS, named("later", stringData={"key": "came"}))
    wait_until(lambda: node.output(found) == "came2\n", "the container to see both")
    assert (volume(cluster, found, "later") / "key").stat().st_mode & 0o777 == 0o440
    assert lists_of(cluster, "live").count("watch") == 1 and "watch" not in lists_of(cluster, "frozen")

    cluster.delete(f"{MAPS}/live")
    wait_until(
        lambda: any('configmap "live" not found' in e["message"] for e in cluster.events("reader")),
        "a warning",
    )
    cluster.patch(f"{PODS}/reader", {"metadata": {"labels": {"tier": "gold"}}})
    wait_until(lambda: (volume(cluster, found, "about") / "labels").read_text() == 'tier="gold"', "the label")
    assert side.read_text() == "2"


def test_a_volume_shows_the_resources_in_force_and_not_those_that_were_refused(cluster, node):
    cpu = {"containerName": "main", "resource": "requests.cpu", "divisor": "1m"}
    about = {"v": {"downwardAPI": {"items": [{"path": "cpu", "resourceFieldRef": cpu}]}}}
    cluster.run_pod(mounting("sized", about, container={"resources": {"requests": {"cpu": "10m"}}}))
    path = volume(cluster, cluster.wait_for_pod("sized"), "v") / "cpu"

    def resize(amount, conditions):
        spec = {"containers": [{"name": "main", "resources": {"requests": {"cpu": amount}}}]}
        cluster.patch(f"{PODS}/sized/resize", {"spec": spec}, kind="strategic-merge")
        cluster.wait_for_pod(
            "sized",
            lambda found: (
                [c["type"] for c in found["status"]["conditions"] if "Resize" in c["type"]] == conditions
            ),
        )

    resize("4000", ["PodResizePending"])
    assert path.read_text() == "10"
    resize("20m", [])
    wait_until(lambda: path.read_text() == "20", "the new request")


def test_a_pod_says_what_it_waits_for_and_starts_when_it_comes(cluster, node):
    cluster.run_pod(mounting("no-map", {"v": {"configMap": {"name": "late"}}}))
    reference = {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "late", "key": "k"}}}
    cluster.run_pod(pod("no-key", container={"env": [reference]}))
    cluster.wait_for_pod("no-map", waits_for('configmap "late" not found'))
    cluster.create(MAPS, named("late"))
    cluster.wait_for_pod("no-map")
    (status,) = cluster.wait_for_pod("no-key", waits_for("couldn't find key k"))["status"][
        "containerStatuses"
    ]
    assert status["state"]["waiting"]["reason"] == "CreateContainerConfigError"
    cluster.patch(f"{MAPS}/late", {"data": {"k": "v"}})
    cluster.wait_for_pod("no-key")


def test_a_secret_is_in_memory_and_in_nothing_that_we_write(cluster, node):
    data = {"word": PASSWORD.encode(), "raw": PASSWORD.encode() + b"\0", "up": f"../{PASSWORD}".encode()}
    cluster.create(SECRETS, named("vault", data={key: encoded(value) for key, value in data.items()}))

    def using(key, **fields):
        return {
            "env": [{"name": "X", "valueFrom": {"secretKeyRef": {"name": "vault", "key": key}}}],
            **fields,
        }

    volumes = {"v": {"secret": {"secretName": "vault"}}}
    script = '[ "$X" = "`cat /v/word`" ] && grep " /v " /proc/mounts; sleep 86400'
    cluster.run_pod(mounting("keeper", volumes, script, using("word")))
    cluster.run_pod(pod("binary", container=using("raw")))
    climbing = [{"name": "v", "mountPath": "/v", "subPathExpr": "$(X)"}]
    cluster.run_pod(mounting("climber", volumes, container=using("up", volumeMounts=climbing)))
    found = cluster.wait_for_pod("keeper")
    assert " tmpfs ro," in wait_until(lambda: node.output(found), "its output")
    cluster.wait_for_pod("binary", waits_for('key raw of secret "vault" is not text'))
    cluster.wait_for_pod("climber", waits_for("subPathExpr"))

    records = list(cluster.lab.path("/var/lib/kubelet").glob("pods/*/nodeagent.json"))
    assert records
    written = [
        node.log,
        node.get("/pods").text,
        node.cli("events").stdout,
        str(cluster.get("/api/v1/events")),
    ]
    for text in (*written, *(record.read_text() for record in records)):
        assert PASSWORD not in text and encoded(data["word"]) not in text


def test_a_token_is_bound_to_its_pod_and_closed_to_other_users(cluster, node):
    token = {"serviceAccountToken": {"path": "token", "audience": "shop", "expirationSeconds": 600}}
    contexts = {"anyone": {}, "one-user": {"runAsUser": 1000}, "group": {"fsGroup": 2000}}
    for name, context in contexts.items():
        cluster.run_pod(mounting(name, {"v": {"projected": {"sources": [token]}}}, securityContext=context))
    for name, expected in {
        "anyone": (0, 0, 0o644),
        "one-user": (1000, 0, 0o600),
        "group": (0, 2000, 0o640),
    }.items():
        found = cluster.wait_for_pod(name)
        path = volume(cluster, found, "v") / "token"
        assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == expected
    review = {"spec": {"token": path.read_text(), "audiences": ["shop"]}}
    user = cluster.create("/apis/authentication.k8s.io/v1/tokenreviews", review)["status"]["user"]
    assert user["extra"]["authentication.kubernetes.io/pod-uid"] == [found["metadata"]["uid"]]
    default = volume(cluster, found, "kube-api-access-*")
    assert (default / "namespace").read_text() == "default"
    assert (default / "ca.crt").read_text() == cluster.lab.path(AUTHORITY).read_text()


def test_trust_bundles_are_projected_by_name_and_by_signer(cluster, node):
    bundles, pem = (
        "/apis/certificates.k8s.io/v1beta1/clustertrustbundles",
        cluster.lab.path(AUTHORITY).read_text(),
    )
    cluster.create(bundles, named("plain", spec={"trustBundle": f"our root\n{pem}"}))
    by_signer = {
        "signerName": "example.com/ca",
        "labelSelector": {"matchLabels": {"live": "yes"}},
        "optional": True,
    }
    sources = [{"path": "named", "name": "plain"}, {"path": "signed", **by_signer}]
    cluster.run_pod(
        mounting("trusting", {"v": {"projected": {"sources": [{"clusterTrustBundle": s} for s in sources]}}})
    )
    folder = volume(cluster, cluster.wait_for_pod("trusting"), "v")
    assert ((folder / "named").read_text(), (folder / "signed").read_text()) == (pem, "")
    metadata = {"name": "example.com:ca:1", "labels": {"live": "yes"}}
    cluster.create(
        bundles, {"metadata": metadata, "spec": {"signerName": "example.com/ca", "trustBundle": pem}}
    )
    wait_until(lambda: (folder / "signed").read_text() == pem, "the signer's bundle")


def test_a_pull_secret_opens_a_registry_to_its_pod_alone(cluster, node):
    registry, address = cluster.lab.start_registry(), f"localhost:{PRIVATE_PORT}"
    registry.push("team/private:1")
    registry.serve_with_login()
    for name, password in {"stale": "wrong", "login": REGISTRY_PASSWORD}.items():
        config = json.dumps({"auths": {address: {"username": "puller", "password": password}}})
        secret = named(name, type="kubernetes.io/dockerconfigjson", stringData={".dockerconfigjson": config})
        cluster.create(SECRETS, secret)
    private = {"image": f"{address}/team/private:1", "imagePullPolicy": "Always"}
    secrets = [{"name": name} for name in ("missing", "stale", "login")]
    cluster.run_pod(pod("member", container=private, imagePullSecrets=secrets))
    cluster.run_pod(pod("stranger", container=private))
    cluster.wait_for_pod("member")
    cluster.wait_for_pod("stranger", waits_for("ErrImagePull"))
    node.wait_for_log("some image pull secrets (missing)")
    assert REGISTRY_PASSWORD not in node.log


def claim(cluster, name, source, mode="ReadWriteOnce"):
    """Binds it as the controller would."""
    common = {"accessModes": [mode], "storageClassName": ""}
    spec = common | {"volumeName": name, "resources": {"requests": {"storage": "1Mi"}}}
    made = cluster.create(f"{DEFAULT}/persistentvolumeclaims", named(name, spec=spec))
    reference = {key: made["metadata"][key] for key in ("name", "namespace", "uid")}
    spec = common | source | {"capacity": {"storage": "1Mi"}, "claimRef": reference}
    cluster.create("/api/v1/persistentvolumes", named(name, spec=spec))
    cluster.patch(f"{DEFAULT}/persistentvolumeclaims/{name}/status", {"status": {"phase": "Bound"}})
    return {"data": {"persistentVolumeClaim": {"claimName": name}}}


def local(path, hostname="lab"):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [hostname]}]}
    return {"local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}


def test_a_claim_keeps_its_data_and_serves_one_pod_at_a_time_if_it_says_so(cluster, node):
    disk = cluster.lab.path("/run/disk")
    disk.mkdir()
    only = claim(cluster, "only", local("/run/disk"), "ReadWriteOncePod")
    writer = {"runAsUser": 1000, "fsGroup": 2000}
    cluster.run_pod(mounting("first", only, "echo kept > /data/file; sleep 86400", securityContext=writer))
    nas = {"fc": {"wwids": ["3600508b400105e210000900000490000"]}}
    cluster.run_pod(mounting("nas", claim(cluster, "nas", nas)))
    cluster.run_pod(mounting("far", claim(cluster, "far", local("/run/disk", "other"))))
    shared = claim(cluster, "shared", {"hostPath": {"path": "/run/made", "type": "DirectoryOrCreate"}})
    shared["data"]["persistentVolumeClaim"]["readOnly"] = True
    cluster.run_pod(mounting("looker", shared, "touch /data/x; true", restartPolicy="Never"))
    first = cluster.wait_for_pod("first")
    wait_until(lambda: (disk / "file").read_text(), "the first pod to write")

    cluster.run_pod(mounting("next", only, "cat /data/file", restartPolicy="Never"))
    cluster.wait_for_pod("next", waits_for("already in use by another pod; stop pod default/first"))
    cluster.delete(f"{PODS}/first")
    assert output_of(cluster, node, "next") == "kept\n"
    wait_until(lambda: not home(cluster, first).exists(), "the first pod's folder to go")
    assert (disk / "file").read_text() == "kept\n"
    assert "Read-only file system" in output_of(cluster, node, "looker")
    cluster.wait_for_pod("nas", waits_for("of type fc, which is not supported"))
    cluster.wait_for_pod("far", waits_for("nodeAffinity wants kubernetes.io/hostname In other"))


def test_without_the_api_server_pods_restart_and_afterwards_all_catches_up(cluster, node):
    cluster.create(SECRETS, named("night", stringData={"word": "dark"}))
    cluster.lab.path("/run/night").mkdir()
    volumes = claim(cluster, "night", local("/run/night")) | {"v": {"secret": {"secretName": "night"}}}
    script = (
        "echo `cat /v/word` $KUBERNETES_SERVICE_PORT $word; until rm /data/$HOSTNAME 2>&-; do sleep 0.1; done"
    )
    cluster.run_pod(mounting("by-file", volumes, script))
    cluster.run_pod(mounting("by-env", volumes, script, {"envFrom": [{"secretRef": {"name": "night"}}]}))
    before = cluster.wait_for_pod("by-file")
    cluster.wait_for_pod("by-env")

    def restart(name):
        def has_restarted(found):
            return is_ready(found) and found["status"]["containerStatuses"][0]["restartCount"] == 1

        cluster.lab.path(f"/run/night/{name}").touch()
        found = node.wait_for_pod(name, has_restarted, timeout=60)
        return wait_until(lambda: node.output(found), "its output")

    cluster.stop_api_server()
    assert restart("by-env") == "dark 443 dark\n"
    node.kill()
    node.start()
    assert restart("by-file") == "dark 443\n"

    cluster.start_api_server()
    for name in ("by-env", "by-file"):
        cluster.wait_for_pod(name, lambda found: found["status"]["containerStatuses"][0]["restartCount"] == 1)
    cluster.patch(f"{SECRETS}/night", {"stringData": {"word": "dawn"}})
    wait_until(lambda: (volume(cluster, before, "v") / "word").read_text() == "dawn", "the edit", timeout=60)
