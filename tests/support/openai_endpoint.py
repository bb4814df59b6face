"""A scripted model behind OpenAI's two APIs, on loopback."""

import contextlib
import json
from http.server import BaseHTTPRequestHandler

from support.servers import serving


def chat_completion(request, function, call_id):
    calls = [{"index": 0, "id": call_id, "type": "function", "function": function}]
    message = {"role": "assistant", **({"tool_calls": calls} if function else {"content": "Done."})}
    choice = {"index": 0, "finish_reason": "tool_calls" if function else "stop"}
    if request.get("stream"):
        return {"object": "chat.completion.chunk", "created": 1, "choices": [choice | {"delta": message}]}
    return {"object": "chat.completion", "created": 1, "choices": [choice | {"message": message}]}


def response(request, function, call_id):
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    message = {"type": "message", "role": "assistant", "content": [text]}
    item = {"type": "function_call", "call_id": call_id, **function} if function else message
    output = [item | {"id": f"item_{call_id}", "status": "completed"}]
    return {"object": "response", "created_at": 1, "status": "completed", "output": output}


@contextlib.contextmanager
def openai_endpoint(calls):
    """Gives the base URL and the list of requests. The model makes one call a turn, and then ends."""
    remaining, requests = list(calls), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(request := json.loads(self.rfile.read(int(self.headers["content-length"]))))
            call = remaining.pop(0) if remaining else None
            function = call and {"name": call.tool, "arguments": json.dumps(call.arguments)}
            api = response if self.path.endswith("/responses") else chat_completion
            reply = api(request, function, f"call_{len(requests)}")
            body = json.dumps(reply | {"id": f"reply_{len(requests)}", "model": request["model"]})
            self.send_response(200)
            self.send_header(
                "content-type", "text/event-stream" if request.get("stream") else "application/json"
            )
            self.end_headers()
            self.wfile.write(
                (f"data: {body}\n\ndata: [DONE]\n\n" if request.get("stream") else body).encode()
            )

        def log_message(self, *arguments):
            pass

    with serving(Handler) as origin:
        yield f"{origin}/v1", requests
