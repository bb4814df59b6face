"""The inner toolset's MCP client. Its session leads to the gateway, so it cannot bypass a rule."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import anyio
from fastmcp.client.transports import ClientTransport
from mcp import ClientSession, types
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel

from algenta_contract import AlgentaError
from algenta_contract.adapter import Data, Executed, Gateway, Request, Run, Sender


class GovernedTransport(ClientTransport):
    """A fastmcp transport, and the dispatcher of its sessions. It serves tools and nothing else.

    Args:
        connect: Gives the gateway and the run of whoever makes a request.
        asks_server: Whether a new session asks the server about itself. It cannot if only runs have a key.
    """

    legacy_only = True

    def __init__(self, connect: Callable[[], Awaitable[tuple[Gateway, Run]]], *, asks_server: bool) -> None:
        self._connect, self._asks_server = connect, asks_server

    @asynccontextmanager
    async def connect_session(
        self, *, transport_options: Any = None, **options: Any
    ) -> AsyncIterator[ClientSession]:
        """Open a session."""
        async with ClientSession(dispatcher=self, validate_tool_results=False, **options) as session:
            yield session

    async def run(self, *handlers: Any, task_status: Any = anyio.TASK_STATUS_IGNORED) -> None:
        """The server sends nothing of its own accord."""
        task_status.started()
        await anyio.sleep_forever()

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: Any = None) -> None:
        """No notification concerns the gateway."""

    async def send_raw_request(self, method: str, params: Any, opts: Any = None) -> dict[str, Any]:
        """Answer a request."""
        try:
            result = await self._answer(method, params or {})
        except AlgentaError as error:
            raise MCPError(types.CONNECTION_CLOSED, str(error)) from None
        return result.model_dump(by_alias=True, mode="json", exclude_none=True)

    async def _answer(self, method: str, params: Mapping[str, Any]) -> BaseModel:
        match method:
            case "initialize":
                server = None
                if self._asks_server:
                    gateway, _ = await self._connect()
                    server = await gateway.server()
                return types.InitializeResult(
                    protocol_version=params["protocolVersion"],
                    capabilities=types.ServerCapabilities(tools=types.ToolsCapability()),
                    server_info=(server and server.info) or types.Implementation(name="algenta", version=""),
                    instructions=server.instructions if server else None,
                )
            case "tools/list":
                gateway, _ = await self._connect()
                return types.ListToolsResult(tools=list((await gateway.tools_async()).values()))
            case "tools/call":
                gateway, run = await self._connect()
                outcome = await gateway.call_async(
                    Request(params["name"], params.get("arguments") or {}, run=run)
                )
                run.record(outcome)
                result = Sender.result(outcome.text, is_error=not isinstance(outcome, Data | Executed))
                return types.CallToolResult.model_validate(result)
        raise MCPError(
            types.METHOD_NOT_FOUND, f"Algenta's toolset serves only tools, so {method} is refused."
        )
