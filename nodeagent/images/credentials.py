"""Registry credentials from the node's Docker config file, found and matched as the kubelet does it.

No message quotes the file, except for a registry's name.
"""

import base64
import json
import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from nodeagent.cri.requests import RegistryAuth
from nodeagent.host.seam import Host
from nodeagent.model.image_reference import DEFAULT_REGISTRY, ImageReference
from nodeagent.model.problem import Problem

MAX_FILE = 10 << 20

_LOGIN_AGAIN = "Correct the file, or write it again with `docker login`; until then it is not used."


class Owner(Struct, frozen=True):
    """The object through which a pod has a credential."""

    kind: Literal["Secret", "ServiceAccount"]
    namespace: str
    name: str
    uid: str


class Credential(Struct, frozen=True):
    auth: RegistryAuth
    owner: Owner | None = None  # None: it is the node's, and so every pod's


class Keyring(Struct, frozen=True):
    entries: tuple[tuple[str, RegistryAuth], ...] = ()  # by host and path, the most specific first
    problems: tuple[Problem, ...] = ()
    owner: Owner | None = None

    def credentials(self, image: ImageReference) -> list[Credential]:
        return [Credential(auth, self.owner) for auth in self.lookup(image)]

    def lookup(self, image: ImageReference) -> list[RegistryAuth]:
        """Every credential that matches, in the order to try them."""
        found = [auth for key, auth in self.entries if matches(key, image)]
        if not found and image.registry == DEFAULT_REGISTRY:
            return [auth for key, auth in self.entries if key == f"index.{DEFAULT_REGISTRY}"]
        return found


class _Broken(Exception):
    def __init__(self, cause: str, line: int = 0, field: str = "") -> None:
        super().__init__(cause)
        self.line = line
        self.field = field


def keyring_of(auths: Iterable[tuple[str, RegistryAuth]]) -> Keyring:
    """From registries as they are written. Those for one registry keep their order."""
    entries = ((_key(registry), auth) for registry, auth in auths if auth != RegistryAuth())
    return Keyring(tuple(sorted(entries, key=lambda entry: entry[0], reverse=True)))


def search_paths(root_dir: str) -> list[str]:
    home = os.path.expanduser("~")
    return [
        *(os.path.join(folder, "config.json") for folder in (root_dir, "", f"{home}/.docker", "/.docker")),
        *(os.path.join(folder, ".dockercfg") for folder in (root_dir, "", home, "/")),
    ]


def parse_keyring(data: bytes, has_auths: bool) -> Keyring:
    """`has_auths`: the form of config.json, not of .dockercfg. Raises ValueError, which quotes nothing."""
    try:
        text = _decode(data)
        config = _parse(text)
        return Keyring(_entries(config.get("auths") if has_auths else config, text))
    except _Broken as broken:
        raise ValueError(str(broken)) from None


async def read_keyring(host: Host, root_dir: str) -> Keyring:
    """The first usable file wins; files are not merged. A home folder can be on a share that hangs."""
    problems: list[Problem] = []
    for path in dict.fromkeys(search_paths(root_dir)):
        try:
            text = _decode(await host.offload_at(path, host.files.read, path, MAX_FILE + 1))
            config = _parse(text)
            entries = _entries(config.get("auths") if path.endswith(".json") else config, text)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            problems.append(Problem(f"cannot read it ({error.strerror})", "Make it a readable file.", path))
        except _Broken as broken:
            problems.append(Problem(str(broken), _LOGIN_AGAIN, path, broken.line, broken.field))
        else:
            problems += [
                Problem(
                    "credential helpers are not run, as under the kubelet",
                    'Put the user name and password under "auths".',
                    path,
                    _line_of(field, text),
                    field,
                )
                for field in ("credsStore", "credHelpers")
                if config.get(field)
            ]
            return Keyring(entries, tuple(problems))
    return Keyring((), tuple(problems))


def _decode(data: bytes) -> str:
    if len(data) > MAX_FILE:
        raise _Broken(f"it is larger than {MAX_FILE >> 20} MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise _Broken("it is not UTF-8 text", data.count(b"\n", 0, error.start) + 1) from None


def _parse(text: str) -> dict[str, object]:
    try:
        config = json.loads(text)
    except json.JSONDecodeError as error:
        raise _Broken(f"it is not JSON ({error.msg}, column {error.colno})", error.lineno) from None
    except (RecursionError, ValueError):
        raise _Broken("it is nested too deeply, or holds too long a number") from None
    if not isinstance(config, dict):
        raise _Broken("it must hold a JSON object", 1)
    return config


def _entries(auths: object, text: str) -> tuple[tuple[str, RegistryAuth], ...]:
    if auths is None:
        return ()
    if not isinstance(auths, dict):
        raise _Broken("must be an object, keyed by registry", _line_of("auths", text), "auths")
    entries = []
    for registry, entry in auths.items():
        try:
            entries.append((registry, _auth(entry)))
        except ValueError as error:
            raise _Broken(str(error), _line_of(registry, text), _key(registry)) from None
    return keyring_of(entries).entries


def _auth(entry: object) -> RegistryAuth:
    if not isinstance(entry, dict):
        raise ValueError('must be an object with "auth", or "username" and "password"')
    fields = {name.lower(): value for name, value in entry.items()}  # Go ignores case here
    encoded, username, password = (fields.get(name) or "" for name in ("auth", "username", "password"))
    if not (isinstance(encoded, str) and isinstance(username, str) and isinstance(password, str)):
        raise ValueError('"auth", "username" and "password" must be strings')
    if encoded:
        encoded = "".join(encoded.split()).rstrip("=")
        try:
            pair = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True).decode()
            username, password = pair.split(":", 1)
        except ValueError:
            raise ValueError('"auth" must be the base64 form of username:password') from None
    if re.search("[\ud800-\udfff]", username + password):
        raise ValueError('"username" and "password" must be valid Unicode')
    return RegistryAuth(username, password)


def _key(registry: str) -> str:
    """`https://host/v1/` and `host` are the same registry."""
    host, _, path = re.sub(r"^https?://", "", registry).partition("/")
    host, path = host.rpartition("@")[2], re.sub(r"^v[12]/", "", path)
    return f"{host}/{path}" if path else host


def matches(key: str, image: ImageReference) -> bool:
    host, _, path = key.partition("/")
    (patterns, port), (labels, image_port) = _labels_and_port(host), _labels_and_port(image.registry)
    return (
        port == image_port
        and image.path.startswith(path)
        and len(patterns) == len(labels)
        and (patterns == labels or all(map(fnmatchcase, labels, patterns)))
    )


def _labels_and_port(host: str) -> tuple[list[str], str]:
    name, colon, port = host.rpartition(":")
    return (name.split("."), port) if colon and port.isdigit() else (host.split("."), "")


def _line_of(key: str, text: str) -> int:
    position = text.find(json.dumps(key, ensure_ascii=False))
    return text.count("\n", 0, position) + 1 if position >= 0 else 0
