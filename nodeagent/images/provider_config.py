"""Reads --image-credential-provider-config, and refuses what the kubelet refuses.

No message quotes `args` or `env`, which can hold secrets.
"""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.config.syntax import is_label_key
from nodeagent.documents import MAX_BYTES, Document, KeyPath, format_path, parse_first_document
from nodeagent.host.seam import Files, Host
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.times import SECOND, parse_duration

TOKEN_GATE = "KubeletServiceAccountTokenForCredentialProviders"

_CONFIG_FLAG, _FOLDER_FLAG = "--image-credential-provider-config", "--image-credential-provider-bin-dir"
_VERSIONS = ("v1", "v1beta1", "v1alpha1")
_CONFIG_VERSIONS = tuple(f"kubelet.config.k8s.io/{version}" for version in _VERSIONS)
_PLUGIN_VERSIONS = tuple(f"credentialprovider.kubelet.k8s.io/{version}" for version in _VERSIONS)
_REQUIRED, _OPTIONAL = "requiredServiceAccountAnnotationKeys", "optionalServiceAccountAnnotationKeys"
_TOKEN_SHAPE = {
    "serviceAccountTokenAudience": str,
    "cacheType": str,
    "requireServiceAccount": bool,
    _REQUIRED: [str],
    _OPTIONAL: [str],
}
_PROVIDER_SHAPE = {
    "name": str,
    "apiVersion": str,
    "matchImages": [str],
    "defaultCacheDuration": str,
    "args": [str],
    "env": [{"name": str, "value": str}],
    "tokenAttributes": _TOKEN_SHAPE,
}
_SHAPE = {"apiVersion": str, "kind": str, "providers": [_PROVIDER_SHAPE]}
_IN_WORDS = {str: "text, in quotes if need be", bool: "true or false", list: "a list", dict: "a mapping"}
# What Go takes for a URL, once https:// is put before it.
_HOST_AND_PATH = re.compile(
    r"(\[[^]/]*\]|[^][/\\^`{|}%\x00-\x20]*(?=:)|[^][/\\^`{|}%:\x00-\x20]*)(:[0-9]*)?(/.*)?"
)

_Fault = tuple[KeyPath, str, str]  # where, the message and the remedy


class TokenAttributes(Struct, frozen=True, rename="camel"):
    service_account_token_audience: str
    cache_type: str
    require_service_account: bool
    required_service_account_annotation_keys: tuple[str, ...] = ()
    optional_service_account_annotation_keys: tuple[str, ...] = ()


class Provider(Struct, frozen=True):
    name: str
    api_version: str
    match_images: tuple[str, ...]
    default_cache_seconds: float
    command: tuple[str, ...]
    environment: dict[str, str]
    tokens: TokenAttributes | None

    def __repr__(self) -> str:
        return f"Provider({self.name})"


class ProviderConfig(Struct, frozen=True):
    providers: tuple[Provider, ...]
    hash: str  # the kubelet's, of the same files
    warnings: tuple[Problem, ...]


async def load_providers(host: Host, settings: Settings) -> ProviderConfig:
    """Raises Refusal."""
    path, folder = settings.pulls.provider_config, settings.pulls.provider_bin_dir
    try:
        contents = await host.offload_at(path, _read_files, host.files, path)
    except OSError as error:
        remedy = "Name a CredentialProviderConfig file, or a directory of them."
        problem = Problem(
            f"cannot be read: {error.strerror}", remedy, error.filename or path, 0, _CONFIG_FLAG
        )
        raise Refusal(problem) from None
    providers: dict[str, Provider] = {}
    warnings: list[Problem] = []
    digest = hashlib.sha256()
    for file, data in contents.items():
        digest.update(len(data).to_bytes(8, "big") + data)
        document = parse_first_document(data, file)
        _refuse(file, document, _file_faults(document))
        for index, entry in enumerate(_without_nulls(document.value).get("providers", ())):
            at = ("providers", index)
            has_tokens = TOKEN_GATE in settings.gates and document.value["apiVersion"] == _CONFIG_VERSIONS[0]
            _refuse(file, document, _provider_faults(entry or {}, providers, has_tokens), at)
            provider = providers[entry["name"]] = _provider(entry, folder)
            _refuse(file, document, iter(await _program_faults(host, provider.command[0])), at)
            warnings += _problems(file, document, _idle_patterns(provider), at)
    if not providers:
        remedy = "List one under 'providers'. In a directory, only *.json, *.yaml and *.yml are read."
        raise Refusal(Problem("names no provider", remedy, path, 0, _CONFIG_FLAG))
    return ProviderConfig(tuple(providers.values()), f"sha256:{digest.hexdigest()}", tuple(warnings))


