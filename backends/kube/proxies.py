"""Choose a proxy by the rules of Go's HTTP client, which are kubectl's and differ from Python's."""

import ipaddress
import os
from urllib.parse import urlsplit

from poolwatch.backends.kube.errors import KubeError

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def choose_proxy(server: str, proxy_url: str | None) -> str | None:
    """The proxy for `server`, with its scheme and port spelled out, or None to connect directly."""
    if proxy_url:
        return _normalise(proxy_url, "proxy-url")
    address = urlsplit(server)
    variable = f"{address.scheme.upper()}_PROXY"
    proxy = _from_environment(variable)
    if not proxy or _is_exempt(address.hostname or "", address.port or _DEFAULT_PORTS[address.scheme]):
        return None
    return _normalise(proxy if "://" in proxy else f"http://{proxy}", variable)


def without_password(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _from_environment(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _normalise(url: str, origin: str) -> str:
    # The URL stays out of the message: a malformed one cannot be cleared of its password.
    problem = KubeError(f"{origin} is not an http://, https:// or socks5:// address")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise problem from None
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        raise problem
    # Under either SOCKS scheme, kubectl lets the proxy resolve names.
    scheme = "socks5" if parts.scheme == "socks5h" else parts.scheme
    return f"{scheme}://{parts.netloc}" + ("" if port else f":{_DEFAULT_PORTS[scheme]}")


def _is_exempt(host: str, port: int) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        address = None
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in _from_environment("NO_PROXY").lower().replace(" ", "").split(","):
        if entry == "*":
            return True
        name, colon, entry_port = entry.rpartition(":")
        if not colon or (":" in name and not name.endswith("]")):
            name, entry_port = entry, ""
        if not name or entry_port not in ("", str(port)):
            continue
        try:
            network = ipaddress.ip_network(name.strip("[]"), strict=False)
        except ValueError:
            # "example.com" covers itself and its subdomains; ".example.com" only the subdomains.
            suffix = name[1:] if name.startswith("*.") else name
            if not address and (host == suffix or host.endswith("." + suffix.removeprefix("."))):
                return True
        else:
            if address and address in network:
                return True
    return False
