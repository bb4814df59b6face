"""What carries a call to an engine: our own transport, or a toolset of the application's."""

from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from mcp.shared.exceptions import MCPError
from mcp.types import Tool

from ..config._endpoint import Endpoint
from ..types import _json
from ..types._errors import ConfigurationError, Fault
from ._connection import call_timeout, connection_to
from ._faults import of_mcp_error
from ._loop import run_async
from ._replies import text_envelope

T = TypeVar("T")


class Sender:
    """Lists and calls one engine's tools as one caller. Subclass it to govern another client.

    Attributes:
        address: Names the engine in messages.
        key_digest: Stands for the engine and the key. The ledger knows a key's organisation by it.
        login_digest: Stands for all that a request shows of its sender, which can decide what data it sees.
        secrets: What must be redacted from its replies.
    """

    address = "The engine"
    secrets: Sequence[str] = ()

    def __init__(self, identity: object, timeout: float) -> None:
        self.key_digest = self.login_digest = _json.digest(identity)
        self._timeout = timeout

    def timeout(self, tool: str, arguments: dict[str, Any]) -> float:
        """The seconds that a call may take."""
        return self._timeout

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await work on the event loop where this sender's coroutines belong."""
        return await work

    def cached_tools(self) -> Sequence[Tool] | None:
        """The list, if it is at hand. It is the same object for as long as it has not changed."""
        return None

    async def list_tools(self, *, refresh: bool) -> Sequence[Tool]:
        """The engine's tools."""
        raise ConfigurationError("With wrapped=, the engine can be reached only in an agent run.")

    async def call_tool(
        self, tool: Tool, arguments: dict[str, Any], meta: dict[str, Any], timeout: float | None
    ) -> dict[str, Any]:
        """Call a tool once, and give its MCP result. Raises an `AlgentaError` if there is none."""
        raise NotImplementedError

    result = staticmethod(text_envelope)

    def fault(self, error: BaseException) -> Exception:
        """What to raise for an exception of another client."""
        if isinstance(error, MCPError):
            return of_mcp_error(error, self.address)
        return Fault(f"The wrapped toolset raised {type(error).__name__}.", may_have_acted=True)


class HttpSender(Sender):
    """Our transport. It runs on the shared loop."""

    def __init__(self, endpoint: Endpoint, *, by_login: bool = False) -> None:
        """`by_login` is for callers who share a key, and differ in their headers or `auth`."""
        key = [endpoint.address.rstrip("/"), endpoint.key]
        login = [endpoint.headers, endpoint.auth and repr(vars(endpoint.auth))]
        super().__init__([*key, *login] if by_login else key, endpoint.read_timeout)
        self.login_digest = _json.digest(self.key_digest, login)
        self.endpoint, self.address, self.secrets = endpoint, endpoint.address, endpoint.secrets

    def timeout(self, tool: str, arguments: dict[str, Any]) -> float:
        return call_timeout(self.endpoint, tool, arguments)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        return await run_async(work)

    def cached_tools(self) -> Sequence[Tool] | None:
        return connection_to(self.endpoint).fresh_tools()

    async def list_tools(self, *, refresh: bool) -> Sequence[Tool]:
        return await connection_to(self.endpoint).list_tools(accept_stale=not refresh)

    async def call_tool(
        self, tool: Tool, arguments: dict[str, Any], meta: dict[str, Any], timeout: float | None
    ) -> dict[str, Any]:
        return await connection_to(self.endpoint).call_tool(
            tool, arguments, meta=meta or None, timeout=timeout
        )
