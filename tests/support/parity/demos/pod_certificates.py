"""Pod certificates from one signer. Beside the listed difference, the result holds what must be the same."""

import re
import stat
import time
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support import signer as signing
from tests.support.parity.demos import alone
from tests.support.parity.demos.looking import PATIENCE, api_pod, events, happens, join

SETTINGS = {"featureGates": {"PodCertificateRequest": True}}
KEY_TYPES = ("RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519")


def certified(name, signer, *sources, **spec):
    sources = sources or [{"keyType": "ED25519", "credentialBundlePath": "bundle.pem"}]
    projected = {"sources": [{"podCertificate": {"signerName": signer, **each}} for each in sources]}
    mounted = {"volumeMounts": [{"name": "identity", "mountPath": "/identity"}]}
    return pod(name, container=mounted, volumes=[{"name": "identity", "projected": projected}], **spec)


def folder(side, name):
    uid = api_pod(side, name)["metadata"]["uid"]
    return side.lab.path(f"/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~projected/identity")


def described(key, chain):
    """Of the files' bytes."""
    private, certificates = load_pem_private_key(key, None), x509.load_pem_x509_certificates(chain)
    assert certificates[0].public_key() == private.public_key()
    kind = type(private).__name__.removesuffix("PrivateKey") + str(getattr(private, "key_size", ""))
    return " ".join([kind, *(each.subject.rfc4514_string() for each in certificates)])


def issued(side, signer):
    parts = {"keyPath": "parts/key.pem", "certificateChainPath": "parts/chain.pem"}
    bundles = [{"keyType": each, "credentialBundlePath": each} for each in KEY_TYPES]
    bundles[-1] |= parts | {"maxExpirationSeconds": 7200}
    side.cluster.run_pod(certified("keys", signing.ISSUES, *bundles, securityContext={"runAsUser": 1000}))
    uid = side.cluster.wait_for_pod("keys", timeout=PATIENCE)["metadata"]["uid"]
    files, requests = folder(side, "keys"), signer.requests("keys")
    data = {name: (files / name).read_bytes() for name in (*KEY_TYPES, *parts.values())}
    assert data["ED25519"] == data["parts/key.pem"] + data["parts/chain.pem"]
    found, request = (
        (files / "parts/key.pem").stat(),
        min(requests, key=lambda r: r["spec"]["maxExpirationSeconds"]),
    )
    uids = {
        uid: "the pod's",
        side.cluster.get(f"{NODES}/lab")["metadata"]["uid"]: "the node's",
        side.cluster.get(f"{DEFAULT}/serviceaccounts/default")["metadata"]["uid"]: "the account's",
    }
    (owner,), random = request["metadata"]["ownerReferences"], ("pkixPublicKey", "proofOfPossession")
    return {
        "bundles": [described(data[each], data[each]) for each in KEY_TYPES],
        "lines": [
            line for line in data["RSA4096"].decode().splitlines() if not re.fullmatch(r"[\w+/=]{1,64}", line)
        ],
        "key file": f"{stat.filemode(found.st_mode)} {found.st_uid}",
        "requests": len(requests),
        "name": request["metadata"]["generateName"],
        "owner": {name: uids.get(value, value) for name, value in owner.items()},
        "spec": {
            name: uids.get(value, value) for name, value in request["spec"].items() if name not in random
        },
    }


def held_back(side, signer):
    """What each pod is told, up to where our explanation begins."""
    signers = {"denied": signing.DENIES, "failed": signing.FAILS, "waiting": "example.com/late"}
    for name, each in signers.items():
        side.cluster.run_pod(certified(name, each))

    def told(name):
        words = r".*not issued yet" if name == "waiting" else r'.*permanently.*message=".*"'
        said = (re.match(words, event["message"]) for event in events(side, name, "FailedMount"))
        return next((each[0] for each in said if each), None)

    result = {name: wait_until(lambda name=name: told(name), f"{name}'s event", PATIENCE) for name in signers}
    statuses = [api_pod(side, name)["status"] for name in signers]
    result["states"] = [
        f"{s['phase']} {s['containerStatuses'][0]['state']['waiting']['reason']}" for s in statuses
    ]
    signer.decide(*signer.requests("waiting"))
    side.cluster.wait_for_pod("waiting", timeout=PATIENCE)
    return result | {"requests": [len(signer.requests(name)) for name in signers]}


def refreshed(side, signer):
    bundle = folder(side, "waiting") / "bundle.pem"
    before, (first,) = bundle.read_bytes(), signer.requests("waiting")
    # The kubelet adds up to 5 minutes, and looks every 1 to 2.
    wait_until(lambda: signer.requests("waiting")[1:], "a second request", signing.REFRESH_AFTER + 480)
    is_early = time.time() < datetime.fromisoformat(first["status"]["beginRefreshAt"]).timestamp()
    is_kept = bundle.read_bytes() == before
    signer.decide(signer.requests("waiting")[1])
    wait_until(lambda: bundle.read_bytes() != before, "the new certificate", PATIENCE)
    after = bundle.read_bytes()
    return {
        "before beginRefreshAt": is_early,
        "the files stay until it is issued": is_kept,
        "a new key": after.partition(b"-----END")[0] != before.partition(b"-----END")[0],
        "bundle": described(after, after),
        "restarts": api_pod(side, "waiting")["status"]["containerStatuses"][0]["restartCount"],
    }


def asks_again(side, signer):
    side.cluster.run_pod(certified("forgotten", "example.com/late"))
    (request,) = wait_until(lambda: signer.requests("forgotten"), "its request", PATIENCE)
    side.cluster.delete(f"{signing.REQUESTS}/{request['metadata']['name']}")
    return happens(lambda: signer.requests("forgotten"), 30)


@alone(api_server_flags=signing.API_SERVER_FLAGS)
def life(side):
    """It takes up to a quarter of an hour, for the refresh."""
    join(side, settings=SETTINGS)
    with signing.Signer(side.cluster).running() as signer:
        return {step.__name__: step(side, signer) for step in (held_back, issued, refreshed, asks_again)}
