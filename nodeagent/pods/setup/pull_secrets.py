"""A pod's imagePullSecrets, as credentials for registries."""

from msgspec.structs import replace

from nodeagent.images.credentials import Keyring, Owner, parse_keyring
from nodeagent.journal import Journal
from nodeagent.model.pod import Pod, Reference
from nodeagent.pods.references import Data, ReferenceCache, ReferenceMissing

_UNUSABLE = "FailedToRetrieveImagePullSecret"
_CONFIG_JSON = "kubernetes.io/dockerconfigjson"
_KEYS = {_CONFIG_JSON: ".dockerconfigjson", "kubernetes.io/dockercfg": ".dockercfg"}


class PullSecrets:
    def __init__(self, references: ReferenceCache, journal: Journal) -> None:
        self._references = references
        self._journal = journal

    async def of(self, pod: Pod) -> list[Keyring]:
        """Those that can be used: the image may need none of the others."""
        if not pod.spec.image_pull_secrets:
            return []
        await self._references.prepare(pod)
        known, keyrings, missing = self._references.of(pod), [], {}
        for name in filter(None, (secret.name for secret in pod.spec.image_pull_secrets)):
            try:
                secret = known.data("secret", Reference(name)) or Data()
                owner = Owner("Secret", pod.metadata.namespace, name, secret.uid)
                keyrings.append(replace(_keyring(secret), owner=owner))
            except ReferenceMissing as error:
                missing[name] = str(error)
            except ValueError as error:
                message = f'Images are pulled without the secret "{name}": {error}'
                self._journal.warning(pod.subject(), _UNUSABLE, message)
        if missing:
            message = (
                f"Unable to retrieve some image pull secrets ({', '.join(missing)}); attempting to pull the"
                f" image may not succeed. {'. '.join(missing.values())}"
            )
            self._journal.warning(pod.subject(), _UNUSABLE, message)
        return keyrings


def _keyring(secret: Data) -> Keyring:
    if secret.type not in _KEYS:
        raise ValueError(f"its type is {secret.type}; make it with 'kubectl create secret docker-registry'")
    return parse_keyring(secret.data.get(_KEYS[secret.type], b""), has_auths=secret.type == _CONFIG_JSON)
