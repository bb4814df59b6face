"""An MCP server whose every reply a test can write, and a client that is the transport alone."""

import contextlib
import itertools
import json
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from algenta_contract.config._endpoint import resolve_endpoint
from algenta_contract.engine._connection import connection_to
from algenta_contract.engine._loop import run
from support.script import text_result
from support.servers import serving

OLD, NEW = "2025-11-25", "2026-07-28"
DONE = text_result({"done": True})
_callers = itertools.count()


class Client:
    """Each has a session of its own, even if its server's port has been used before."""

    def __init__(self, url, **settings):
        headers = {"x-caller": str(next(_callers))}
        self.connection = connection_to(resolve_endpoint(base_url=url, headers=headers, **settings))

    def tools(self):
        return {tool.name: tool for tool in run(self.connection.list_tools(accept_stale=False))}

    def start(self, name, **arguments):
        """A call, as a coroutine for the shared loop."""
        tools = self.connection.fresh_tools() or self.tools().values()
        return self.connection.call_tool(next(tool for tool in tools if tool.name == name), arguments)

    def call(self, name, **arguments):
        return json.loads(run(self.start(name, **arguments))["content"][0]["text"])


class Request(BaseHTTPRequestHandler):
    """A request and the ways to answer it. `kind` is its JSON-RPC method, "answer", "listen" or its verb."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.message = json.loads(body or "{}")
        self.kind = self.message.get("method", "answer" if body else self.command)
        if self.kind == "GET" and self.path.endswith("/mcp") and "last-event-id" not in self.headers:
            self.kind = "listen"
        with contextlib.suppress(ConnectionError):
            self.wire.serve(self)

    do_GET = do_DELETE = do_POST

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass

    def reply(self, status, message=None, headers=None):
        body = json.dumps(message).encode() if message else b""
        self.send_response(status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(body),
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def answer(self, **fields):
        return {"jsonrpc": "2.0", "id": self.message.get("id"), **fields}

    def result(self, result, headers=None):
        self.reply(200, self.answer(result=result), headers)

    def error(self, status, code, message, headers=None, **more):
        self.reply(status, self.answer(error={"code": code, "message": message, **more}), headers)

    def stream(self, *events):
        """Begin a stream that ends with the socket."""
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        self.emit(*events)

    def emit(self, *events):
        """An event is a message, or its own lines."""
        for event in events:
            self.wfile.write(
                f"{event if isinstance(event, str) else 'data: ' + json.dumps(event)}\n\n".encode()
            )


@dataclass
class Seen:
    kind: str
    path: str
    headers: object
    message: dict
    port: int


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


@dataclass
class Wire:
    """Speaks one version. `on[kind]` lists functions that answer the next requests of that kind instead."""

    version: str = OLD
    url: str = ""
    tools: list = field(
        default_factory=lambda: [*map(tool, ("query_data", "log_decision", "execute_decision"))]
    )
    on: dict = field(default_factory=dict)
    seen: list = field(default_factory=list)

    def of(self, kind):
        return [request for request in self.seen if request.kind == kind]

    def serve(self, request):
        kind = request.kind
        self.seen.append(
            Seen(kind, request.path, request.headers, request.message, request.client_address[1])
        )
        if self.on.get(kind):
            self.on[kind].pop(0)(request)
        elif (request.headers["mcp-protocol-version"] or OLD) != self.version:
            if self.version == OLD:
                request.error(400, -32600, "Bad Request: Unsupported protocol version")
            else:
                request.error(
                    400, -32022, "Unsupported", data={"supported": [self.version], "requested": OLD}
                )
        elif kind == "initialize":
            facts = {
                "protocolVersion": OLD,
                "capabilities": {},
                "serverInfo": {"name": "wire", "version": "1"},
            }
            request.result(facts, {"mcp-session-id": f"session-{len(self.of(kind))}"})
        elif kind == "server/discover":
            request.result({"supportedVersions": [NEW], "capabilities": {}})
        elif kind in ("tools/list", "tools/call"):
            request.result({"tools": self.tools} if kind == "tools/list" else DONE)
        else:
            request.reply(405 if kind in ("GET", "listen") else 202)


@contextlib.contextmanager
def wire_server():
    wire = Wire()
    with serving(type("Handler", (Request,), {"wire": wire})) as origin:
        wire.url = f"{origin}/mcp"
        yield wire
