# /// script
# requires-python = ">=3.11"
# dependencies = ["llama-cpp-python"]
# ///
"""Serves SmolLM2-1.7B-Instruct on loopback as an OpenAI-compatible endpoint, for models.py.

Stock servers do not speak this model's format for tool calls, which its model card gives.

    hf download HuggingFaceTB/SmolLM2-1.7B-Instruct --local-dir smol --exclude "onnx/*"
    python llama.cpp/convert_hf_to_gguf.py smol --outtype q8_0 --outfile smol/model.gguf
    uv run benchmarks/small_model_server.py smol
    uv run python benchmarks/models.py http://127.0.0.1:8090/v1 smol

The first line needs huggingface_hub, and the second a checkout of llama.cpp with its requirements.
Decoding is greedy, so a repeated request is answered from memory.
"""

import argparse
import functools
import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from llama_cpp import Llama

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder", type=Path, help="has model.gguf, and the model card as README.md")
parser.add_argument("--port", type=int, default=8090)
parser.add_argument("--threads", type=int, default=2)
options = parser.parse_args()

TEMPLATE = re.search(r'Template\("""(.*?)"""', (options.folder / "README.md").read_text(), re.DOTALL)[1]
threads = {"n_threads": options.threads, "n_threads_batch": options.threads}
model = Llama(str(options.folder / "model.gguf"), n_ctx=8192, use_mmap=False, verbose=False, **threads)


def turns_of(request):
    """The conversation in the model's own format. It has no role for a tool's result."""
    system = [TEMPLATE.replace("{{ tools }}", json.dumps(request.get("tools", [])))]
    turns = []
    for message in request["messages"]:
        role, content = message["role"], message.get("content") or ""
        if role in ("system", "developer"):
            system.insert(0, content)
        elif functions := [call["function"] for call in message.get("tool_calls", ())]:
            calls = [{"name": f["name"], "arguments": json.loads(f["arguments"])} for f in functions]
            turns.append((role, f"<tool_call>{json.dumps(calls)}</tool_call>"))
        else:
            turns.append(
                ("user", f"<tool_response>{content}</tool_response>") if role == "tool" else (role, content)
            )
    return ("system", "\n\n".join(system)), *turns


@functools.cache
def complete(turns, max_tokens):
    messages = [{"role": role, "content": content} for role, content in turns]
    return model.create_chat_completion(messages, temperature=0, max_tokens=max_tokens, stop=["</tool_call>"])


def tool_calls_of(text, turn):
    try:
        calls = json.loads(text.removeprefix("<tool_call>"))
        functions = [{"name": str(c["name"]), "arguments": json.dumps(c.get("arguments", {}))} for c in calls]
    except (ValueError, TypeError, KeyError):
        return []
    return [{"id": f"call_{turn}_{n}", "type": "function", "function": f} for n, f in enumerate(functions)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        turns = turns_of(request)
        reply = complete(turns, request.get("max_completion_tokens") or request.get("max_tokens") or 200)
        text = reply["choices"][0]["message"]["content"].strip()
        calls = tool_calls_of(text, len(turns))
        message = {"role": "assistant", **({"tool_calls": calls} if calls else {"content": text or "."})}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({**reply, "choices": [choice]}).encode())


HTTPServer(("127.0.0.1", options.port), Handler).serve_forever()
