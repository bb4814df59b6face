"""Both faces on one port, on a background thread."""

import asyncio
import socket
import threading
import weakref
from contextlib import ExitStack
from os import PathLike
from typing import Self

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.routing import Route

from ._datasets import Datasets
from ._engine import Engine, EngineCall, Keys, Policy
from ._faults import DISCOVERY, Faults, Request
from ._front import Front
from ._mcp import mcp_server
from ._port import reserved_port
from ._rest import rest_routes

# The turns of the event loop after which a socket that was just accepted is a known connection.
_TURNS_TO_CONNECT = 4


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.settled, self._stopping = threading.Event(), asyncio.Event()

    async def main_loop(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.settled.set()
        await self._stopping.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop at once. uvicorn's own shutdown sleeps for 100 ms, which every test would pay."""
        for listener in sockets or ():
            self._loop.remove_reader(listener)
        for _ in range(_TURNS_TO_CONNECT):
            await asyncio.sleep(0)
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=2)
        await self.lifespan.shutdown()

    def serve_on(self, listener: socket.socket) -> None:
        try:
            self.run([listener])
        finally:
            listener.close()
            self.settled.set()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)

    def hang_up(self, client: tuple[str, int]) -> None:
        for connection in list(self.server_state.connections):
            if connection.transport.get_extra_info("peername")[:2] == client:
                connection.transport.close()


class StubServer:
    """A stand-in for the Algenta engine. Use it with `with`, or call `start` and `stop`.

    Args:
        api_key: The key that calls must carry, or several, each in an organisation of its own.
            The keys in a nested list share one. With `None`, none is needed.
        datasets: CSV or Parquet files by data set id, served in place of the built-in `sales`.
            They are read once, here.
        policy: The gates' thresholds to start with.
        seed: Seeds the simulations.
        uuids: Give runs and decisions UUIDs, which `algenta-sdk` wants, in place of `run_0001` and the like.
        post_webhooks: Really post each delivery. A webhook that is not on loopback is then refused.
        host: The address to listen on.
        port: The port. `0` takes a free one that no recent stub had, and keeps it while the stub is stopped.
        sse: Reply with event streams. The real server replies with JSON.
        stateful: Hand out session ids, which a restart forgets. The real server is stateless.
        certificate: A PEM file with a key and its chain, to serve HTTPS.

    Attributes:
        engine: The state: policy, decisions and deliveries.
        faults: Orders faults.
        listing: The tools that are listed, and their paging.
        requests: Every HTTP request, in order.
    """

    def __init__(
        self,
        *,
        api_key: Keys | None = None,
        datasets: Datasets | None = None,
        policy: Policy | None = None,
        seed: int = 0,
        uuids: bool = False,
        post_webhooks: bool = False,
        host: str = "127.0.0.1",
        port: int = 0,
        sse: bool = False,
        stateful: bool = False,
        certificate: str | PathLike[str] | None = None,
    ) -> None:
        self.engine = Engine(
            api_key=api_key,
            datasets=datasets,
            policy=policy,
            seed=seed,
            uuids=uuids,
            post_webhooks=post_webhooks,
        )
        self.faults = Faults()
        self.listing = self.engine.listing
        self.requests: list[Request] = []
        self.host, self.port = host, port
        self._sse, self._stateful, self._certificate = sse, stateful, certificate
        self._running: tuple[_Uvicorn, threading.Thread] | None = None
        self._reservation = ExitStack()
        weakref.finalize(self, self._reservation.close)

    @property
    def origin(self) -> str:
        """The REST face's address, for `algenta-sdk` and `algenta-mcp`."""
        return f"{'https' if self._certificate else 'http'}://{self.host}:{self.port}"

    @property
    def url(self) -> str:
        """The MCP face's address, for the adapters."""
        return f"{self.origin}/mcp"

    def calls(self, tool: str | None = None) -> list[EngineCall]:
        """The calls that reached the engine: one tool's, or all but those that adapters make unasked."""
        return [c for c in self.engine.calls if c.tool == tool or (tool is None and c.tool not in DISCOVERY)]

    def start(self) -> Self:
        """Start listening, and return once requests are served."""
        if self._running:
            return self
        sessions = StreamableHTTPSessionManager(
            mcp_server(self.engine), json_response=not self._sse, stateless=not self._stateful
        )
        routes = [Route("/mcp", StreamableHTTPASGIApp(sessions)), *rest_routes(self.engine)]
        app = Starlette(routes=routes, lifespan=lambda _: sessions.run())
        front = Front(app, self.engine, self.faults, self.requests, lambda client: server.hang_up(client))
        config = uvicorn.Config(
            front,
            interface="asgi3",
            loop="asyncio",
            ws="none",
            proxy_headers=False,
            log_config=None,
            access_log=False,
            ssl_certfile=self._certificate,
        )
        config.load()
        server: _Uvicorn = _Uvicorn(config)
        self.port = self.port or self._reservation.enter_context(reserved_port())
        listener = socket.create_server((self.host, self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.serve_on, args=[listener], name="algenta-stub", daemon=True)
        thread.start()
        server.settled.wait()
        if not server.started:
            raise RuntimeError("The stub did not start. The uvicorn.error logger says why.")
        self._running = server, thread
        return self

    def stop(self) -> None:
        """Drop every connection and ordered fault, and stop listening. The engine keeps its state."""
        if self._running:
            (server, thread), self._running = self._running, None
            server.stop()
            self.faults.clear()
            thread.join()

    def restart(self) -> None:
        """Stop, and start again on the same port."""
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._reservation.close()
