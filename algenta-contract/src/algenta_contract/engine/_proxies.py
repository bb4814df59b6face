"""Which proxy, if any, the environment puts in front of a URL."""

import os
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address, ip_network

import httpx2

_VARIABLES = [name for p in ("http", "https", "all", "no") for name in (f"{p}_proxy", f"{p.upper()}_PROXY")]
_THIS_MACHINE = ("localhost", "127.0.0.0/8", "::1", "::ffff:127.0.0.0/104", "0.0.0.0", "::")


@dataclass(frozen=True)
class Proxy:
    """A proxy's URL, which may hold a login, and the name of the setting that gave it."""

    url: str = field(repr=False)
    setting: str


def proxy_for(url: httpx2.URL) -> Proxy | None:
    """The proxy for a URL. Loopback never has one: it would get the key, and could not deliver it."""
    if _is_this_machine(url.host):
        return None
    port = url.port or (443 if url.scheme == "https" else 80)
    return _proxy_for(url.scheme, url.host, port, *map(os.environ.get, _VARIABLES))


def proxy_advice(url: httpx2.URL) -> str:
    """What to add to the error of a request to a URL. It is empty if the URL has no proxy."""
    if proxy := proxy_for(url):
        return f" Requests go through the proxy in {proxy.setting}. Check it, or add the host to NO_PROXY."
    return ""


@lru_cache(maxsize=64)
def _is_this_machine(host: str) -> bool:
    return any(_covers(entry, host, 0) for entry in _THIS_MACHINE)


@lru_cache(maxsize=64)
def _proxy_for(scheme: str, host: str, port: int, *_environment: str | None) -> Proxy | None:
    proxies = urllib.request.getproxies()
    exempt = (
        entry.strip().removeprefix(f"{scheme}://") for entry in proxies.get("no", "").lower().split(",")
    )
    kind = scheme if proxies.get(scheme) else "all"
    if not (url := proxies.get(kind)) or any(_covers(entry, host, port) for entry in exempt):
        return None
    variables = (name for name in (f"{kind}_proxy", f"{kind.upper()}_PROXY") if os.environ.get(name))
    return Proxy(url if "://" in url else f"http://{url}", next(variables, "the system's settings"))


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry in NO_PROXY's notation stands for a host: a network, or a domain and all below it."""
    with suppress(ValueError):
        network = ip_network(entry.strip("[]"), strict=False)
        try:
            return ip_address(host) in network
        except ValueError:
            return False
    name = f"[{host}]" if ":" in host else host.removesuffix(".")
    domain = entry.lstrip("*.")
    return entry == "*" or any(f".{form}".endswith(f".{domain}") for form in (name, f"{name}:{port}"))
