"""Reads the current context of a kubeconfig file. No message made here quotes a secret."""

import base64
import os
from typing import Any, NoReturn
from urllib.parse import quote, urlsplit

from msgspec import Struct

from nodeagent.documents import MAX_BYTES, Document, KeyPath, format_path, parse_first_document
from nodeagent.host.proxy import proxy_from_environment
from nodeagent.host.seam import Files, Host
from nodeagent.model.problem import Problem, Refusal

EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_KIND_NAMES = {str: "text", bool: "true or false", list: "a list", dict: "a mapping"}


class KubeconfigField(Struct, frozen=True):
    """Where in the kubeconfig something was written."""

    source: str = ""
    line: int = 0
    field: str = ""

    def refusal(self, message: str, remedy: str) -> Refusal:
        return Refusal(Problem(message, remedy, self.source, self.line, self.field))


class Material(Struct, frozen=True):
    """A certificate, key or token: given in the kubeconfig itself, or in a file that may change."""

    place: KubeconfigField
    data: bytes = b""
    file: str = ""

    def __repr__(self) -> str:
        return f"Material({self.place})"

    async def read(self, host: Host) -> bytes:
        if not self.file:
            return self.data
        try:
            return await host.offload_at(self.file, host.files.read, self.file, MAX_BYTES)
        except OSError as error:
            message = f"cannot read {self.file}: {error.strerror}"
            raise self.place.refusal(message, "Correct the path, or put that file back.") from None


class ExecPlugin(Struct, frozen=True):
    place: KubeconfigField
    api_version: str
    command: tuple[str, ...]
    environment: dict[str, str]
    wants_cluster: bool
    install_hint: str

    def __repr__(self) -> str:
        return f"ExecPlugin({self.place})"


class Kubeconfig(Struct, frozen=True):
    server: str
    authority: Material | None = None  # None: the machine's own trust store
    server_name: str = ""
    skip_verify: bool = False
    proxy: str = ""
    certificate: Material | None = None
    key: Material | None = None
    token: Material | None = None
    plugin: ExecPlugin | None = None
    environment_proxy: str = ""  # used in the absence of `proxy`, and never written to a file
    login: Material | None = None  # "username:password"
    impersonation: tuple[tuple[str, str], ...] = ()  # headers


def load_kubeconfig(files: Files, path: str) -> Kubeconfig:
    """Blocks. Raises Refusal."""
    path = os.path.abspath(path)
    try:
        data = files.read(path, MAX_BYTES + 1)
    except OSError as error:
        remedy = "Name the node's kubeconfig, or give --bootstrap-kubeconfig to have one made."
        raise Refusal(Problem(f"cannot read this kubeconfig: {error.strerror}", remedy, path)) from None
    document = parse_first_document(data, path)
    if not isinstance(document.value, dict):
        remedy = "It needs clusters, users, contexts and current-context."
        raise Refusal(Problem("this is not a kubeconfig", remedy, path, document.line()))
    top = _Section(document, path, (), document.value)
    context = top.entry("context", top, "current-context")
    cluster = top.entry("cluster", context, "cluster")
    user = top.entry("user", context, "user") if context.text("user") else context.section("user")
    return _combine(cluster, user)


class _Section:
    def __init__(self, document: Document, source: str, path: KeyPath, values: dict[str, Any]) -> None:
        self._document, self._source, self._path, self._values = document, source, path, values

    def place(self, *keys: str | int) -> KubeconfigField:
        path = (*self._path, *keys)
        return KubeconfigField(self._source, self._document.line(path), format_path(path))

    def refuse(self, key: str, message: str, remedy: str) -> NoReturn:
        raise self.place(key).refusal(message, remedy)

    def has(self, key: str) -> bool:
        return bool(self._values.get(key))

    def value(self, key: str, kind: type) -> Any:
        value = self._values.get(key)
        if value is not None and not isinstance(value, kind):
            self.refuse(key, f"must be {_KIND_NAMES[kind]}", "Put it in quotes." if kind is str else "")
        return value or kind()

    def text(self, key: str) -> str:
        return str(self.value(key, str))

    def items(self, key: str, kind: type) -> list[Any]:
        items: list[Any] = self.value(key, list)
        for index, item in enumerate(items):
            if not isinstance(item, kind):
                raise self.place(key, index).refusal(f"must be {_KIND_NAMES[kind]}", "")
        return items

    def section(self, key: str) -> "_Section":
        return _Section(self._document, self._source, (*self._path, key), self.value(key, dict))

    def sections(self, key: str) -> list["_Section"]:
        return [
            _Section(self._document, self._source, (*self._path, key, index), item)
            for index, item in enumerate(self.items(key, dict))
        ]

    def entry(self, kind: str, referrer: "_Section", key: str) -> "_Section":
        """The cluster, user or context that `referrer` names under `key`."""
        entries = {entry.text("name"): entry for entry in self.sections(f"{kind}s")}
        name = referrer.text(key)
        if name not in entries:
            known = ", ".join(map(repr, entries))
            remedy = f"Name one of {known}." if entries else f"Add one under '{kind}s'."
            referrer.refuse(key, f"there is no {kind} named {name!r}" if name else "is not set", remedy)
        return entries[name].section(kind)

    def file(self, key: str) -> str:
        return os.path.join(os.path.dirname(self._source), self.text(key))

    def material(self, key: str) -> Material | None:
        inline = f"{key}-data"
        if self.has(key) and self.has(inline):
            self.refuse(key, f"is given together with {inline}", "Keep one of them.")
        if not self.has(inline):
            return Material(self.place(key), file=self.file(key)) if self.has(key) else None
        try:
            data = base64.b64decode("".join(self.text(inline).split()), validate=True)
        except ValueError:
            self.refuse(inline, "is not base64", "Write the output of 'base64 -w0 FILE' here.")
        return Material(self.place(inline), data)