def _read_files(files: Files, path: str) -> dict[str, bytes]:
    def is_folder(path: str, follow: bool) -> bool:
        return (info := files.info(path, follow)) is not None and info.kind == "directory"

    paths = [path]
    if is_folder(path, follow=True):
        named = (f"{path}/{name}" for name in files.names(path) if name.endswith((".json", ".yaml", ".yml")))
        paths = [each for each in named if not is_folder(each, follow=False)]
    return {each: files.read(each, MAX_BYTES + 1) for each in paths}


def _problems(file: str, document: Document, faults: Iterator[_Fault], at: KeyPath) -> list[Problem]:
    return [
        Problem(message, remedy, file, document.line((*at, *path)), format_path((*at, *path)))
        for path, message, remedy in faults
    ]


def _refuse(file: str, document: Document, faults: Iterator[_Fault], at: KeyPath = ()) -> None:
    if problems := _problems(file, document, faults, at):
        raise Refusal(*problems)


def _file_faults(document: Document) -> Iterator[_Fault]:
    top = document.value if isinstance(document.value, dict) else {}
    if top.get("kind") != "CredentialProviderConfig" or top.get("apiVersion") not in _CONFIG_VERSIONS:
        remedy = f"Start it with apiVersion: {_CONFIG_VERSIONS[0]} and kind: CredentialProviderConfig."
        yield (), "this is not a configuration of credential providers", remedy
        return
    for duplicate in document.duplicates:
        yield duplicate.path, "is written twice", "Remove one of them."
    yield from _shape_faults(top, _SHAPE, ())


def _shape_faults(value: Any, shape: Any, path: KeyPath) -> Iterator[_Fault]:
    kind = shape if isinstance(shape, type) else type(shape)
    if value is None:
        return
    if not isinstance(value, kind):
        yield path, "has the wrong type", f"Write {_IN_WORDS[kind]}."
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _shape_faults(item, shape[0], (*path, index))
    elif isinstance(value, dict):
        for key, member in value.items():
            if key in shape:
                yield from _shape_faults(member, shape[key], (*path, key))
            else:
                yield (*path, key), "no such field", did_you_mean(str(key), shape, "Remove it.")


def _without_nulls(value: Any) -> Any:
    """In a list, null is the empty value."""
    if isinstance(value, dict):
        return {key: _without_nulls(member) for key, member in value.items() if member is not None}
    return [_without_nulls(item) or "" for item in value] if isinstance(value, list) else value


