"""Where the engine is, and how a request proves who sends it."""

import base64
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Final

import httpx2
from pydantic import SecretStr

from ..types._errors import ConfigurationError
from ..types._secrets import REDACTED, names_a_secret, secrets_in
from . import _checks

BASE_URL_VARIABLE: Final = "ALGENTA_BASE_URL"
API_KEY_VARIABLE: Final = "ALGENTA_API_KEY"
DEFAULT_BASE_URL: Final = "http://localhost:8000/mcp"

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ENGINE_KEY = re.compile(r"de_(?:live|test)_[\w-]+")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """How long a request may take, how large its reply may be, and how many may be under way."""

    connect_timeout: float = 30.0
    read_timeout: float = 90.0  # The MCP server gives the engine 60 s, and then says so itself.
    max_reply_bytes: int = 32 * 1024 * 1024
    max_connections: int = 100


@dataclass(frozen=True)
class Endpoint(Limits):
    """Everything that decides where a request goes, and as whom. Build one with `resolve_endpoint`."""

    url: str = field(repr=False)
    address: str
    """The URL without credentials, for messages."""
    key: str | None = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    auth: httpx2.Auth | None = field(repr=False, hash=False)

    def __post_init__(self) -> None:
        timeouts = {"A timeout": self.connect_timeout, "The call timeout": self.read_timeout}
        for name, limit in {**timeouts, "max_reply_bytes": self.max_reply_bytes}.items():
            if not isinstance(limit, int | float) or not 0 < limit < math.inf:
                raise ConfigurationError(f"{name} must be a finite number above zero, not {limit!r}.")
        _checks.count(self.max_connections, "max_connections", 1)

    @cached_property
    def rest_url(self) -> str:
        """The root of the REST API: the URL without a final `/mcp`. It stays on a gateway's route."""
        return str(httpx2.URL(self.url).copy_with(query=None)).rstrip("/").removesuffix("/mcp")


def resolve_endpoint(
    base_url: str | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    auth: httpx2.Auth | None = None,
    **limits: Any,
) -> Endpoint:
    """Fill settings in from the environment, and check them. `api_key=""` sends no key at all."""
    if not isinstance(headers, Mapping | None):
        raise ConfigurationError("headers must be a dict of names and values.")
    if auth is not None and not isinstance(auth, httpx2.Auth):
        raise ConfigurationError("auth must be an httpx2.Auth. Pass a key as api_key=.")
    url = _mcp_url(
        str(base_url or "").strip() or os.environ.get(BASE_URL_VARIABLE, "").strip() or DEFAULT_BASE_URL
    )
    sent = dict(_checked_header(name, value) for name, value in (headers or {}).items())
    if url.userinfo:
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        sent.setdefault("authorization", f"Basic {login}")

    key = _key_in(sent)
    if key is None:
        key = _bare_key(os.environ.get(API_KEY_VARIABLE, "") if api_key is None else api_key)
        if key and auth is None and "authorization" not in sent:
            sent["authorization"] = f"Bearer {key}"
        elif key:  # A gateway's login has taken Authorization. The engine reads this header too.
            sent["x-api-key"] = key
    elif api_key and _bare_key(api_key) != key:
        raise ConfigurationError(
            "api_key and headers give two different keys. Keep one. If the Bearer token is a gateway's, "
            "give the engine's key as the header X-API-Key."
        )

    secrets = [key, url.password or url.username, *_ENGINE_KEY.findall(str(url)), url.query.decode()]
    secrets += [value for name, value in url.params.multi_items() if names_a_secret(name)]
    secrets += secrets_in(sent)
    address = _ENGINE_KEY.sub(REDACTED, f"{url.scheme}://{url.netloc.decode()}{url.path}")
    return Endpoint(
        url=str(url.copy_with(userinfo=b"")),
        address=re.sub(rf"(?<=[^/]/){re.escape(key)}(?=/|$)", REDACTED, address) if key else address,
        key=key or None,
        headers=tuple(sorted(sent.items())),
        secrets=tuple(filter(None, secrets)),
        auth=auth,
        **limits,
    )


def url_holds_a_secret(base_url: str) -> bool:
    """Whether a URL has a login, a query or a key in it, and so may not be shown or saved."""
    return bool(re.search(r"[@?#]", base_url) or _ENGINE_KEY.search(base_url))


@lru_cache(maxsize=64)
def _mcp_url(text: str) -> httpx2.URL:
    # Guessing a scheme could send the key unencrypted. No message quotes the text, which may hold one.
    problem = "must start with http:// or https:// and name a host, as in http://localhost:8000"
    try:
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and "%" not in url.host and (url.port or 0) < 65536:
            path, mark, query = url.raw_path.partition(b"?")
            if b"mcp" not in path.split(b"/"):
                path = path.rstrip(b"/") + b"/mcp"
            return url.copy_with(raw_path=path + mark + query, fragment=None)
    except (httpx2.InvalidURL, UnicodeError):
        problem = "is not a valid URL. Check its host and port"
    raise ConfigurationError(f"The engine's address (base_url= or {BASE_URL_VARIABLE}) {problem}.")


def _checked_header(name: str, value: str) -> tuple[str, str]:
    if not _HEADER_NAME.fullmatch(name.strip()):
        raise ConfigurationError("A header's name may hold only ASCII letters, digits and hyphens.")
    return name.strip().lower(), _header_text(value, f"The header {name.strip()}")


def _header_text(value: object, source: str) -> str:
    value = value.get_secret_value() if isinstance(value, SecretStr) else value
    if not isinstance(value, str) or not ((text := value.strip()).isascii() and text.isprintable()):
        raise ConfigurationError(f"{source} must be a string of ASCII characters on one line.")
    return text


def _bare_key(key: str) -> str:
    return re.sub(r"(?i)^bearer\s+", "", _header_text(key, f"The key (api_key= or {API_KEY_VARIABLE})"))


def _key_in(headers: Mapping[str, str]) -> str | None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key")
