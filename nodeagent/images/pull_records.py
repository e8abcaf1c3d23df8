"""Which credentials have pulled which image. The files are the kubelet's, so each agent reads the other's.

The methods of `PullRecords` block, and raise OSError.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nodeagent.cri.requests import RegistryAuth
from nodeagent.cri.state import Image
from nodeagent.host.seam import Files
from nodeagent.images.credentials import Credential, Owner
from nodeagent.images.holds import keys_for, keys_of
from nodeagent.model.times import rfc3339

INTENT_SECONDS = 600  # for which the runtime may yet finish a pull that was interrupted
_VERSION = "kubelet.config.k8s.io/v1alpha1"
_PREFIX = "sha256-"
_MAX_FILE = 10 << 20
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class DamagedRecord(OSError):
    pass


class Puller(Struct, frozen=True, rename="camel", omit_defaults=True):
    """A Secret, or a service account."""

    uid: str
    namespace: str
    name: str
    credential_hash: str = ""  # a Secret's

    @classmethod
    def of(cls, owner: Owner, auth: RegistryAuth) -> "Puller":
        return cls(owner.uid, owner.namespace, owner.name, _hash(auth) if owner.kind == "Secret" else "")

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.namespace, self.name, self.uid


class Access(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Who may use an image under the name of one repository."""

    kubernetes_secrets: tuple[Puller, ...] | None = None
    kubernetes_service_accounts: tuple[Puller, ...] | None = None
    node_pods_accessible: bool = False

    def admits(self, credential: Credential) -> bool:
        """The same Secret, whatever it holds now; another with the same login; or the same account."""
        if self.node_pods_accessible or not credential.owner:
            return self.node_pods_accessible
        asker = Puller.of(credential.owner, credential.auth)
        if credential.owner.kind == "ServiceAccount":
            return asker in (self.kubernetes_service_accounts or ())
        return any(
            known.identity == asker.identity or known.credential_hash == asker.credential_hash
            for known in self.kubernetes_secrets or ()
        )

    def granted_to(self, credential: Credential | None) -> "Access":
        """What was pulled without a login, or with the node's, is for every pod."""
        if self.node_pods_accessible or not (credential and credential.owner):
            return Access(node_pods_accessible=True)
        new = Puller.of(credential.owner, credential.auth)
        if credential.owner.kind == "Secret":
            return replace(self, kubernetes_secrets=_with(new, self.kubernetes_secrets))
        return replace(self, kubernetes_service_accounts=_with(new, self.kubernetes_service_accounts))


class _Record(Struct, frozen=True, rename="camel"):
    kind: Literal["ImagePulledRecord"]
    api_version: str
    last_updated_time: str
    image_ref: str
    credential_mapping: dict[str, Access] = {}  # by repository


class _Intent(Struct, frozen=True, rename="camel"):
    """A pull has begun, so an image of this name that has no record may not be a preloaded one."""

    kind: Literal["ImagePullIntent"]
    api_version: str
    image: str