def _provider_faults(
    entry: dict[str, Any], earlier: dict[str, Provider], has_tokens: bool
) -> Iterator[_Fault]:
    name = entry.get("name", "")
    if name in ("", ".", "..") or re.search("[/ \0]", name):
        remedy = f"Give the name of a program in {_FOLDER_FLAG}, without spaces."
        yield ("name",), f"{quoted(name)} is not a file's name", remedy
    elif name in earlier:
        yield (
            ("name",),
            f"an earlier provider is also called {quoted(name)}",
            "Join the two, or link the program.",
        )
    if entry.get("apiVersion") not in _PLUGIN_VERSIONS:
        yield ("apiVersion",), "is missing or not supported", f"Write {_PLUGIN_VERSIONS[0]}."
    if not entry.get("matchImages"):
        yield (
            ("matchImages",),
            "needs at least one pattern",
            "List the registries that it has credentials for.",
        )
    for index, pattern in enumerate(entry.get("matchImages", ())):
        if not _HOST_AND_PATH.fullmatch(_bare(pattern)) or re.search("%(?![0-9a-fA-F]{2})", _bare(pattern)):
            remedy = "Write host[:port][/path]. Only the host may hold a *."
            yield ("matchImages", index), f"{quoted(pattern)} is not a pattern of images", remedy
    try:
        if parse_duration(entry.get("defaultCacheDuration", "")) < 0:
            raise ValueError
    except ValueError:
        yield (
            ("defaultCacheDuration",),
            "must be a duration, and not negative",
            "Write one such as 10m or 0s.",
        )
    if (attributes := entry.get("tokenAttributes")) is None:
        return
    if not has_tokens or entry.get("apiVersion") != _PLUGIN_VERSIONS[0]:
        remedy = f"Use v1 as the file's and the provider's apiVersion, and leave the gate {TOKEN_GATE} on."
        yield ("tokenAttributes",), "is not available", remedy
    for path, message, remedy in _token_faults(attributes):
        yield ("tokenAttributes", *path), message, remedy


def _bare(pattern: str) -> str:
    """As of any URL, a login, a query and a fragment do not count."""
    return re.sub(r"^[^/?#]*@|(?s:[?#].*)", "", pattern)


def _token_faults(attributes: dict[str, Any]) -> Iterator[_Fault]:
    if not attributes.get("serviceAccountTokenAudience"):
        yield ("serviceAccountTokenAudience",), "a value is required", "Name the audience of the tokens."
    if attributes.get("cacheType") not in ("Token", "ServiceAccount"):
        yield ("cacheType",), "is missing or not supported", "Write Token or ServiceAccount."
    if "requireServiceAccount" not in attributes:
        yield ("requireServiceAccount",), "a value is required", "Write true or false."
    elif attributes.get(_REQUIRED) and not attributes["requireServiceAccount"]:
        yield (_REQUIRED,), "needs requireServiceAccount: true", f"Set that, or use {_OPTIONAL}."
    seen = set()
    for field in (_REQUIRED, _OPTIONAL):
        for index, key in enumerate(attributes.get(field, ())):
            if not is_label_key(key.lower()):
                yield (field, index), f"{quoted(key)} is not an annotation's key", "Write [domain/]name."
            elif key in seen:
                yield (field, index), f"{quoted(key)} is listed twice", "Keep one."
            seen.add(key)


def _provider(entry: dict[str, Any], folder: str) -> Provider:
    variables = (each for each in entry.get("env", ()) if each and each.get("name"))
    return Provider(
        entry["name"],
        entry["apiVersion"],
        tuple(map(_bare, entry["matchImages"])),
        parse_duration(entry["defaultCacheDuration"]) / SECOND,
        (posixpath.join(folder, entry["name"]), *entry.get("args", ())),
        {each["name"]: each.get("value", "") for each in variables},
        msgspec.convert(entry.get("tokenAttributes"), TokenAttributes | None),
    )


async def _program_faults(host: Host, program: str) -> list[_Fault]:
    try:
        info = await host.offload_at(program, host.files.info, program)
    except OSError as error:
        return [(("name",), f"cannot look at {program}: {error.strerror}", "Check that disk.")]
    if info is None:
        return [(("name",), f"there is no {program}", f"Install it, or correct the name or {_FOLDER_FLAG}.")]
    if info.kind != "file" or not info.mode & 0o111:
        return [(("name",), f"{program} is not an executable file", "Put the program there, with mode 755.")]
    return []


def _idle_patterns(provider: Provider) -> Iterator[_Fault]:
    for index, pattern in enumerate(provider.match_images):
        if "//" in pattern or re.search(r"/.*[*:@]", pattern):
            remedy = "Write host[:port][/path], without a scheme, a tag, or a * in the path."
            yield ("matchImages", index), f"{quoted(pattern)} matches no image", remedy
