"""The few calls that driver.py makes to the API server, by a kubeconfig with a client certificate."""

import base64
import json
import ssl
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

import yaml


class KubeApi:
    def __init__(self, kubeconfig):
        """Raises OSError or ValueError."""
        self._folder = kubeconfig.parent
        try:
            config = yaml.safe_load(kubeconfig.read_bytes())
            context = _named(config, "context", config["current-context"])
            self._cluster, self._user = (_named(config, kind, context[kind]) for kind in ("cluster", "user"))
            self._server = self._cluster["server"].rstrip("/")
            self._tls()
        except yaml.YAMLError as error:
            raise ValueError(error) from None
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"it lacks {error}" if isinstance(error, KeyError) else "it is not one"
            ) from None

    def call(self, method, path, body=None):
        """Raises OSError."""
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(self._server + path, data, headers, method=method)
        try:
            with urllib.request.urlopen(request, timeout=10, context=self._tls()) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            raise OSError(f"{method} {path}: {error.code} {error.read().decode().strip()}") from None

    def _tls(self):
        """Made for each call, since a node's certificate is rotated."""
        tls = ssl.create_default_context(cadata=self._pem(self._cluster, "certificate-authority").decode())
        with tempfile.NamedTemporaryFile(buffering=0) as pair:
            pair.write(b"\n".join(self._pem(self._user, key) for key in ("client-certificate", "client-key")))
            tls.load_cert_chain(pair.name)
        return tls

    def _pem(self, entry, key):
        if f"{key}-data" in entry:
            return base64.b64decode(entry[f"{key}-data"])
        return Path(self._folder, entry[key]).read_bytes()


def _named(config, kind, name):
    return {each["name"]: each[kind] for each in config[f"{kind}s"]}[name]
