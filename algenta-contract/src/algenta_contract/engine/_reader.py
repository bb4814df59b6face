"""Reading a reply, whether it is one JSON body or a stream of events, and screening it for the SDK.

Left alone, the SDK reads a body of any size, waits for ever after an answer with the wrong id, gives up at
a keep-alive that is not JSON, and refuses a whole tool list for one flawed tool.
"""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import httpx2
import msgspec
from mcp import MCPError, types
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from ..config._endpoint import Endpoint, Limits
from ..types import _json
from ..types._errors import Fault, KeyRefused
from ..types._secrets import Redactor, secrets_in
from . import _faults

Json = dict[str, Any]
Outbox = asyncio.Queue[bytes | None]
"""What the SDK reads of a response: one JSON body, or `STREAM_BEGINS` and then events. `None` ends it."""

STREAM_BEGINS = b""
SESSION_HEADER = "mcp-session-id"
_SHORTEST_RETRY_MS = 50
# The usual large reply is one block of text. msgspec reads that faster, and the type bounds its depth.
_TextResult = dict[str, bool | str | list[dict[str, str]] | dict[str, str | dict[str, str]]]
_decode_text_result = msgspec.json.Decoder(dict[str, int | str | _TextResult]).decode
_log = logging.getLogger("algenta.transport")


class Reader:
    """Reads the replies to one message, within one limit on their size.

    Attributes:
        result: The request's result. The SDK gets an empty one in place of a tool's, which can be megabytes
            that it would parse a second time.
        outbox: Where the SDK reads the present response. The exchange sets a new one for each.
    """

    outbox: Outbox

    def __init__(self, endpoint: Endpoint, method: str | None, request_id: int | None) -> None:
        self._endpoint, self._method, self._id = endpoint, method, request_id
        # A limit that is lowered for results must still leave room for the tool list.
        self._limit = max(endpoint.max_reply_bytes, 0 if method == "tools/call" else Limits.max_reply_bytes)
        self._size, self._is_stream = 0, False
        self.session_id = ""
        self.result: Json | None = None

    async def check_status(self, response: httpx2.Response) -> None:
        """Raise what a failed response means. Its status counts even if its body cannot be read."""
        if response.is_success:
            return
        address, status, reason = self._endpoint.address, response.status_code, ""
        has_lost_session = status == 404 and SESSION_HEADER in response.request.headers
        with suppress(Fault, httpx2.RequestError):
            match self._parse(await self._read_body(response)):
                case {"jsonrpc": _, "error": {"code": int(code), "message": str(text)} as error}:
                    reason = self._redactor(response).message(text)
                    if status in (400, 404) and not has_lost_session:
                        raise _faults.BadRequest(code, reason, error.get("data"))
        if status == 401:
            raise KeyRefused(address)
        fault = _faults.of_status(response, address, reason, has_lost_session=has_lost_session)
        fault.error_type = str(status)
        raise fault

    async def read(self, response: httpx2.Response) -> None:
        """Pass each message on. Raises if the reply to a request holds an error, or no answer."""
        self.session_id = response.headers.get(SESSION_HEADER, "")
        self._is_stream = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        if self._is_stream:
            self.outbox.put_nowait(STREAM_BEGINS)
            await self._read_events(response)
        elif (message := self._screen(await self._read_body(response), response)) and self.result:
            self._pass_on(message)
        if self._id and self.result is None:
            raise _faults.unreadable(response, self._endpoint.address)

    def fail(self, error: Exception) -> None:
        """End the SDK's wait for a request, unless the fault may pass: then the SDK resumes the stream.

        The SDK learns only the code, since it copies an error's text into its span.
        """
        if self._id and not (isinstance(error, Fault) and error.retry_after is not None):
            known = error.error if isinstance(error, MCPError) else types.ErrorData(code=0, message="")
            self._pass_on({"id": self._id, "error": {"code": known.code, "message": "", "data": known.data}})

    def _pass_on(self, message: Json | None, event_fields: str = "") -> None:
        text = _json.dump({**message, "jsonrpc": "2.0"}) if message else ""
        self.outbox.put_nowait((f"{event_fields}data: {text}\n\n" if self._is_stream else text).encode())

    async def _read_body(self, response: httpx2.Response) -> bytes:
        chunks = []
        async for chunk in response.aiter_bytes():
            self._count(len(chunk))
            chunks.append(chunk)
        return b"".join(chunks)

    async def _read_events(self, response: httpx2.Response) -> None:
        counted = 0
        try:
            async for event in httpx2.EventSource(response, max_event_size=self._limit):
                self._count(response.num_bytes_downloaded - counted)
                counted = response.num_bytes_downloaded
                message = self._screen(event.data, response) if event.event == "message" else None
                retry = "" if event.retry is None else min(max(event.retry, _SHORTEST_RETRY_MS), 10**9)
                self._pass_on(message, f"id: {event.id}\nretry: {retry}\n")
        except httpx2.SSEError:
            raise _faults.too_large(self._limit, self._endpoint.address) from None

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > self._limit:
            raise _faults.too_large(self._limit, self._endpoint.address)

    def _screen(self, text: str | bytes, response: httpx2.Response) -> Json | None:
        """What the SDK gets of a message. `None` for one that is not MCP, or answers another request."""
        message = self._parse(text)
        if not isinstance(message, dict):
            return None
        is_ours = self._id and message.get("id") in (self._id, str(self._id))
        match message:
            case {"method": str()}:
                with suppress(ValidationError):
                    types.jsonrpc_message_adapter.validate_python(message | {"jsonrpc": "2.0"})
                    return dict(self._redactor(response).data(message))
            case {"result": dict(result)} if is_ours:
                # Only the request shows what `auth=` added. Other secrets are redacted further up.
                self.result = self._redactor(response).data(result) if self._endpoint.auth else result
                return {"id": self._id, "result": self._repair(self.result, response)}
            # A server that could not read the POST has no id to answer with.
            case {"error": {"code": int(code), "message": str(reason)} as error} if (
                is_ours or response.request.method == "POST"
            ):
                raise MCPError(code, self._redactor(response).message(reason), error.get("data"))
        return None

    def _repair(self, result: Json, response: httpx2.Response) -> Json:
        """The result with the defaults of fields that 2026-07-28 added, and without malformed tools."""
        result.setdefault("resultType", "complete")
        if self._method == "tools/call":
            return {"resultType": "complete", "content": []}
        if self._method == "tools/list" and isinstance(tools := result.get("tools"), list):
            result |= {"ttlMs": 0, "cacheScope": "private"}  # Our cache is private, and has its own time.
            version = response.request.headers["mcp-protocol-version"]
            result["tools"] = [tool for tool in tools if _is_valid_tool(tool, result, version)]
        return result

    def _parse(self, text: str | bytes) -> Any:
        with suppress(msgspec.DecodeError, UnicodeError):
            return _decode_text_result(text)
        try:
            return _json.parse(text)
        except _json.TooDeep as cause:
            address = self._endpoint.address
            raise Fault(f"{address} sent a reply that is {cause}.", may_have_acted=True) from None
        except ValueError:
            return None

    def _redactor(self, response: httpx2.Response) -> Redactor:
        return Redactor([*self._endpoint.secrets, *secrets_in(response.request.headers)])


def _is_valid_tool(tool: Any, page: Json, version: str) -> bool:
    try:
        validate_server_result("tools/list", version, page | {"tools": [tool]})
    except ValidationError:
        name = tool.get("name") if isinstance(tool, dict) else None
        _log.warning("The tool %.100r is left out, because its definition is not valid MCP.", name)
        return False
    return True
