"""A policy joined to an engine: the one object that an adapter calls."""

from collections.abc import Mapping
from typing import Any

from mcp.types import Tool

from ._call import Call, Result
from ._evidence import Evidence
from ._policy import Policy
from ._secrets import Redactor
from .transport import connection_to, run, run_async
from .transport._endpoint import Endpoint


class Gateway:
    """Lists and calls tools, from any thread or event loop. It holds nothing that must be closed.

    Listing raises `AlgentaError`. A call raises none: it returns a `Result`.
    """

    def __init__(self, policy: Policy, endpoint: Endpoint) -> None:
        self.policy, self.endpoint = policy, endpoint
        self._redactor = Redactor([*endpoint.secrets, *policy.secrets])

    def tools(self, *, refresh: bool = False) -> Mapping[str, Tool]:
        """The model's tools. `refresh` asks the engine even if its list is cached."""
        connection = connection_to(self.endpoint)
        cached = None if refresh else connection.fresh_tools()
        return self.policy.offer(cached or run(connection.list_tools(accept_stale=not refresh)))

    async def tools_async(self, *, refresh: bool = False) -> Mapping[str, Tool]:
        """`tools`, for async callers."""
        connection = connection_to(self.endpoint)
        cached = None if refresh else connection.fresh_tools()
        return self.policy.offer(cached or await run_async(connection.list_tools(accept_stale=not refresh)))

    def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        evidence: Evidence | None = None,
        *,
        need_payload: bool = True,
    ) -> Result:
        """Check a call, send it, and read the reply."""
        with self.begin(name, arguments) as call:
            tool, sent = call.admit(self.tools(), evidence)
            call.settle(run(connection_to(self.endpoint).call_tool(tool, sent)), need_payload=need_payload)
        return call.result

    async def call_async(
        self,
        name: str,
        arguments: Mapping[str, Any],
        evidence: Evidence | None = None,
        *,
        need_payload: bool = True,
    ) -> Result:
        """`call`, for async callers."""
        with self.begin(name, arguments) as call:
            tool, sent = call.admit(await self.tools_async(), evidence)
            call.settle(
                await run_async(connection_to(self.endpoint).call_tool(tool, sent)), need_payload=need_payload
            )
        return call.result

    def begin(self, name: str, arguments: Mapping[str, Any]) -> Call:
        """A call that the caller drives itself."""
        return Call(self.policy, name, arguments, address=self.endpoint.address, redactor=self._redactor)