def _combine(cluster: _Section, user: _Section) -> Kubeconfig:
    if user.has("auth-provider"):  # the kubelet has none of them either
        user.refuse(
            "auth-provider", "is not supported", "Use a client certificate, a token, a tokenFile or exec."
        )
    certificate, private_key = user.material("client-certificate"), user.material("client-key")
    if certificate and not private_key:
        raise certificate.place.refusal("has no key", "Add client-key or client-key-data.")
    authority = cluster.material("certificate-authority")
    skip_verify = cluster.value("insecure-skip-tls-verify", bool)
    if authority and skip_verify:
        cluster.refuse("insecure-skip-tls-verify", "contradicts the certificate authority", "Remove it.")
    server = _url(cluster, "server")
    return Kubeconfig(
        server=server,
        authority=authority,
        server_name=cluster.text("tls-server-name"),
        skip_verify=skip_verify,
        proxy=_url(cluster, "proxy-url") if cluster.has("proxy-url") else "",
        certificate=certificate,
        key=private_key,
        token=_token(user),
        plugin=_plugin(user.section("exec")) if user.has("exec") else None,
        environment_proxy="" if cluster.has("proxy-url") else _environment_proxy(server),
        login=_login(user),
        impersonation=_impersonation(user),
    )


def _url(cluster: _Section, key: str) -> str:
    text = cluster.text(key)
    url = (text if "://" in text else f"https://{text}").rstrip("/")
    if not _is_http(url) or (key == "server" and "@" in url):
        cluster.refuse(key, "is not an http or https address", "Write it as https://10.0.0.1:6443.")
    return url


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(valid) and " " not in url and url.isprintable()


def _environment_proxy(server: str) -> str:
    variable, url = proxy_from_environment(server, os.environ)
    if url and not _is_http(url):
        remedy = "Write it as http://proxy:3128, or add the API server to NO_PROXY."
        raise Refusal(Problem("is not an http or https address", remedy, variable))
    return url


def _login(user: _Section) -> Material | None:
    if not (given := next(filter(user.has, ("username", "password")), "")):
        return None
    if user.has("token") or user.has("tokenFile"):
        user.refuse(given, "is given together with a token", "Keep one of them.")
    return Material(user.place(given), f"{user.text('username')}:{user.text('password')}".encode())


def _impersonation(user: _Section) -> tuple[tuple[str, str], ...]:
    extra = user.section("as-user-extra")
    by_key = {
        "as": [("User", user.text("as"))],
        "as-uid": [("Uid", user.text("as-uid"))],
        "as-groups": [("Group", group) for group in user.items("as-groups", str)],
        "as-user-extra": [
            (f"Extra-{quote(str(key), safe='')}", value)
            for key in user.value("as-user-extra", dict)
            for value in extra.items(key, str)
        ],
    }
    headers = []
    for key in filter(user.has, by_key):
        if not user.has("as"):
            user.refuse(key, "needs a user to impersonate", "Add 'as', or remove this.")
        if not all(value.isprintable() for _, value in by_key[key]):
            user.refuse(key, "has a character that cannot be sent", "Remove line breaks and the like.")
        headers += [(f"Impersonate-{name}", value) for name, value in by_key[key]]
    return tuple(headers)


def _token(user: _Section) -> Material | None:
    if user.has("tokenFile"):
        return Material(user.place("tokenFile"), file=user.file("tokenFile"))
    return Material(user.place("token"), user.text("token").encode()) if user.has("token") else None


def _plugin(section: _Section) -> ExecPlugin:
    if section.text("apiVersion") not in EXEC_VERSIONS:
        section.refuse("apiVersion", "is not supported", f"Use {' or '.join(EXEC_VERSIONS)}.")
    if section.text("interactiveMode") == "Always":
        section.refuse("interactiveMode", "asks for a terminal, and the agent has none", "Set it to Never.")
    if not (program := section.text("command")):
        section.refuse("command", "is not set", "Name the program that prints the credential.")
    return ExecPlugin(
        place=section.place("command"),
        api_version=section.text("apiVersion"),
        command=(section.file("command") if "/" in program else program, *section.items("args", str)),
        environment={entry.text("name"): entry.text("value") for entry in section.sections("env")},
        wants_cluster=section.value("provideClusterInfo", bool),
        install_hint=section.text("installHint"),
    )
