"""Streamable HTTP, as a dispatcher for the MCP SDK's `ClientSession`.

Each request is one POST that its own caller awaits. There is no reader task, so a fault has nothing
to end but its own request.
"""

import io
import itertools
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any

import httpx2
import msgspec
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import MCPError

from .. import _json
from .._errors import AlgentaError, ConfigurationError, Fault
from .._secrets import Redactor, secrets_in
from . import _faults
from ._endpoint import Endpoint
from ._pool import pooled_client

_MAX_REDIRECTS = 3
_HEADERS = {
    "accept": "application/json, text/event-stream",
    "accept-encoding": "identity",  # A small compressed reply could unpack to far more than the limit.
    "content-type": "application/json",
    "user-agent": "algenta-contract",
}


class SessionExpired(Fault):
    """The server has forgotten the session, and turned the request away unread."""


class _QuietURL(httpx2.URL):
    """Prints as the address alone, because httpx2 logs each request's URL."""

    def __init__(self, url: httpx2.URL | str, address: str) -> None:
        super().__init__(url)
        self._address = address

    def __str__(self) -> str:
        return self._address


class HttpDispatcher:
    """Sends one session's messages."""

    def __init__(self, endpoint: Endpoint, on_tools_changed: Callable[[], None]) -> None:
        self._endpoint, self._on_tools_changed = endpoint, on_tools_changed
        self._url = _QuietURL(endpoint.url, endpoint.address)
        self._headers = {**_HEADERS, **dict(endpoint.headers)}
        # Ends before the call's own deadline, so that a request which never left is known not to have.
        self._timeouts = {"connect": min(endpoint.connect_timeout, endpoint.read_timeout * 0.9)}
        self._ids = itertools.count(1)

    async def run(self, *args: Any, **kwargs: Any) -> None:
        """Part of the SDK's protocol. Nothing runs between requests."""

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        """Send a notification."""
        await self._post({"jsonrpc": "2.0", "method": method, "params": params or {}}, opts)

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        """Send a request once, and return its result."""
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params or {}}
        return await self._post(message, opts)

    async def _post(self, message: dict[str, Any], opts: CallOptions | None) -> dict[str, Any]:
        headers = {**self._headers, **(opts or {}).get("headers", {})}
        body, url, auth = msgspec.json.encode(message), self._url, self._endpoint.auth
        failure: Exception
        # What is to blame until the request leaves.
        suspect: str | None = "SSL_CERT_FILE or a proxy variable"

        async def on_the_wire(*event: object) -> None:
            nonlocal suspect
            suspect = None

        extensions = {"timeout": self._timeouts, **({"trace": on_the_wire} if auth else {})}
        try:
            async with pooled_client(tls=url.scheme == "https") as client:
                suspect = "auth=" if auth else None
                for redirects in itertools.count():
                    request = httpx2.Request(
                        "POST", url, headers=headers, content=body, extensions=extensions
                    )
                    request.url = url
                    async with aclosing(await client.send(request, auth=auth, stream=True)) as reply:
                        if redirects == _MAX_REDIRECTS or (target := _same_origin_redirect(reply)) is None:
                            return await self._read(reply, message)
                    url = _QuietURL(target, self._endpoint.address)
        except (AlgentaError, MCPError):
            raise
        except Exception as error:
            failure = error
        # Raised out here, so as not to chain the client's exception, which holds the request and its key.
        if suspect:
            raise ConfigurationError(f"Nothing was sent, because {suspect} caused {type(failure).__name__}.")
        raise _faults.of_exception(failure, self._endpoint.address)

    async def _read(self, response: httpx2.Response, sent: dict[str, Any]) -> dict[str, Any]:
        address = self._endpoint.address
        if response.status_code == 404 and "mcp-session-id" in self._headers:
            raise SessionExpired(f"{address} has ended the session.", may_have_acted=False, retry_after=0)
        if not response.is_success:
            raise _faults.of_status(response, address)
        if sent["method"] == "initialize" and (session := response.headers.get("mcp-session-id")):
            self._headers["mcp-session-id"] = session
        # Only the request shows what `auth=` added. Other secrets are known, and redacted, further up.
        redact = Redactor(secrets_in(response.request.headers) if self._endpoint.auth else ())
        async with aclosing(self._bodies(response)) as bodies:  # type: ignore[type-var]
            async for body in bodies:
                if "id" not in sent:
                    continue
                try:
                    message = _json.parse(body)
                except _json.TooDeep as cause:
                    raise Fault(f"{address} sent a reply that is {cause}.", may_have_acted=True) from None
                except ValueError:
                    break
                match message:
                    case {"method": "notifications/tools/list_changed"}:
                        self._on_tools_changed()
                    case {"id": answered, "result": dict(result)} if answered == sent["id"]:
                        return dict(redact.data(result))
                    case {"error": {"code": int(code), "message": str(text)}}:
                        raise MCPError(code, redact.message(text))
        if "id" in sent:
            raise _faults.unreadable(response, address)
        return {}

    async def _bodies(self, response: httpx2.Response) -> AsyncIterator[str | bytes]:
        """The JSON body, or each event's data."""
        limit, address = self._endpoint.max_reply_bytes, self._endpoint.address
        if int(response.headers.get("content-length", 0)) > limit:
            raise _faults.too_large(limit, address)
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            try:
                async for event in httpx2.EventSource(response, max_event_size=limit):
                    if response.num_bytes_downloaded > limit:
                        raise _faults.too_large(limit, address)
                    if event.data:
                        yield event.data
            except httpx2.SSEError:
                raise _faults.too_large(limit, address) from None
            return
        body = io.BytesIO()
        async for chunk in response.aiter_bytes():
            if body.tell() + len(chunk) > limit:
                raise _faults.too_large(limit, address)
            body.write(chunk)
        yield body.getvalue()


def _same_origin_redirect(response: httpx2.Response) -> httpx2.URL | None:
    if response.status_code not in (307, 308) or response.next_request is None:
        return None
    old, new = response.request.url, response.next_request.url
    return new if (old.scheme, old.netloc) == (new.scheme, new.netloc) else None
