"""One story on the kubelet and on nodeagent, with the sample driver. All that is seen must be the same."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from nodeagent.cluster.storage.csi_node import CSI_NODES, NODE_ID
from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support.claims import CLAIMS, DRIVER, add_claim, add_secret, attach, claim, grow, inline
from tests.support.csi_driver import ROOT_DIR, SampleDriver, leftovers
from tests.support.machine import require_program
from tests.support.parity.inspect_node import files
from tests.support.parity.side import AGENTS, Side, started
from tests.support.scrapes import Page

ATTACHED, FAILING = "attached.example.com", "failing.example.com"
RUNNING = ("db", "reader", "raw", "own", "far", "growing", "near", "near-raw", "scratch")
WAITING = ("lost", "lost-inline", "lost-raw", "locked", "refused", "no-inline", "misused", "not-owner")
PATIENCE = 90


def user(name, source, is_block=False, mount=None, script="", **spec):
    use = {"volumeMounts": [{"name": "v", "mountPath": "/v"} | (mount or {})]}
    use = {"volumeDevices": [{"name": "v", "devicePath": "/dev/v"}]} if is_block else use
    volumes = [{"name": "v", **source}]
    return pod(
        name, f"{script}\nsleep 86400", use, volumes=volumes, automountServiceAccountToken=False, **spec
    )


def create_everything(lab, api):
    secrets = {
        f"node{kind}SecretRef": add_secret(api, kind.lower(), kind) for kind in ("Stage", "Publish", "Expand")
    }
    lab.run("truncate", "--size=8M", f"{ROOT_DIR}/local.img")
    lab.run(
        "ln",
        "-s",
        lab.run("losetup", "--find", "--show", f"{ROOT_DIR}/local.img").stdout.strip(),
        "/run/disk",
    )
    lab.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=8M,nr_inodes=100", "none", "/run/folder")
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["lab"]}]}
    local, small = {"nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}, {"size": "16Mi"}
    add_claim(api, "data", csi=secrets | {"fsType": "ext4"}, mountOptions=["noatime"], **small)
    add_claim(api, "raw", csi=secrets, volumeMode="Block", **small)
    add_claim(api, "far", "ReadWriteMany", csi={"driver": ATTACHED}, **small)
    add_claim(api, "growing", "ReadWriteOncePod", csi=secrets | {"fsType": "xfs"}, size="320Mi")
    add_claim(api, "near", local={"path": "/run/folder"}, **local)
    add_claim(api, "near-raw", local={"path": "/run/disk"}, volumeMode="Block", **local)
    add_claim(api, "lost", csi={"driver": "absent.example.com"})
    add_claim(api, "lost-raw", csi={"driver": "absent.example.com"}, volumeMode="Block")
    add_claim(api, "locked", csi={"nodeStageSecretRef": {"name": "absent", "namespace": "default"}})
    add_claim(api, "refused", csi={"driver": FAILING})
    add_claim(api, "misused", volumeMode="Block")
    add_claim(api, "not-owner-v")
    group = {"securityContext": {"fsGroup": 7}}
    template = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "16Mi"}}}}
    ephemeral = {"ephemeral": {"volumeClaimTemplate": template}}
    api.run_pod(user("db", claim("data"), mount={"subPath": "inner"}, script="echo kept > /v/file", **group))
    api.wait_for_pod("db", timeout=PATIENCE)
    for manifest in (
        user("reader", claim("data", readOnly=True)),
        user("own", inline(nodePublishSecretRef={"name": "publish"}, fsType="ext4"), **group),
        user("far", claim("far"), **group),
        *(
            user(name, claim(name), True, script="echo kept > /dev/v")
            for name in ("raw", "near-raw", "lost-raw")
        ),
        *(user(name, claim(name)) for name in ("growing", "near", "lost", "locked", "refused", "misused")),
        user("lost-inline", inline(driver="unstarted.example.com")),
        user("no-inline", inline(driver=FAILING)),
        user("not-owner", ephemeral),
    ):
        api.run_pod(manifest)
    uid = api.run_pod(user("scratch", ephemeral))["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "scratch", "uid": uid, "controller": True}
    add_claim(api, "scratch-v", metadata={"ownerReferences": [owner]}, **small)


def play(agent):
    require_program("mkfs.xfs")
    with started(agent) as side:
        lab, api, seen = side.lab, side.cluster, {}
        few = ("--capabilities", "VOLUME_MOUNT_GROUP")
        drivers = [
            SampleDriver(lab, api, tokenRequests=[{"audience": "vault"}]).start(),
            SampleDriver(lab, api, ATTACHED, few, attachRequired=True, podInfoOnMount=False).start(),
            SampleDriver(lab, api, FAILING, volumeLifecycleModes=["Persistent"]).start(),
        ]
        drivers[2].order("NodeStageVolume", "INTERNAL")
        for name in ("absent.example.com", "unstarted.example.com"):
            SampleDriver(lab, api, name)
        side.start(
            settings={"syncFrequency": "3s", "volumeStatsAggPeriod": "2s", "nodeStatusUpdateFrequency": "2s"}
        )
        registered = api.wait_for(f"{CSI_NODES}/lab", lambda found: len(found["spec"]["drivers"] or ()) == 3)
        create_everything(lab, api)
        node = api.wait_for(f"{NODES}/lab", lambda found: found["status"].get("volumesInUse"))
        seen["registration"] = registration(registered, node)
        attach(api, "far", "lab", ATTACHED)
        pods = {name: api.wait_for_pod(name, timeout=PATIENCE) for name in RUNNING}
        seen["layout"] = layout(lab)
        seen["expansion"] = expansion(api)
        seen["figures"] = wait_until(lambda: figures(side), "the figures of all volumes", PATIENCE)
        seen["events"] = wait_until(lambda: events(api), "an event of each pod that waits", PATIENCE)
        seen["calls"] = distinct(drivers)
        side.kill()
        for name in ("raw", "own", *WAITING):
            api.delete(f"{DEFAULT}/pods/{name}", gracePeriodSeconds=0)
        side.start()
        wait_until(
            lambda: not re.search("pv-raw|csi/v/", lab.path("/proc/1/mountinfo").read_text()),
            "their end",
            PATIENCE,
        )
        staying = [name for name in RUNNING if name not in ("raw", "own")]
        seen["restarts"] = {
            name: api.wait_for_pod(name)["status"]["containerStatuses"][0]["restartCount"] for name in staying
        }
        assert api.get(f"{NODES}/lab")["status"]["volumesInUse"]
        for name in staying:
            api.delete(f"{DEFAULT}/pods/{name}")
        api.wait_for(f"{NODES}/lab", lambda found: not found["status"].get("volumesInUse"), PATIENCE)
        if agent == "kubelet":  # it keeps the record of a block volume that it never staged
            lab.run("rm", "-r", f"{ROOT_DIR}/plugins/kubernetes.io/csi/volumeDevices/pv-lost-raw")
        wait_until(lambda: not leftovers(lab), lambda: f"nothing to be left: {leftovers(lab)}", PATIENCE)
        seen["last calls"] = [call for call in distinct(drivers) if call not in seen["calls"]]
        # The kubelet unpublishes for several pods at once.
        seen["refusals"] = [
            e for d in drivers for e in d.refusals() if agent != "kubelet" or e["code"] != "ABORTED"
        ]
        seen["refusals"] = [each for each in seen["refusals"] if each["call"] != "NodeGetVolumeStats"]
        text = json.dumps(seen)
        for name, found in pods.items():
            text = text.replace(found["metadata"]["uid"], f"<{name}>")
        return json.loads(
            re.sub(r"/dev/loop\d+", "/dev/loop", re.sub("csi-[0-9a-f]{64}", "csi-<hash>", text))
        )


def registration(csi_node, node):
    return {
        "drivers": sorted(csi_node["spec"]["drivers"], key=lambda each: each["name"]),
        "annotations": csi_node["metadata"]["annotations"],
        "is owned": csi_node["metadata"]["ownerReferences"][0]["uid"] == node["metadata"]["uid"],
        "ids": node["metadata"]["annotations"][NODE_ID],
        "labels": {key: value for key, value in node["metadata"]["labels"].items() if "example" in key},
        "in use": node["status"]["volumesInUse"],
    }


def layout(lab):
    """Without what is being tried again and again, and without the folders that the kubelet binds."""
    found = files.tree(lab.path(f"{ROOT_DIR}/plugins/kubernetes.io"), "plugins")
    found |= files.tree(lab.path(f"{ROOT_DIR}/plugins/kubernetes.io~local-volume"), "local")
    for folder in lab.path(f"{ROOT_DIR}/pods").iterdir():
        for part in ("volumes/kubernetes.io~csi", "volumeDevices"):
            found |= (
                files.tree(folder / part, f"{folder.name}/{part}") if (folder / "etc-hosts").exists() else {}
            )
    return {
        path: line for path, line in found.items() if not re.search("failing|absent|lost-raw|misused", path)
    }


def expansion(api):
    versions = api.watch(f"{CLAIMS}?fieldSelector=metadata.name=growing")
    api.patch(f"{CLAIMS}/growing/status", {"status": {"accessModes": ["ReadWriteOncePod"]}})
    grow(api, "growing", "400Mi")
    states = []
    for _, found in versions:
        status = found["status"]
        states.append(
            [status.get("allocatedResourceStatuses"), [c["type"] for c in status.get("conditions", ())]]
        )
        if status["capacity"] == {"storage": "400Mi"}:
            return states[-3:]
    raise AssertionError("the watch has ended")


def figures(side):
    pods = {each["podRef"]["name"]: each.get("volume") for each in side.get("/stats/summary").json()["pods"]}
    samples = Page(side.get("/metrics").body).samples
    stats = {f"{s.name} {s.labels}": s.value for s in samples if s.name.startswith("kubelet_volume_stats")}
    if not all(pods.get(name) for name in RUNNING if name != "far") or len(stats) < 36:
        return None
    has_grown = [value > 300 << 20 for key, value in stats.items() if "capacity" in key and "growing" in key]
    if not (all(has_grown) and pods["growing"][0]["capacityBytes"] > 300 << 20):
        return None
    families = (
        "csi_operations_seconds_count",
        "storage_operation_duration_seconds_count",
        "volume_manager_total",
    )
    ours = [s for s in samples if s.name.startswith(families) and DRIVER in str(s.labels)]
    done = {json.dumps([s.name, s.labels], sort_keys=True) for s in ours if "fail" not in str(s.labels)}
    return {
        "summary": {name: [each | {"time": ""} for each in pods.get(name) or ()] for name in RUNNING},
        "stats": stats,
        "series": sorted(each for each in done if not re.search("verify_controller|access_control", each)),
    }


def events(api):
    """Up to where our own explanation follows."""
    found = {}
    for event in api.items(f"{DEFAULT}/events"):
        about, words = event["involvedObject"], event["message"].partition("; ")[0]
        if re.search("Mount|Map|Resize", event["reason"]) and (
            event["type"] == "Normal" or about["name"] in WAITING
        ):
            words = re.sub(
                r"(with error:|unmounted volumes=\[v\]).*(: (?=volume v|error processing)|$)", r"\1 ", words
            )
            found.setdefault(f"{about['kind']} {about['name']}", set()).add(f"{event['reason']}: {words}")
    has_all = all(f"Pod {name}" in found for name in WAITING) and "PersistentVolumeClaim growing" in found
    return has_all and {name: sorted(told) for name, told in found.items()}


def distinct(drivers):
    """How often a call is repeated, and through which pod a volume is measured, may differ."""
    calls = (each for driver in drivers for each in driver.calls() if each["call"] != "NodeGetVolumeStats")
    return [
        json.loads(text) for text in sorted({json.dumps(each) for each in calls if each["code"] != "ABORTED"})
    ]


@pytest.fixture(scope="module")
def plays():
    with ThreadPoolExecutor() as threads:
        return dict(zip(AGENTS, threads.map(play, AGENTS), strict=True))


def in_order(seen):
    return sorted(seen, key=json.dumps) if isinstance(seen, list) and isinstance(seen[0], dict) else seen


@pytest.mark.parametrize(
    "aspect", ["registration", "calls", "layout", "expansion", "figures", "events", "restarts", "last calls"]
)
def test_it_is_as_under_the_kubelet(plays, aspect):
    assert in_order(plays["nodeagent"][aspect]) == in_order(plays["kubelet"][aspect])


@pytest.mark.parametrize("agent", AGENTS)
def test_the_driver_refuses_nothing(plays, agent):
    assert plays[agent]["refusals"] == [] and not any(plays[agent]["restarts"].values())


@pytest.mark.parametrize("first", AGENTS)
def test_one_takes_down_what_the_other_has_set_up(first):
    with started(first) as side:
        lab, api = side.lab, side.cluster
        driver = SampleDriver(lab, api, attachRequired=True).start()
        side.start(settings={"nodeStatusUpdateFrequency": "2s"})
        api.wait_for_node()
        for name, mode in (("data", "Filesystem"), ("raw", "Block"), ("gone", "Filesystem")):
            add_claim(api, name, size="16Mi", volumeMode=mode)
            api.run_pod(user(name, claim(name), mode == "Block", {"subPath": "part"}))
            attach(api, name, "lab")
        api.run_pod(user("own", inline()))
        before = {name: api.wait_for_pod(name, timeout=PATIENCE) for name in ("data", "raw", "gone", "own")}
        side.kill()
        api.delete(f"{DEFAULT}/pods/gone", gracePeriodSeconds=0)
        side = Side(next(agent for agent in AGENTS if agent != first), lab, api)
        side.start(*["--take-over"] * (first == "kubelet"))
        api.wait_for(f"{NODES}/lab", lambda found: len(found["status"]["volumesInUse"]) == 2, PATIENCE)
        for name in ("data", "raw", "own"):
            now = api.wait_for_pod(name, is_ready)
            if first == "kubelet":
                assert now["status"]["containerStatuses"] == before[name]["status"]["containerStatuses"]
            api.delete(f"{DEFAULT}/pods/{name}")
        api.wait_for(f"{NODES}/lab", lambda found: not found["status"].get("volumesInUse"), PATIENCE)
        wait_until(lambda: not leftovers(lab), lambda: f"nothing to be left: {leftovers(lab)}", PATIENCE)
        assert [each for each in driver.refusals() if each["call"] != "NodeGetVolumeStats"] == []
