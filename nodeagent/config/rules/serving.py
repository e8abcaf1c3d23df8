"""The server's address, certificates and authentication."""

import os
import stat
from collections.abc import Iterator

from nodeagent.config.spelling import did_you_mean, printable, quoted
from nodeagent.config.syntax import ip_version
from nodeagent.config.values import Values
from nodeagent.model.problem import Problem

_HTTP2_SUITES = ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256")
_CIPHER_SUITES = """
    TLS_AES_128_GCM_SHA256 TLS_AES_256_GCM_SHA384 TLS_CHACHA20_POLY1305_SHA256
    TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256
    TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA
    TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305
    TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 TLS_ECDHE_ECDSA_WITH_RC4_128_SHA
    TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA
    TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256 TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
    TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305 TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256
    TLS_ECDHE_RSA_WITH_RC4_128_SHA TLS_RSA_WITH_3DES_EDE_CBC_SHA TLS_RSA_WITH_AES_128_CBC_SHA
    TLS_RSA_WITH_AES_128_CBC_SHA256 TLS_RSA_WITH_AES_128_GCM_SHA256 TLS_RSA_WITH_AES_256_CBC_SHA
    TLS_RSA_WITH_AES_256_GCM_SHA384 TLS_RSA_WITH_RC4_128_SHA
    """


def check(values: Values) -> Iterator[Problem]:
    if (values["enableServer"] or values.get("readOnlyPort")) and not ip_version(values["address"]):
        yield values.problem("address", f"{quoted(values['address'])} is not an IP address")
    known = _CIPHER_SUITES.split()
    for index, suite in enumerate(values.get("tlsCipherSuites", ())):
        if suite not in known:
            message = f"{quoted(suite)} is not a cipher suite of Go's TLS library"
            yield values.problem("tlsCipherSuites", message, did_you_mean(suite, known), index)
    suites = values.get("tlsCipherSuites")
    needs_suite = values["enableServer"] and suites and values.get("tlsMinVersion") != "VersionTLS13"
    if needs_suite and not set(suites) & set(_HTTP2_SUITES):
        yield values.problem(
            "tlsCipherSuites", "lacks a suite for HTTP/2", f"Add {' or '.join(_HTTP2_SUITES)}."
        )
    for name, partner in (("tlsCertFile", "tlsPrivateKeyFile"), ("tlsPrivateKeyFile", "tlsCertFile")):
        if values["enableServer"] and values.get(name) and not values.get(partner):
            yield values.problem(name, f"needs {partner}", "Set both, or neither for a self-signed pair.")


def check_on_this_machine(values: Values) -> Iterator[Problem]:
    """A kubelet elsewhere has its own certificates, and a --kubeconfig that its files do not tell of."""
    served = ("tlsCertFile", "tlsPrivateKeyFile") if values["enableServer"] else ()
    for name in (*served, "authentication.x509.clientCAFile"):
        if values.get(name) and (fault := _pem_fault(values[name])):
            yield values.problem(name, f"{printable(values[name])}: {fault}")
    if not values.get("--kubeconfig") and not values.get("--observe-only"):
        yield from _webhooks(values)


def _pem_fault(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return "not a regular file"
        with open(path, "rb") as file:
            return "" if b"-----BEGIN " in file.read(1 << 20) else "not a PEM file"
    except PermissionError:
        return ""  # someone who is not root may be checking root's settings
    except OSError as error:
        return str(error.strerror)
    except ValueError:
        return "not a path"


def _webhooks(values: Values) -> Iterator[Problem]:
    for name, needs_cluster, standalone in (
        ("authentication.webhook.enabled", True, "authentication: {webhook: {enabled: false}}"),
        ("authorization.mode", "Webhook", "authorization: {mode: AlwaysAllow}"),
    ):
        if values[name] == needs_cluster:
            origin = values.origin(name)
            cause = "" if origin.source else " (the default once --config is given)"
            yield Problem(
                f"{quoted(needs_cluster)}{cause} needs an API server, and there is no --kubeconfig",
                f"On a node without a cluster, set '{standalone}'.",
                printable(origin.source or values.get("--config", "")),
                origin.line,
                name,
            )
