"""Pod certificates and pull verification give what `scripts/parity differences` has seen the kubelet give."""

import pytest

from tests.support import signer as signing
from tests.support.parity import differences
from tests.support.parity.demos import pod_certificates, pull_verification
from tests.support.parity.demos.looking import join
from tests.support.parity.demos.pull_verification import PRIVATE, SECRETS, fates, login
from tests.support.parity.side import KUBELET, OURS, Side, started
from tests.support.registry import PASSWORD

SETTINGS = {
    "featureGates": pod_certificates.SETTINGS["featureGates"] | pull_verification.SETTINGS["featureGates"]
}
HANDED_DOWN = f"{PRIVATE}/handed-down:1"


def kubelets(entry):
    return next(each.sees.kubelet for each in differences.entries() if each.id == entry)


@pytest.fixture(scope="module")
def side():
    """It has taken over from a kubelet that had pulled an image."""
    with started(KUBELET, api_server_flags=signing.API_SERVER_FLAGS) as kubelet:
        side = Side(OURS, kubelet.lab, kubelet.cluster)
        side.registry = side.lab.start_registry()
        side.registry.serve_with_login()
        side.registry.push("handed-down:1", user="9")
        side.cluster.create(SECRETS, login("theirs"))
        join(kubelet, settings=SETTINGS)
        assert fates(kubelet, before=f"{HANDED_DOWN} IfNotPresent theirs") == {"before": "pulls it"}
        kubelet.stop()
        yield side.start("--take-over", "--v=9")


def test_the_kubelets_records_count_after_a_take_over(side):
    side.cluster.create(SECRETS, login("another"))
    assert fates(side, heir=f"{HANDED_DOWN} Never another", outsider=f"{HANDED_DOWN} Never") == {
        "heir": "already present on machine and can be accessed by the pod",
        "outsider": "is not present with pull policy of Never",
    }


def test_certificates_are_those_that_the_kubelet_gets_and_no_key_is_logged(side):
    expected = kubelets("deleted-certificate-request")
    with signing.Signer(side.cluster).running() as signer:
        assert pod_certificates.held_back(side, signer) == expected["held_back"]
        assert pod_certificates.issued(side, signer) == expected["issued"]
    key = (pod_certificates.folder(side, "keys") / "parts/key.pem").read_text().splitlines()[1]
    assert key not in side.log and "PRIVATE KEY" not in side.log


def test_a_private_image_is_for_the_pods_that_the_kubelet_gives_it_to(side):
    expected = kubelets("interrupted-pull")
    assert pull_verification.logins(side, side.registry) == expected["logins"]
    assert pull_verification.tenants(side, side.registry) == expected["tenants"]
    assert PASSWORD not in side.log
