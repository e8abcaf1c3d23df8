"""Asks a kubeconfig's `exec` program for a credential."""

import base64
from datetime import datetime

import msgspec
from msgspec import Struct

from nodeagent.cluster.auth.kubeconfig import ExecPlugin, Kubeconfig
from nodeagent.host.children import ChildFailed, ChildProcesses


class Issued(Struct, frozen=True, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Answer(Struct, frozen=True, rename="camel"):
    api_version: str
    status: Issued


async def ask_plugin(
    children: ChildProcesses, plugin: ExecPlugin, config: Kubeconfig, authority: bytes
) -> Issued:
    """Raises Refusal."""
    spec: dict[str, object] = {"interactive": False}
    if plugin.wants_cluster:
        cluster = {
            "server": config.server,
            "tls-server-name": config.server_name,
            "insecure-skip-tls-verify": config.skip_verify,
            "certificate-authority-data": base64.b64encode(authority).decode(),
            "proxy-url": config.proxy,
        }
        spec["cluster"] = {key: value for key, value in cluster.items() if value}
    question = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    variables = plugin.environment | {"KUBERNETES_EXEC_INFO": question.decode()}
    remedy = "Run it by hand to see what it does."
    try:
        answer = msgspec.json.decode(await children.run_program(plugin.command, variables), type=_Answer)
    except ChildFailed as error:
        raise plugin.place.refusal(str(error), plugin.install_hint or remedy) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise plugin.place.refusal(f"printed no ExecCredential: {error}", remedy) from None
    issued = answer.status
    if answer.api_version != plugin.api_version:
        raise plugin.place.refusal(f"answered in {answer.api_version!r}", "Make apiVersion agree with it.")
    if not issued.token and not (issued.client_certificate_data and issued.client_key_data):
        raise plugin.place.refusal("gave neither a token nor a certificate with its key", remedy)
    return issued
