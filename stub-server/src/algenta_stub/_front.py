"""What stands in front of both faces: it records each request, wants a key, and plays the faults."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import anyio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ._engine import Engine
from ._faults import Fault, Faults, Request
from ._rest import key_of


@dataclass
class Front:
    """ASGI middleware. `hang_up` closes the socket of the client at an address."""

    app: Starlette
    engine: Engine
    faults: Faults
    requests: list[Request]
    hang_up: Callable[[tuple[str, int]], None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        http = HttpRequest(scope, receive)
        try:
            body = await http.body()
        except ClientDisconnect:
            return None
        request = self._describe(http, body)
        self.requests.append(request)
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        app: ASGIApp = self.app
        if request.method == "tools/call" and self.engine.api_key and not key_of(http.headers):
            error = {"code": -32001, "message": "An API key is required."}
            refusal = {"jsonrpc": "2.0", "id": request.rpc_id, "error": error}
            app = JSONResponse(refusal, 401, {"www-authenticate": "Bearer"})
        if (fault := self.faults.take(request)) is None:
            return await app(scope, replay, send)

        reply: list[Message] = []

        async def keep(message: Message) -> None:
            reply.append(message)

        if fault.act:
            await app(scope, replay, keep)
        fault.reached.set()
        return await self._play(fault, request, reply, scope, receive, send)

    async def _play(
        self, fault: Fault, request: Request, reply: list[Message], scope: Scope, receive: Receive, send: Send
    ) -> None:
        if fault.kind == "answer":
            answer = Response(fault.body(request), fault.status, fault.headers)
            if "transfer-encoding" in answer.headers:
                del answer.headers["content-length"]
            await answer(scope, receive, send)
        elif fault.kind == "delay":
            await anyio.to_thread.run_sync(
                fault.release.wait, fault.seconds, limiter=anyio.CapacityLimiter(1)
            )
            for message in reply:
                await send(message)
        else:
            if fault.kind == "cut":
                body = b"".join(message.get("body", b"") for message in reply)
                await send(reply[0])
                await send({"type": "http.response.body", "body": body[: len(body) // 2], "more_body": True})
            self.hang_up(scope["client"])
            await receive()

    def _describe(self, http: HttpRequest, body: bytes) -> Request:
        try:
            message = dict(json.loads(body))
        except (ValueError, TypeError, RecursionError):
            message = {}
        target = f"{http.url.path}?{http.url.query}".removesuffix("?")
        if "jsonrpc" not in message:
            routes = (route for route in self.app.routes if isinstance(route, Route) and route.methods)
            tool = next((route.name for route in routes if route.matches(http.scope)[0] is Match.FULL), None)
            return Request(http.method, tool, message, target, dict(http.headers))
        method = message.get("method", "")
        params = message.get("params")
        call = params if method == "tools/call" and isinstance(params, dict) else {}
        arguments = call.get("arguments") or {}
        return Request(
            method,
            call.get("name"),
            arguments,
            target,
            dict(http.headers),
            message.get("id"),
            call.get("_meta") or {},
        )
