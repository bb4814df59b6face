"""What each way of failing means: whether the engine may have acted, and what to do about it."""

import errno
import re
import ssl
from collections.abc import Iterator

import httpx2
from mcp import MCPError, types

from ..types._errors import AlgentaError, Fault, KeyRefused
from ._proxies import proxy_advice

_CHECK_ADDRESS = "Check base_url= or ALGENTA_BASE_URL."
_REFUSALS = {400, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 422, 429, 431}
_NO_KEY = -32001
_NOT_CARRIED_OUT = {types.PARSE_ERROR, types.INVALID_REQUEST, types.METHOD_NOT_FOUND}
_ABOUT_A_KEY = re.compile(r"auth|key|login|credential|token", re.IGNORECASE)
_OUTDATED = re.compile(r"session|protocol.version", re.IGNORECASE)
_SCOPE = re.compile(r'(?<![\w-])scope=("[^"]*"|[^\s,]+)')
_LONGEST_QUOTE = 500
_STATUS_ADVICE = {
    403: "Access is forbidden. Check the key's rights, and the rules of any proxy in between.",
    404: f"There is no MCP endpoint at that path. {_CHECK_ADDRESS}",
    405: f"There is no MCP endpoint at that path. {_CHECK_ADDRESS}",
    407: "The proxy wants a login. Put it in the proxy's URL.",
    413: "The request is too large. Send less data in one call.",
    421: "The server does not accept this host name. Add it to the server's ALGENTA_MCP_ALLOWED_HOSTS.",
    429: "The rate limit is reached. Wait before the next call.",
}


class TurnedAway(Fault):
    """The server refused the request unread. The next one starts with a new handshake."""


class RateLimited(Fault):
    """The request arrived and was turned away. A write is not sent again, though it was not carried out."""


class BadRequest(MCPError):
    """A JSON-RPC error whose HTTP status says that the request was not carried out."""


def of_exception(error: Exception, address: str, proxied: str) -> Fault:
    """The fault behind an exception of the HTTP client. `proxied` is the advice about a proxy, if any."""
    causes = list(_causes(error))
    if isinstance(error, httpx2.ConnectError) and (tls := [c for c in causes if isinstance(c, ssl.SSLError)]):
        reason = getattr(tls[0], "verify_message", None) or tls[0].reason or "the handshake was cut"
        return Fault(
            f"TLS failed with {address}: {reason}. For a private CA, set SSL_CERT_FILE to its certificate. "
            f"For a server without TLS, use http://.{proxied}",
            may_have_acted=False,
            retry_after=0 if isinstance(tls[0], ssl.SSLEOFError) else None,
        )
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        numbers = {cause.errno for cause in causes if isinstance(cause, OSError)}
        refused = any(isinstance(cause, ConnectionRefusedError) for cause in causes)
        reason = "nothing is listening there" if refused else str(error) or "the attempt timed out"
        if numbers & {errno.EMFILE, errno.ENFILE}:
            message = (
                "This process has too many open files to connect. Lower max_connections, or raise ulimit -n."
            )
        elif proxied:
            message = f"Could not connect to the proxy on the way to {address}: {reason}.{proxied}"
        else:
            message = f"Could not connect to {address}: {reason}. Is the engine running? {_CHECK_ADDRESS}"
        again = None if isinstance(error, httpx2.ConnectTimeout) else 0
        return Fault(message, may_have_acted=False, retry_after=again)
    if isinstance(error, httpx2.ProxyError):
        message = f"The proxy refused to connect to {address}: {str(error).rstrip('.')}.{proxied}"
        return Fault(message, may_have_acted=False)
    if isinstance(error, httpx2.TransportError):
        advice = proxied or " Check the engine's logs."
        message = f"The connection to {address} broke before the reply was whole.{advice}"
        return Fault(message, may_have_acted=True, retry_after=0)
    message = f"The request to {address} failed with {type(error).__name__}.{proxied}"
    return Fault(message, may_have_acted=True)


def name_cause(error: Exception) -> str:
    """The class of the system's own error behind an exception, such as `ConnectionRefusedError`, if any."""
    causes = (cause for cause in _causes(error) if isinstance(cause, OSError) and cause.errno)
    return type(next(causes, error)).__name__


