"""The configuration and the answers of image credential providers."""

PLUGIN_VERSION = "credentialprovider.kubelet.k8s.io/v1"
HEADER = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig"}


def provider(name, *patterns, **fields):
    entry = {"name": name, "apiVersion": PLUGIN_VERSION, "matchImages": list(patterns)}
    return entry | {"defaultCacheDuration": "10m"} | fields


def provider_config(*providers):
    return HEADER | {"providers": list(providers)}


def token_attributes(**fields):
    attributes = {"serviceAccountTokenAudience": "registry", "cacheType": "ServiceAccount"}
    return attributes | {"requireServiceAccount": True} | fields


def response(passwords, **fields):
    """`passwords` are by pattern, each for the user "puller"."""
    auth = {pattern: {"username": "puller", "password": password} for pattern, password in passwords.items()}
    answer = {"apiVersion": PLUGIN_VERSION, "kind": "CredentialProviderResponse", "cacheKeyType": "Registry"}
    return answer | {"auth": auth} | fields
