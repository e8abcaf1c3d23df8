"""A signer of PodCertificateRequests, for the real API server or the simulated one.

signer = Signer(api)        it answers for ISSUES, DENIES and FAILS, and leaves other signers' requests alone
signer.answer()             once, for all that are pending; `with signer.running():` does so in a thread
"""

import base64
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nodeagent.model.times import rfc3339

API_SERVER_FLAGS = (
    "--feature-gates=PodCertificateRequest=true",
    "--runtime-config=certificates.k8s.io/v1alpha1=true",
)
REQUESTS = "/apis/certificates.k8s.io/v1alpha1/namespaces/default/podcertificaterequests"
ISSUES, DENIES, FAILS = "example.com/pods", "example.com/denies", "example.com/fails"
REFRESH_AFTER = 330  # seconds. The API server allows no less than 300
_BACKDATED = 600 - REFRESH_AFTER
_ISSUER = x509.Name.from_rfc4514_string("CN=signer")


class Signer:
    def __init__(self, api, now=time.time):
        self._api, self._now, self._key = api, now, ec.generate_private_key(ec.SECP256R1())
        self.root = self._certificate("signer", self._key.public_key(), int(now()))

    def requests(self, pod):
        """Oldest first."""
        found = (each for each in self._api.items(REQUESTS) if each["spec"]["podName"] == pod)
        return sorted(found, key=lambda each: each["metadata"]["creationTimestamp"])

    def answer(self):
        for request in self._api.items(REQUESTS):
            if request["spec"]["signerName"] in (ISSUES, DENIES, FAILS) and not request.get("status"):
                self.decide(request, {DENIES: "Denied", FAILS: "Failed"}.get(request["spec"]["signerName"]))

    def decide(self, request, refusal=None):
        now, spec = int(self._now()), request["spec"]
        condition = {"type": refusal or "Issued", "status": "True", "lastTransitionTime": rfc3339(now)}
        status = {"conditions": [condition | {"reason": "Policy", "message": 'it is "so"'}]}
        if not refusal:
            key = serialization.load_der_public_key(base64.b64decode(spec["pkixPublicKey"]))
            begins = now - _BACKDATED
            status |= {
                "certificateChain": f"{self._certificate(spec['podName'], key, begins)}the root\n{self.root}",
                "notBefore": rfc3339(begins),
                "beginRefreshAt": rfc3339(now + REFRESH_AFTER),
                "notAfter": rfc3339(begins + 3600),
            }
        self._api.replace(f"{REQUESTS}/{request['metadata']['name']}/status", request | {"status": status})

    @contextmanager
    def running(self):
        def serve():
            while not stop.wait(0.3):
                self.answer()

        stop, thread = threading.Event(), threading.Thread(target=serve)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

    def _certificate(self, name, key, begins):
        subject = x509.Name.from_rfc4514_string(f"CN={name}")
        times = (datetime.fromtimestamp(each, UTC) for each in (begins, begins + 3600))
        builder = x509.CertificateBuilder(_ISSUER, subject, key, x509.random_serial_number(), *times)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