def of_status(response: httpx2.Response, address: str, reason: str, *, has_lost_session: bool) -> Fault:
    """The fault behind an HTTP status that is not a success. `reason` is its JSON-RPC error, if any."""
    status, proxied = response.status_code, proxy_advice(response.request.url)
    if has_lost_session:
        return TurnedAway(f"{address} has ended the session.", may_have_acted=False, retry_after=0)
    said = f"{address} answered HTTP {status}{' with an HTML page' if _is_html(response) else ''}"
    said += f" ({reason[:_LONGEST_QUOTE]})." if reason else "."
    if status not in _REFUSALS and not response.is_redirect:
        advice = proxied or " The engine, or a gateway in front of it, is failing. Check their logs."
        return Fault(said + advice, may_have_acted=True, retry_after=0)
    if target := find_redirect(response):
        return Fault(
            f"{said} It redirects to {target.scheme}://{target.netloc.decode()}. "
            f"The key does not follow it. If the engine is there, use that as base_url.{proxied}",
            may_have_acted=status in (302, 303),
        )
    if scope := _SCOPE.search(response.headers.get("www-authenticate", "")):
        said += f" It asks for the scope {scope[1][:_LONGEST_QUOTE]}."
    said += f" {_STATUS_ADVICE.get(status, f'The request was refused. {_CHECK_ADDRESS}')}{proxied}"
    if status != 429:
        return TurnedAway(said, may_have_acted=False)
    wait = response.headers.get("retry-after", "0")
    seconds = int(wait) if wait.isdecimal() and len(wait) < 10 else None
    return RateLimited(
        said + (f" It asks for {seconds} s." if seconds else ""), may_have_acted=False, retry_after=seconds
    )


def find_redirect(response: httpx2.Response) -> httpx2.URL | None:
    """Where a response redirects to, if it does."""
    return response.url.join(response.headers["location"]) if response.has_redirect_location else None


def of_mcp_error(error: MCPError, address: str) -> AlgentaError:
    """The fault behind a JSON-RPC error."""
    outdated = error.code == types.UNSUPPORTED_PROTOCOL_VERSION or _OUTDATED.search(error.message)
    # Timeouts and lost sessions have the same code.
    if error.code == _NO_KEY and _ABOUT_A_KEY.search(error.message) and not outdated:
        return KeyRefused(address)
    message = f"{address} gave MCP error {error.code}: {error.message[:_LONGEST_QUOTE]}"
    match error.code, error.data:
        case types.UNSUPPORTED_PROTOCOL_VERSION, {"supported": list(versions)}:
            message += f" (it speaks {', '.join(map(str, versions))[:_LONGEST_QUOTE]})"
    # Within a reply that began well, a session may have ended while the tool ran.
    acted = not isinstance(error, BadRequest) and (bool(outdated) or error.code not in _NOT_CARRIED_OUT)
    retry_after = 0 if outdated else None
    return Fault(message, may_have_acted=acted, retry_after=retry_after, error_type=str(error.code))


def unreadable(response: httpx2.Response, address: str) -> Fault:
    """The fault of a success that holds no answer to the request."""
    advice = proxy_advice(response.request.url) or f" {_CHECK_ADDRESS}"
    if _is_html(response):
        message = f"{address} answered with an HTML page, as a proxy or a login page would.{advice}"
        return Fault(message, may_have_acted=True)
    message = f"{address} sent a reply that is cut short, or is not MCP.{advice}"
    return Fault(message, may_have_acted=True, retry_after=0)


def too_large(limit: int, address: str) -> Fault:
    """The fault of a reply over the limit."""
    message = f"{address} sent a reply over the limit of {limit:,} bytes."
    advice = "Ask for less, or raise max_reply_bytes."
    return Fault(f"{message} {advice}", may_have_acted=True, error_type="response_too_large")


def _is_html(response: httpx2.Response) -> bool:
    return "html" in response.headers.get("content-type", "")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):
            yield from error.exceptions
        error = error.__cause__ or error.__context__
