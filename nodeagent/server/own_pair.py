"""The self-signed pair in --cert-dir: whether a new one is due, and having it made."""

import errno
import ipaddress
import os
import re
import socket
import ssl
import time
from collections.abc import Sequence

import msgspec

from nodeagent.host.children import ChildFailed, ChildProcesses
from nodeagent.host.files import UNWRITABLE
from nodeagent.host.syscalls import memory_file
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.tls_context import Pair

RENEW_BEFORE = 7 * 86400
_TOOL = os.path.join(os.path.dirname(__file__), "self_signed.py")
_REMEDY = "Choose a writable --cert-dir, or set tlsCertFile and tlsPrivateKeyFile."
_IP_ADDRESS_TAG = 0x87  # of a subject's alternative name, in DER


def own_files(cert_dir: str) -> tuple[str, str]:
    stem = os.path.abspath(os.path.join(cert_dir, "kubelet"))
    return f"{stem}.crt", f"{stem}.key"


def is_due(chain: bytes, names: Sequence[str]) -> bool:
    """We or the kubelet made it, and it is about to expire; or we did, and it lacks an address."""
    # ssl shows the dates of issuers only. In our pairs and the kubelet's, both share one lifetime.
    reader = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        with memory_file(chain) as path:
            reader.load_verify_locations(path)
    except ssl.SSLError:
        return False  # loading the pair says what is wrong
    issuers = [each for each in reader.get_ca_certs() if re.search(r"-ca@\d+'", str(each["subject"]))]
    if any(ssl.cert_time_to_seconds(str(each["notAfter"])) - time.time() < RENEW_BEFORE for each in issuers):
        return True
    is_ours = any("'nodeagent-ca@" in str(issuer["subject"]) for issuer in issuers)
    return is_ours and not all(_covers(chain, name) for name in names)


def _covers(chain: bytes, name: str) -> bool:
    try:
        address = ipaddress.ip_address(name).packed
        leaf = ssl.PEM_cert_to_DER_cert(chain.decode().partition(ssl.PEM_FOOTER)[0] + ssl.PEM_FOOTER)
    except ValueError:  # not an address, or a file that someone has edited
        return True
    return bytes((_IP_ADDRESS_TAG, len(address))) + address in leaf


async def make_pair(
    children: ChildProcesses, cert_dir: str, names: Sequence[str], disk_answers: bool
) -> tuple[Pair, Problem | None]:
    """With why it is not on disk, if that is the disk's fault. Raises Refusal over anything else."""
    files = own_files(cert_dir)
    names = (*names, socket.gethostname(), "localhost", "127.0.0.1", "::1")
    arguments = (*(files if disk_answers else ("", "")), *filter(None, dict.fromkeys(names)))
    try:
        output = await children.run_script(_TOOL, *arguments)
    except ChildFailed as error:
        raise Refusal(Problem(f"cannot make a self-signed certificate: {error}", _REMEDY)) from None
    chain, key, code = msgspec.json.decode(output, type=tuple[str, str, int | None])
    pair = Pair(chain.encode(), key.encode(), *files, is_self_signed=True)
    if disk_answers and not code:
        return pair, None
    message = f"cannot write a self-signed certificate: {os.strerror(code) if code else 'it does not answer'}"
    if code and code not in (*UNWRITABLE, errno.EIO):
        raise Refusal(Problem(message, _REMEDY, cert_dir))
    return pair, Problem(message, "Check that disk. Until then, one is kept in memory only.", cert_dir)
