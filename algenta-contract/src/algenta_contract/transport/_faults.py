"""What each way of failing means: whether the engine may have acted, and what to do about it."""

import ssl
from collections.abc import Iterator

import httpx2
from mcp import types
from mcp.shared.exceptions import MCPError

from .._errors import AlgentaError, Fault, KeyRefused

_CHECK_ADDRESS = "Check base_url= or ALGENTA_BASE_URL."
_REFUSALS = {400, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 422, 429, 431}
_NO_KEY = -32001
_NOT_CARRIED_OUT = {types.PARSE_ERROR, types.INVALID_REQUEST, types.METHOD_NOT_FOUND}
_STATUS_ADVICE = {
    403: "Access is forbidden. Check the key's rights, and the rules of any proxy in between.",
    404: f"There is no MCP endpoint at that path. {_CHECK_ADDRESS}",
    405: f"There is no MCP endpoint at that path. {_CHECK_ADDRESS}",
    407: "The proxy wants a login. Put it in HTTP_PROXY or HTTPS_PROXY.",
    413: "The request is too large. Send less data in one call.",
    421: "The server does not accept this host name. Add it to the server's ALGENTA_MCP_ALLOWED_HOSTS.",
    429: "The rate limit is reached. Wait before the next call.",
}


def of_exception(error: Exception, address: str) -> Fault:
    """The fault behind an exception of the HTTP client."""
    causes = list(_causes(error))
    if isinstance(error, httpx2.ConnectError) and (tls := [c for c in causes if isinstance(c, ssl.SSLError)]):
        reason = getattr(tls[0], "verify_message", None) or tls[0].reason or "the handshake was cut"
        return Fault(
            f"TLS failed with {address}: {reason}. For a private CA, set SSL_CERT_FILE to its certificate. "
            "For a server without TLS, use http://.",
            may_have_acted=False,
            retry_after=0 if isinstance(tls[0], ssl.SSLEOFError) else None,
        )
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        refused = any(isinstance(cause, ConnectionRefusedError) for cause in causes)
        reason = "nothing is listening there" if refused else str(error) or "the attempt timed out"
        message = f"Could not connect to {address}: {reason}. Is the engine running? {_CHECK_ADDRESS}"
        again = None if isinstance(error, httpx2.ConnectTimeout) else 0
        return Fault(message, may_have_acted=False, retry_after=again)
    if isinstance(error, httpx2.ProxyError):
        message = f"The proxy refused to connect to {address}: {error}. Check HTTPS_PROXY and NO_PROXY."
        return Fault(message, may_have_acted=False)
    if isinstance(error, httpx2.TransportError):
        message = f"The connection to {address} broke before the reply was whole. Check the engine's logs."
        return Fault(message, may_have_acted=True, retry_after=0)
    return Fault(f"The request to {address} failed with {type(error).__name__}.", may_have_acted=True)


def of_status(response: httpx2.Response, address: str) -> AlgentaError:
    """The fault behind an HTTP status that is not a success."""
    status = response.status_code
    if status == 401:
        return KeyRefused(address)
    said = f"{address} answered HTTP {status}{' with an HTML page' if _is_html(response) else ''}."
    if status not in _REFUSALS and not response.is_redirect:
        advice = "The engine, or a gateway in front of it, is failing. Check their logs."
        return Fault(f"{said} {advice}", may_have_acted=True, retry_after=0)
    if response.next_request is not None:
        target = response.next_request.url
        return Fault(
            f"{said} It redirects to {target.scheme}://{target.netloc.decode()}. "
            "The key does not follow it. If the engine is there, use that as base_url.",
            may_have_acted=status in (302, 303),
        )
    advice = _STATUS_ADVICE.get(status, f"The request was refused. {_CHECK_ADDRESS}")
    if status != 429:
        return Fault(f"{said} {advice}", may_have_acted=False)
    wait = response.headers.get("retry-after", "0")
    seconds = int(wait) if wait.isdecimal() and len(wait) < 10 else None
    return RateLimited(
        f"{said} {advice}" + (f" It asks for {seconds} s." if seconds else ""),
        may_have_acted=False,
        retry_after=seconds,
    )


def of_mcp_error(error: MCPError, address: str) -> AlgentaError:
    """The fault behind a JSON-RPC error."""
    # MCP clients time out with the same code.
    if error.code == _NO_KEY and "time" not in error.message.lower():
        return KeyRefused(address)
    message = f"{address} gave MCP error {error.code}: {error.message[:500]}"
    return Fault(message, may_have_acted=error.code not in _NOT_CARRIED_OUT)


class RateLimited(Fault):
    """The request arrived and was turned away. A write is not sent again, though it was not carried out."""


def unreadable(response: httpx2.Response, address: str) -> Fault:
    """The fault of a success that holds no answer to the request."""
    if _is_html(response):
        message = f"{address} answered with an HTML page, as a proxy or a login page would. {_CHECK_ADDRESS}"
        return Fault(message, may_have_acted=True)
    message = f"{address} sent a reply that is cut short, or is not MCP. {_CHECK_ADDRESS}"
    return Fault(message, may_have_acted=True, retry_after=0)


def too_large(limit: int, address: str) -> Fault:
    """The fault of a reply over the limit."""
    return Fault(
        f"{address} sent a reply over the limit of {limit:,} bytes. Ask for less, or raise max_reply_bytes.",
        may_have_acted=True,
    )


def _is_html(response: httpx2.Response) -> bool:
    return "html" in response.headers.get("content-type", "")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):
            yield from error.exceptions
        error = error.__cause__ or error.__context__
