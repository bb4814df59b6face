"""One engine as one caller reaches it: a call goes out through a sender, and comes back as an outcome."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mcp.types import Tool

from ..types._calls import Failed, Outcome, Request
from ..types._errors import AlgentaError
from ..types._profiles import is_read
from ..types._secrets import Redactor
from ._parser import ReplyParser
from ._senders import Sender

NOT_OFFERED = 405
"""The status of a failure to call a tool that the server does not list."""


class EngineClient:
    """It applies no rule. Its coroutines run on the sender's loop.

    Args:
        webhooks: The URLs to take out of what a model may read.
        secrets: What to take out of it besides the sender's own.
        get_meta: Gives what each request carries in its `_meta`.
    """

    def __init__(
        self,
        sender: Sender,
        webhooks: Iterable[str],
        secrets: Iterable[str],
        get_meta: Callable[[], dict[str, str]],
    ) -> None:
        self.sender, self._webhooks, self._get_meta = sender, tuple(webhooks), get_meta
        self._secrets = (*sender.secrets, *secrets)
        self.parser = ReplyParser(sender.address, Redactor(self._secrets, self._webhooks))

    async def list_tools(self, *, refresh: bool = False) -> Sequence[Tool]:
        """The engine's tools. Raises `AlgentaError`."""
        cached = None if refresh else self.sender.cached_tools()
        return await self.sender.list_tools(refresh=refresh) if cached is None else cached

    async def find_tool(self, name: str) -> Tool | None:
        """One of the engine's tools. Raises `AlgentaError`."""
        return next((tool for tool in await self.list_tools() if tool.name == name), None)

    async def send(
        self, request: Request, *, timeout: float | None = None, parser: ReplyParser | None = None
    ) -> Outcome:
        """Call a tool. A write is sent at most once."""
        parser, writing = parser or self.parser, False
        try:
            if (tool := await self.find_tool(request.tool)) is None:
                return Failed(f"The engine lists no {request.tool} tool.", http_status=NOT_OFFERED)
            writing, meta = not is_read(tool), request.meta | self._get_meta()
            envelope = await self.sender.call_tool(tool, request.arguments, meta, timeout)
            return parser.parse(request, envelope, writing=writing)
        except AlgentaError as error:
            return parser.parse_error(request, error, writing=writing)

    async def read(self, name: str, arguments: dict[str, Any]) -> Outcome:
        """A read of our own. It needs no profile, is not audited, and shows the webhook in a record."""
        parser = ReplyParser(self.sender.address, Redactor(self._secrets))
        return await self.send(Request(name, arguments), parser=parser)

    def hiding(self, webhook: str, *secrets: str) -> ReplyParser:
        """A parser that also takes one order's webhook and signature out of a reply."""
        redactor = Redactor([*self._secrets, *secrets], [*self._webhooks, webhook])
        return ReplyParser(self.sender.address, redactor)
