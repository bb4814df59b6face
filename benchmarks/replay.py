"""Plays `algenta-mcp`'s replies back at once, so that the server does not hide the client.

The first request of each kind is passed on and recorded. `/wait/20/mcp` adds 20 ms to each request,
and `GET /count` says how many have come.
"""

import asyncio
import itertools
import json
import sys

import httpx2
import uvicorn

UPSTREAM, PORT = sys.argv[1], int(sys.argv[-1])
ID = b'"the request id"'
recorded = {}
count = 0


def record(message, headers):
    passed = {name: value for name, value in headers.items() if name not in (b"host", b"content-length")}
    passed.setdefault(b"authorization", b"Bearer de_test_benchmark")
    reply = httpx2.post(
        UPSTREAM, json=message | ({"id": 1} if "id" in message else {}), headers=passed, timeout=60
    )
    if not reply.content:
        return reply.status_code, b""
    answer = reply.json() | {"id": json.loads(ID)}
    if (rows := message.get("params", {}).get("arguments", {}).get("limit", 0)) > 1000:
        # The stub has 1,000 rows. A larger reply repeats them.
        block = answer["result"]["content"][0]
        payload = json.loads(block["text"])
        payload["result"] = list(itertools.islice(itertools.cycle(payload["result"]), rows))
        block["text"] = json.dumps(payload, indent=2)
    return reply.status_code, json.dumps(answer, separators=(",", ":")).encode()


async def app(scope, receive, send):
    global count
    status, body = 200, str(count).encode()
    if scope["method"] == "POST":
        count += 1
        message, headers = json.loads((await receive())["body"]), dict(scope["headers"])
        params = {name: value for name, value in message.get("params", {}).items() if name != "_meta"}
        kind = message["method"], json.dumps(params), headers.get(b"mcp-protocol-version")
        if kind not in recorded:
            recorded[kind] = record(message, headers)
        status, body = recorded[kind]
        body = body.replace(ID, json.dumps(message.get("id")).encode(), 1)
        if scope["path"].startswith("/wait/"):
            await asyncio.sleep(int(scope["path"].split("/")[2]) / 1000)
    elif scope["path"] != "/count":
        status, body = 405, b""
    head = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": head})
    await send({"type": "http.response.body", "body": body})


uvicorn.run(app, host="127.0.0.1", port=PORT, lifespan="off", timeout_keep_alive=600, log_level="warning")
