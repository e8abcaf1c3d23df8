"""Who may use an image that is present. Beside the listed difference, the result has what is alike."""

import hashlib
import json
import re

from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.parity.demos import alone
from tests.support.parity.demos.looking import PATIENCE, api_pod, join
from tests.support.registry import PASSWORD, PRIVATE_PORT

SETTINGS = {"featureGates": {"KubeletEnsureSecretPulledImages": True}}
RECORDS = "/var/lib/kubelet/image_manager"
PRIVATE, OPEN = f"localhost:{PRIVATE_PORT}", "localhost:5000"
SECRETS = f"{DEFAULT}/secrets"


def file_name(key):
    return f"sha256-{hashlib.sha256(key.encode()).hexdigest()}"


def login(name, password=PASSWORD, registry=PRIVATE):
    config = json.dumps({"auths": {registry: {"username": "puller", "password": password}}})
    kind = "kubernetes.io/dockerconfigjson"
    return {"metadata": {"name": name}, "type": kind, "stringData": {".dockerconfigjson": config}}


def fates(side, **pods):
    """Each is given as "IMAGE POLICY [SECRET]". Returns what it was first told of its image."""
    for name, words in pods.items():
        image, policy, *secrets = words.split()
        container = {"image": image, "imagePullPolicy": policy}
        side.cluster.run_pod(pod(name, container=container, imagePullSecrets=[{"name": s} for s in secrets]))

    def fate(name):
        told = {each["reason"]: each["message"] for each in side.cluster.events(name)}
        if "Pulled" in told and is_ready(api_pod(side, name)):
            return "pulls it" if "Pulling" in told else re.sub('.*" ', "", told["Pulled"])
        if "ErrImageNeverPull" in told:
            return re.sub('.*" ', "", told["ErrImageNeverPull"])
        return "Failed" in told and "Pulling" in told and "fails to pull it"

    return {name: wait_until(lambda name=name: fate(name), f"the fate of {name}", PATIENCE) for name in pods}


def record(side, image):
    """Without what differs from run to run."""
    text = side.lab.path(f"{RECORDS}/pulled/{file_name(image.id)}").read_text()
    found = json.loads(re.sub(r'"uid":"[-0-9a-f]{36}"', '"uid":"any"', text))
    assert found.pop("imageRef") == image.id and found.pop("lastUpdatedTime")
    return found


def tenants(side, registry):
    image, app = registry.push("team/app:1", user="1"), f"{PRIVATE}/team/app:1"
    for secret in (login("login"), login("copy"), login("wrong", "guess")):
        side.cluster.create(SECRETS, secret)
    result = fates(side, owner=f"{app} IfNotPresent login")
    side.kill()
    side.start()
    result |= fates(
        side,
        copier=f"{app} Never copy",
        stranger=f"{app} IfNotPresent",
        guesser=f"{app} Never wrong",
        local="localhost/busybox:1 Never",
    )
    result["record"] = record(side, image)
    side.lab.write(f"{RECORDS}/pulled/{file_name(image.id)}", "{")
    side.kill()
    side.start()
    result |= fates(side, damaged=f"{app} Never login")
    return result | fates(side, mender=f"{app} IfNotPresent login")


def logins(side, registry):
    """Any login will do for this registry, and the one that was sent is recorded."""
    registry.push("free:1", user="2")
    odd = registry.push("odd:1", user="3")
    side.cluster.create(SECRETS, login("odd", 'é<&>"\\\u2028', OPEN))
    result = fates(side, first=f"{OPEN}/free:1 IfNotPresent", odd=f"{OPEN}/odd:1 IfNotPresent odd")
    side.cluster.replace(f"{SECRETS}/odd", login("odd", "rotated", OPEN))
    result["record"] = record(side, odd)
    return result | fates(side, second=f"{OPEN}/free:1 Never", rotated=f"{OPEN}/odd:1 Never odd")


def interrupted(side):
    """What is left when the agent dies as a pull ends: the image, and the intent to pull it."""
    side.kill()
    for user, name in enumerate(("tagged:1", "untagged"), 4):
        image = f"{PRIVATE}/{name}"
        side.lab.add_image(image if ":" in name else f"{image}:latest", user=str(user))
        intent = {"kind": "ImagePullIntent", "apiVersion": "kubelet.config.k8s.io/v1alpha1", "image": image}
        side.lab.write(f"{RECORDS}/pulling/{file_name(image)}", json.dumps(intent))
    side.start()
    return fates(side, alike=f"{PRIVATE}/tagged:1 Never", respelt=f"{PRIVATE}/untagged:latest Never")


def policies(side):
    for user, name in enumerate(("listed:1", "listed:latest"), 6):
        side.lab.add_image(f"localhost/{name}", user=str(user))
    allowlist = ["localhost/listed", f"{PRIVATE}/team/*"]
    images = {
        "private": f"{PRIVATE}/team/app:1",
        "preloaded": "localhost/busybox:1",
        "listed": "localhost/listed",
        "tagged": "localhost/listed:1",
    }
    result = {}
    for number, policy in enumerate(("NeverVerify", "NeverVerifyAllowlistedImages", "AlwaysVerify")):
        listed = {"preloadedImagesVerificationAllowlist": allowlist} if "Allowlisted" in policy else {}
        side.kill()
        side.start(settings=SETTINGS | listed | {"imagePullCredentialsVerificationPolicy": policy})
        found = fates(side, **{f"{name}{number}": f"{image} Never" for name, image in images.items()})
        result[policy] = [name[:-1] for name, fate in found.items() if "can be accessed" in fate]
    return result


@alone()
def life(side):
    registry = side.lab.start_registry()
    registry.serve_with_login()
    join(side, settings=SETTINGS)
    return {
        "tenants": tenants(side, registry),
        "logins": logins(side, registry),
        "interrupted": interrupted(side),
        "policies": policies(side),
    }
