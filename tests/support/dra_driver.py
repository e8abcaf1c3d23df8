"""The sample DRA driver in a lab with a cluster, and claims for it.

driver = SampleDriver(lab).start()        .calls(), .prepared(), .flag("zero-0.unhealthy"), .process
create_all(api, example())                configs/dra-driver/example.yaml
add_claim(api, "mine", any=[4, 5])        its request "any" is for the devices with those indexes
add_user(api, "web", "mine")              a pod for the scheduler, whose container "main" uses that claim
devices_seen(lab, found, "main")          what a container of that pod has printed
"""

import json
import sys

import yaml

from nodeagent.cluster.resource_claims import RESOURCE_API, SLICES, claims_path
from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.machine import ROOT

DRIVER = "zero.dra.example"
FOLDER = ROOT / "configs/dra-driver"
CLAIMS = claims_path("default")
PREPARE, UNPREPARE = "NodePrepareResources", "NodeUnprepareResources"
HEALTH_GATE = "--feature-gates=ResourceHealthStatus=true"
LIST_DEVICES = "env | grep ^ZERO_ | sort; ls /dev/zero-* 2>/dev/null || echo none"
_COLLECTIONS = {
    "DeviceClass": f"{RESOURCE_API}/deviceclasses",
    "ResourceClaim": CLAIMS,
    "ResourceClaimTemplate": f"{RESOURCE_API}/namespaces/default/resourceclaimtemplates",
    "Deployment": "/apis/apps/v1/namespaces/default/deployments",
    "Pod": f"{DEFAULT}/pods",
}


class SampleDriver:
    def __init__(self, lab, name=DRIVER):
        self.lab, self.name = lab, name

    def start(self):
        command = (sys.executable, "-B", FOLDER / "driver.py", "--name", self.name)
        self.process = self.lab.spawn(*command, log=self.name)
        return self

    def flag(self, name, is_set=True):
        path = self.lab.path(f"/var/lib/kubelet/plugins/{self.name}/{name}")
        path.touch() if is_set else path.unlink()

    def entries(self):
        return [json.loads(line) for line in self.lab.log(self.name).split("\n")[:-1] if line.startswith("{")]

    def calls(self, claim):
        """Those that have worked for the claim of that name, in order."""
        return [
            entry["call"]
            for entry in self.entries()
            for each in entry["request"].get("claims", ())
            if each["name"] == claim and each["uid"] not in entry["errors"]
        ]

    def prepared(self):
        """The UIDs of the claims that have a CDI spec."""
        specs = self.lab.path("/run/cdi").glob(f"{self.name}-*.json")
        return {path.stem.removeprefix(f"{self.name}-") for path in specs}


def create_all(api, things):
    for thing in things:
        api.create(_COLLECTIONS[thing["kind"]], thing)


def example():
    return list(yaml.safe_load_all((FOLDER / "example.yaml").read_text()))


def add_absent_driver(api, name):
    """A class and a slice of one device, which the scheduler believes."""
    selector = {"cel": {"expression": f'device.driver == "{name}"'}}
    api.create(_COLLECTIONS["DeviceClass"], {"metadata": {"name": name}, "spec": {"selectors": [selector]}})
    pool, device = (
        {"name": "lab", "resourceSliceCount": 1},
        {"name": "a", "attributes": {"index": {"int": 0}}},
    )
    spec = {"driver": name, "nodeName": "lab", "pool": pool, "devices": [device]}
    api.create(SLICES, {"metadata": {"name": name}, "spec": spec})


def request(name, indexes, driver=DRIVER):
    selector = {"cel": {"expression": f'device.attributes["{driver}"].index in {indexes}'}}
    return {
        "name": name,
        "exactly": {"deviceClassName": driver, "count": len(indexes), "selectors": [selector]},
    }


def add_claim(api, name, *more, **requests):
    """Returns its UID."""
    devices = {"requests": [*(request(*each) for each in requests.items()), *more]}
    return api.create(CLAIMS, {"metadata": {"name": name}, "spec": {"devices": devices}})["metadata"]["uid"]


def add_user(api, name, *claims, script="sleep 86400", **spec):
    uses = {"resources": {"claims": [{"name": claim} for claim in claims]}}
    named = [{"name": claim, "resourceClaimName": claim} for claim in claims]
    manifest = pod(name, f"{LIST_DEVICES}; {script}", uses, resourceClaims=named, **spec)
    return api.create(f"{DEFAULT}/pods", manifest)


def devices_seen(lab, found, container="main"):
    log = lab.path("/var/log/pods/{namespace}_{name}_{uid}".format(**found["metadata"])) / container

    def printed():
        lines = [line.split(" ", 3)[3] for line in (log / "0.log").read_text().split("\n")[:-1]]
        devices, variables = (sum(line.startswith(start) for line in lines) for start in ("/dev/", "ZERO_"))
        return lines if "none" in lines or devices >= max(variables, 1) else None

    return wait_until(printed, f"{container} to list its devices")


def health_of(found):
    """By device, of the first container."""
    statuses = found["status"]["containerStatuses"][0].get("allocatedResourcesStatus", ())
    return {each["resourceID"][-6:]: each["health"] for status in statuses for each in status["resources"]}