class PullRecords:
    def __init__(self, files: Files, root_dir: str) -> None:
        self._files = files
        self.folder = f"{root_dir}/image_manager"
        self._intents, self._records = f"{self.folder}/pulling", f"{self.folder}/pulled"
        self._orphaned_at: dict[str, float] = {}  # by file: since when an intent has been seen without a pull

    def access(self, image: Image, reference: str, repository: str) -> Access | None:
        """None if the image is preloaded: no agent has pulled it."""
        if (mapping := self._mapping(image.id)) is not None:
            return mapping.get(repository, Access())
        is_meant = any(self._is_for(name, image, reference) for name in self._names(self._intents))
        return Access() if is_meant else None

    def grant(self, image_id: str, repository: str, credential: Credential | None, now: float) -> None:
        """A damaged record is replaced."""
        try:
            mapping = self._mapping(image_id) or {}
        except DamagedRecord:
            mapping = {}
        access = mapping.get(repository, Access()).granted_to(credential)
        if access != mapping.get(repository):
            self._write_record(image_id, mapping | {repository: access}, now)

    def add_intent(self, reference: str) -> bool:
        """Whether there was one already."""
        self._orphaned_at.pop(_file_name(reference), None)
        existed = self._files.info(f"{self._intents}/{_file_name(reference)}") is not None
        self._write(self._intents, reference, _Intent("ImagePullIntent", _VERSION, reference))
        return existed

    def remove_intent(self, reference: str) -> None:
        self._files.remove(f"{self._intents}/{_file_name(reference)}")

    def settle(
        self, images: Collection[Image], under_way: Iterable[str], now: float, listed_at: float
    ) -> None:
        """An image that an interrupted pull may have left gets a record that admits nobody.

        `listed_at` is the uptime at which `images` were asked for.
        """
        orphans = sorted(self._names(self._intents) - set(map(_file_name, under_way)))
        self._orphaned_at = {name: self._orphaned_at.get(name, listed_at) for name in orphans}
        for name in orphans:
            for image in images:
                has_record = self._files.info(f"{self._records}/{_file_name(image.id)}")
                if not has_record and self._is_for(name, image):
                    self._write_record(image.id, {}, now)
            if listed_at - self._orphaned_at[name] >= INTENT_SECONDS:
                self._files.remove(f"{self._intents}/{name}")

    def keep_only(self, image_ids: Collection[str]) -> None:
        for name in self._names(self._records) - set(map(_file_name, image_ids)):
            self._files.remove(f"{self._records}/{name}")

    def _mapping(self, image_id: str) -> dict[str, Access] | None:
        path = f"{self._records}/{_file_name(image_id)}"
        try:
            record = msgspec.json.decode(self._files.read(path, _MAX_FILE), type=_Record)
        except FileNotFoundError:
            return None
        except _UNREADABLE as error:
            raise DamagedRecord(0, f"it is damaged: {error}", path) from None
        if record.image_ref != image_id:
            raise DamagedRecord(0, "it is the record of another image", path)
        return record.credential_mapping

    def _is_for(self, intent: str, image: Image, *more_names: str) -> bool:
        """One that is damaged still has the hash of the image's name, as a pod spelt it."""
        with contextlib.suppress(*_UNREADABLE):
            text = self._files.read(f"{self._intents}/{intent}", _MAX_FILE)
            if keys_for([msgspec.json.decode(text, type=_Intent).image]).intersection(keys_of(image)):
                return True
        return intent in map(_file_name, (*more_names, *_spellings(image)))

    def _names(self, folder: str) -> set[str]:
        try:
            return {name for name in self._files.names(folder) if name.startswith(_PREFIX)}
        except FileNotFoundError:
            return set()

    def _write_record(self, image_id: str, mapping: dict[str, Access], now: float) -> None:
        self._write(
            self._records, image_id, _Record("ImagePulledRecord", _VERSION, rfc3339(now), image_id, mapping)
        )

    def _write(self, folder: str, key: str, content: Struct) -> None:
        self._files.make_directory(folder, 0o700)
        self._files.write(f"{folder}/{_file_name(key)}", msgspec.json.encode(content), 0o600, durable=True)


def _file_name(key: str) -> str:
    return _PREFIX + hashlib.sha256(key.encode()).hexdigest()


def _spellings(image: Image) -> Iterator[str]:
    for full in (*image.tags, *image.digests):
        for name in (full, full.removeprefix("docker.io/"), full.removeprefix("docker.io/library/")):
            yield from (name, name.removesuffix(":latest"))


def _with(new: Puller, known: tuple[Puller, ...] | None) -> tuple[Puller, ...]:
    by_identity = {each.identity: each for each in (*(known or ()), new)}
    return tuple(by_identity[identity] for identity in sorted(by_identity))


def _hash(auth: RegistryAuth) -> str:
    """The kubelet's: that of the login in JSON, which Go writes safe for HTML."""
    login = {name: text for name, text in (("username", auth.username), ("password", auth.password)) if text}
    text = json.dumps(login, ensure_ascii=False, separators=(",", ":"))
    escaped = re.sub("[<>&\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)
    return hashlib.sha256(escaped.encode()).hexdigest()
