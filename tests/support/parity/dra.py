"""`scripts/parity dra`: one story with the sample DRA driver and the real scheduler, on each agent.

Halfway the agent is killed. A third play begins on the kubelet, and nodeagent takes over from there.
"""

import difflib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import yaml
from google.protobuf.json_format import MessageToDict

from nodeagent.testing import is_ready, wait_until
from nodeagent.testing.kube import DEFAULT
from nodeagent.testing.waiting import comes_true
from tests.support import dra_driver as dra
from tests.support.devices import pod_resources
from tests.support.parity.normalise import normalised
from tests.support.parity.side import KUBELET, OURS, Side, started

PLAYS = {"kubelet": (KUBELET, KUBELET), "nodeagent": (OURS, OURS), "take-over": (KUBELET, OURS)}
PODS = f"{DEFAULT}/pods"
ABSENT = "absent.dra.example"
OWN_EVENT = "FailedUnprepareDynamicResources"  # where the kubelet only logs; see docs/events.md
PATIENCE = 150  # the kubelet looks for the claims of vanished pods once a minute
SETTINGS = {"syncFrequency": "3s", "featureGates": {"ResourceHealthStatus": True}}


def add_arguments(parser):
    parser.add_argument("--play", choices=list(PLAYS)[1:], help="only that one beside the kubelet's")
    parser.add_argument("--show", action="store_true", help="print all that the kubelet has shown")


def run(options):
    names = [KUBELET, options.play] if options.play else list(PLAYS)
    with ThreadPoolExecutor() as threads:
        theirs, *ours = threads.map(lambda name: play(*PLAYS[name]), names)
    if options.show:
        print(yaml.safe_dump(theirs, sort_keys=False, width=200))
    failed = 0
    for name, seen in zip(names[1:], ours, strict=True):
        for aspect in theirs:
            sides = (yaml.safe_dump(each[aspect], width=300).splitlines() for each in (theirs, seen))
            lines = list(difflib.unified_diff(*sides, KUBELET, name, lineterm="", n=6))
            print(f"{'FAILED' if lines else 'ok':6} {name}: {aspect}", *lines, sep="\n  ")
            failed += bool(lines)
    print(f"{len(theirs) * len(ours)} compared, {failed} failed")
    return 1 if failed else 0


def play(first, second):
    """Aspect -> what was seen."""
    with started(first, api_server_flags=[dra.HEALTH_GATE]) as side:
        story = Story(side)
        try:
            story.begin()
            story.fail_to_prepare()
            story.finish_a_pod()
            story.restart_as(second)
            story.fail_to_unprepare()
            story.lose_the_driver()
        except AssertionError as error:
            for log in (dra.DRIVER, "agent"):
                error.add_note(f"the {log} log, under {story.side.agent}:\n{side.lab.log(log)[-4000:]}")
            raise
    # A claim that was made from a template has a random name.
    return json.loads(re.sub(r"split-zeros-\w{5}", "split-zeros", json.dumps(normalised(story.seen))))


