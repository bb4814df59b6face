"""The JSON-RPC messages in a reply, whether it is one JSON body or a stream of events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

import httpx2

from ..types import _json
from ..types._errors import Fault
from . import _faults

_LONGEST_ERROR = 64 * 1024
_SHORTEST_PAUSE = 0.05


class Reader:
    """Reads the replies to one request, within one limit on their size.

    Attributes:
        last_event: The id from which the server can resume the stream, or "".
        pause: The seconds to wait before asking it to.
    """

    def __init__(self, limit: int, address: str) -> None:
        self._limit, self._address = limit, address
        self._bytes_before = 0
        self.last_event, self.pause = "", _SHORTEST_PAUSE

    async def messages(self, response: httpx2.Response) -> AsyncGenerator[Any]:
        """Each value that is sent as a message. What is not JSON, such as a keep-alive, is passed over."""
        if int(response.headers.get("content-length", 0)) > self._limit:
            raise _faults.too_large(self._limit, self._address)
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            yield self._parse(await self._body(response))
            return
        try:
            async for event in httpx2.EventSource(response, max_event_size=self._limit):
                if self._bytes_before + response.num_bytes_downloaded > self._limit:
                    raise _faults.too_large(self._limit, self._address)
                self.last_event = event.id or self.last_event
                if event.retry is not None:
                    self.pause = max(min(event.retry, 10**9) / 1000, _SHORTEST_PAUSE)
                if event.event == "message" and event.data:
                    yield self._parse(event.data)
        except httpx2.SSEError:
            raise _faults.too_large(self._limit, self._address) from None
        finally:
            self._bytes_before += response.num_bytes_downloaded

    async def _body(self, response: httpx2.Response) -> bytes:
        chunks, size = [], 0
        async for chunk in response.aiter_bytes():
            if (size := size + len(chunk)) > self._limit:
                raise _faults.too_large(self._limit, self._address)
            chunks.append(chunk)
        return b"".join(chunks)

    def _parse(self, text: str | bytes) -> Any:
        try:
            return _json.parse(text)
        except _json.TooDeep as cause:
            raise Fault(f"{self._address} sent a reply that is {cause}.", may_have_acted=True) from None
        except ValueError:
            return None


async def error_in(response: httpx2.Response) -> dict[str, Any] | None:
    """The JSON-RPC error in a failed response. Its status counts even if the body cannot be read."""
    with suppress(Fault, httpx2.RequestError):
        async with aclosing(Reader(_LONGEST_ERROR, "").messages(response)) as messages:
            match await anext(messages, None):
                case {"jsonrpc": _, "error": {"code": int(), "message": str()} as error}:
                    return dict(error)
    return None
