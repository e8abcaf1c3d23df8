"""A pod's imagePullSecrets, as credentials for registries."""

from nodeagent.images.credentials import Keyring, parse_keyring
from nodeagent.model.pod import Pod, Reference
from nodeagent.pods.references import Data, PodReferences

_CONFIG_JSON = "kubernetes.io/dockerconfigjson"
_KEYS = {_CONFIG_JSON: ".dockerconfigjson", "kubernetes.io/dockercfg": ".dockercfg"}


def read_pull_secrets(pod: Pod, supplies: PodReferences) -> tuple[list[Keyring], list[str]]:
    """Those that can be used, and what is wrong with each of the others."""
    keyrings, faults = [], []
    for name in filter(None, (secret.name for secret in pod.spec.image_pull_secrets)):
        try:
            keyrings.append(_keyring(supplies.data("secret", Reference(name)) or Data()))
        except ValueError as error:
            faults.append(f'Images are pulled without the secret "{name}": {error}')
    return keyrings, faults


def _keyring(secret: Data) -> Keyring:
    if secret.type not in _KEYS:
        raise ValueError(f"its type is {secret.type}; make it with 'kubectl create secret docker-registry'")
    return parse_keyring(secret.data.get(_KEYS[secret.type], b""), has_auths=secret.type == _CONFIG_JSON)