class Story:
    def __init__(self, side):
        self.side, self.lab, self.api, self.seen = side, side.lab, side.cluster, {}
        self.driver = dra.SampleDriver(self.lab)

    def begin(self):
        self.api.start_controllers()
        self.side.start(settings=SETTINGS)
        self.driver.start()
        for thing in dra.example():
            if thing["metadata"]["name"] == "sharer-2":  # given both at once, the kubelet may prepare twice
                self.api.wait_for_pod("sharer-1", timeout=PATIENCE)
            dra.create_all(self.api, [thing])
        for name, index in (("left", 4), ("right", 5)):
            dra.add_claim(self.api, name, any=[index])
        idle = {"name": "idle", "image": "localhost/busybox:1", "command": ["sh", "-c", dra.LIST_DEVICES]}
        first = idle | {"name": "first", "resources": {"claims": [{"name": "right"}]}}
        dra.add_user(self.api, "both", "left", "right", initContainers=[idle, first])
        names = ("sharer-1", "sharer-2", "split", "both")
        pods = {name: self.api.wait_for_pod(name, timeout=PATIENCE) for name in names}
        self.seen["registration"] = self.driver.entries()[0]
        self.seen["what containers see"] = {
            f"{name}/{each['name']}": dra.devices_seen(self.lab, found, each["name"])
            for name, found in pods.items()
            for each in (*found["spec"].get("initContainers", ()), *found["spec"]["containers"])
        }
        self.note_health("Healthy", "sharer-1")
        self.seen["statuses"] = {name: self.status(name) for name in names}
        self.seen["pod-resources"] = self.pod_resources()
        self.driver.flag("zero-0.unhealthy")
        self.note_health("Unhealthy", "sharer-2")

    def fail_to_prepare(self):
        api = self.api
        self.driver.flag(f"failing.{dra.PREPARE}.fail")
        dra.add_claim(api, "failing", any=[6])
        dra.add_user(api, "failing", "failing")
        dra.add_absent_driver(api, ABSENT)
        dra.add_claim(api, "driverless", dra.request("any", [0], ABSENT))
        dra.add_user(api, "driverless", "driverless")
        dra.add_claim(api, "unallocated", any=[99])
        dra.add_user(api, "unallocated", "unallocated", nodeName="lab")
        dra.add_user(api, "claimless", "missing", nodeName="lab")
        for name in ("failing", "driverless", "unallocated", "claimless"):
            comes_true(lambda name=name: self.warnings(name), 30)
            api.wait_for_pod(name, lambda found: found["status"].get("containerStatuses"))
            self.seen[f"the pod {name}"] = {"events": self.warnings(name), "status": self.status(name)}
        self.driver.flag(f"failing.{dra.PREPARE}.fail", False)
        api.wait_for_pod("failing", timeout=PATIENCE)
        for name in ("driverless", "unallocated", "claimless"):
            api.delete(f"{PODS}/{name}")
            api.wait_for_none(f"{PODS}/{name}", PATIENCE)

    def finish_a_pod(self):
        dra.add_claim(self.api, "brief", any=[7])
        dra.add_user(self.api, "brief", "brief", script="true", restartPolicy="Never")
        self.api.wait_for_pod("brief", lambda found: found["status"]["phase"] == "Succeeded", PATIENCE)
        self.seen["calls by the time that a pod has succeeded"] = self.driver.calls("brief")

    def restart_as(self, agent):
        api, flags = self.api, ["--take-over"] * (agent != self.side.agent)
        before, (old,) = self.container_ids(), self.slices()
        claim = api.get(f"{PODS}/split")["status"]["resourceClaimStatuses"][0]["resourceClaimName"]
        self.side.kill()
        api.delete(f"{PODS}/split", gracePeriodSeconds=0)
        self.side = Side(agent, self.lab, api).start(*flags)
        self.seen["a start deletes the slices"] = comes_true(lambda: old not in self.slices(), 30)
        comes_true(lambda: dra.UNPREPARE in self.driver.calls(claim), PATIENCE)
        self.seen["calls for a pod that went meanwhile"] = self.driver.calls(claim)
        self.seen["containers are kept"] = self.container_ids() == before
        self.seen["pod-resources after the restart"] = self.pod_resources()
        self.driver.flag("zero-0.unhealthy", False)
        self.note_health("Healthy", "sharer-2", "after the restart")
        for name in ("sharer-1", "sharer-2"):
            api.delete(f"{PODS}/{name}")
            api.wait_for_none(f"{PODS}/{name}", PATIENCE)
            self.seen[f"calls when {name} has gone"] = self.driver.calls("shared")

    def fail_to_unprepare(self):
        self.driver.flag(f"failing.{dra.UNPREPARE}.fail")
        self.api.delete(f"{PODS}/failing")

        def refusals():
            return [
                each for each in self.driver.entries() if each["call"] == dra.UNPREPARE and each["errors"]
            ]

        wait_until(lambda: len(refusals()) > 1, "a second try to unprepare", PATIENCE)
        found = self.api.get(f"{PODS}/failing")
        self.seen["while a claim cannot be unprepared"] = {
            "phase": found and found["status"]["phase"],
            "events": self.warnings("failing"),
        }
        self.driver.flag(f"failing.{dra.UNPREPARE}.fail", False)
        self.api.wait_for_none(f"{PODS}/failing", PATIENCE)
        self.seen["calls for the claim that failed"] = self.driver.calls("failing")

    def lose_the_driver(self):
        wait_until(self.slices, "the slice")
        self.driver.process.kill()
        self.seen["a vanished driver's slice"] = {
            "is gone within 20 s": comes_true(lambda: not self.slices(), 20),
            "is gone within 60 s": comes_true(lambda: not self.slices(), 40),
        }
        self.note_health("Unknown", "both")
        self.seen["its pod stays ready"] = is_ready(self.api.get(f"{PODS}/both"))
        self.driver.start()
        self.api.delete(f"{PODS}/both")
        self.api.wait_for_none(f"{PODS}/both", PATIENCE)
        self.seen["calls for two claims of a pod"] = [
            [entry["call"], sorted(entry["request"]["claims"], key=lambda claim: claim["name"])]
            for entry in self.driver.entries()
            if "'left'" in str(entry)
        ]
        self.seen["claims left prepared"] = sorted(self.driver.prepared())

    def note_health(self, wanted, name, when=""):
        def health():
            return dra.health_of(self.api.get(f"{PODS}/{name}"))

        comes_true(lambda: set(health().values()) == {wanted}, 30)
        self.seen[f"health: {wanted} {when}".strip()] = health()

    def slices(self):
        found = self.api.items(f"{dra.SLICES}?fieldSelector=spec.driver={dra.DRIVER}")
        return [each["metadata"]["uid"] for each in found]

    def container_ids(self):
        pods = (self.api.get(f"{PODS}/{name}") for name in ("sharer-1", "sharer-2", "both", "failing"))
        return [each["containerID"] for found in pods for each in found["status"]["containerStatuses"]]

    def status(self, name):
        status = self.api.get(f"{PODS}/{name}")["status"]
        for each in status["containerStatuses"]:  # the kubelet lists them from a map
            each.get("allocatedResourcesStatus", []).sort(key=lambda resource: resource["name"])
            if self.side.agent == OURS:
                each["state"].get("waiting", {}).pop("message", None)  # listed: it says what it waits for
                if name == "split":  # listed as health-of-generated-claims
                    each.pop("allocatedResourcesStatus", None)
        return status

    def warnings(self, name):
        """Up to where our own explanation follows."""
        events = (each for each in self.api.events(name) if each["source"].get("component") == "kubelet")
        told = {f"{e['reason']}: {e['message'].partition('. ')[0]}" for e in events if e["type"] == "Warning"}
        return sorted(each for each in told if not each.startswith(OWN_EVENT))

    def pod_resources(self):
        root = self.lab.path("/var/lib/kubelet")
        listed = MessageToDict(pod_resources(root, "List"))["podResources"]
        containers = (container for each in listed for container in each["containers"])
        for claim in (claim for each in containers for claim in each.get("dynamicResources", ())):
            for device in claim["claimResources"] if self.side.agent == KUBELET else ():
                del device["cdiDevices"][:-1]  # listed as cdi-names-in-pod-resources
        return {
            "List": {each["name"]: each for each in listed},
            "Get": MessageToDict(pod_resources(root, "Get", pod_name="both", pod_namespace="default")),
        }
