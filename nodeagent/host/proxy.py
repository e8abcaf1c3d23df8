"""Which proxy HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose for a server, by the rules of Go's clients."""

import contextlib
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit


def proxy_from_environment(server: str, environment: Mapping[str, str]) -> tuple[str, str]:
    """The variable and its URL, which is empty for a direct connection."""

    def value(name: str) -> str:
        return environment.get(name) or environment.get(name.lower(), "")

    parts = urlsplit(server)
    variable = f"{parts.scheme.upper()}_PROXY"
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    is_local = host == "localhost" or bool((address := _address(host)) and address.is_loopback)
    exceptions = (entry.strip().lower() for entry in value("NO_PROXY").split(","))
    url = value(variable)
    if not url or is_local or any(_covers(entry, host, port) for entry in exceptions if entry):
        return variable, ""
    return variable, url if "://" in url else f"http://{url}"


def _covers(entry: str, host: str, port: int) -> bool:
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with contextlib.suppress(ValueError):
            return address is not None and address in ip_network(entry, strict=False)
        return False
    name = entry if _address(entry) else entry.removesuffix(f":{port}")
    if address:
        return address == _address(name.strip("[]"))
    # "example.org" covers itself and its subdomains; ".example.org" and "*.example.org" only those.
    name = name[1:] if name.startswith("*.") else name
    return host.endswith(name) if name.startswith(".") else f".{host}".endswith(f".{name}")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ip_address(text)
    return None
