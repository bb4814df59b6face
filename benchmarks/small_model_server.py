# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "gguf", "huggingface_hub", "jinja2", "llama-cpp-python", "ml_dtypes", "numpy", "safetensors",
# ]
# ///
"""Serves SmolLM3-3B on loopback as an OpenAI-compatible endpoint with tool calls, for models.py.

    uv run benchmarks/small_model_server.py FOLDER
    uv run python benchmarks/models.py http://127.0.0.1:8090/v1 smol

The first use builds llama-cpp-python, and puts the model and an 8-bit copy of it into FOLDER (10 GB).
Decoding is greedy, with no thinking. The server answers one request at a time, and reads again only what
differs from the last prompt, so a new set of tools takes a minute or two on two cores.
"""

import argparse
import json
import re
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import gguf
import jinja2
import ml_dtypes  # noqa: F401  Lets numpy read bfloat16.
import numpy
from huggingface_hub import hf_hub_download
from llama_cpp import Llama
from safetensors import safe_open

MODEL = "HuggingFaceTB/SmolLM3-3B"
CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|$)", re.DOTALL)
TODAY = "02 January 2027"  # The template puts the date into the prompt. A fixed one keeps runs repeatable.


def fetch(name):
    return Path(hf_hub_download(MODEL, name, local_dir=options.folder))


def fetch_json(name):
    return json.loads(fetch(name).read_text(encoding="utf-8"))


def convert(target):
    """Write the model in llama.cpp's format, with its matrices at 8 bits."""
    config, unfinished = fetch_json("config.json"), target.with_suffix(".part")
    out = gguf.GGUFWriter(unfinished, "smollm3")
    add_architecture(out, config)
    add_tokenizer(out, config)
    add_weights(out, config)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    unfinished.rename(target)


def add_architecture(out, config):
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(out, config):
    tokenizer, kind = fetch_json("tokenizer.json"), gguf.TokenType
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = {token["content"]: kind.CONTROL if token["special"] else kind.USER_DEFINED for token in added}
    tokens = sorted(ids, key=ids.get)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smaug-bpe")
    out.add_token_list(tokens)
    out.add_token_types([int(kinds.get(token, kind.NORMAL)) for token in tokens])
    out.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)


def add_weights(out, config):
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for key, shard in fetch_json("model.safetensors.index.json")["weight_map"].items():
        name = names.get_name(key, try_suffixes=(".weight",))
        with safe_open(fetch(shard), "np") as weights:
            tensor = weights.get_tensor(key).astype(numpy.float32)
        if count := heads.get(key.split(".")[-2]):  # llama.cpp interleaves each head's two halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        if tensor.ndim == 2:
            out.add_tensor(name, gguf.quants.quantize(tensor, eight_bits), raw_dtype=eight_bits)
        else:
            out.add_tensor(name, tensor)


def inline_calls(message):
    """The model's template knows no `tool_calls` field, so a call goes back as the text that it wrote."""
    content = message.get("content") or ""
    for call in message.get("tool_calls") or ():
        written = {"name": call["function"]["name"], "arguments": json.loads(call["function"]["arguments"])}
        content += f"<tool_call>\n{json.dumps(written)}\n</tool_call>"
    return {"role": message["role"], "content": content}


def parse_calls(text):
    """The tool calls in the model's text. A call that is not valid JSON makes all of it plain text."""
    try:
        calls = [json.loads(found) for found in CALL.findall(text)]
        functions = [{"name": c["name"], "arguments": json.dumps(c.get("arguments", {}))} for c in calls]
    except (ValueError, KeyError, TypeError):
        return []
    return [{"id": uuid.uuid4().hex, "type": "function", "function": function} for function in functions]


def complete(request):
    tools = [
        {k: v for k, v in tool["function"].items() if k != "strict"} for tool in request.get("tools", ())
    ]
    prompt = template.render(
        messages=[inline_calls(message) for message in request["messages"]],
        xml_tools=tools,
        enable_thinking=False,
        add_generation_prompt=True,
        strftime_now=lambda form: TODAY,
    )
    tokens = model.tokenize(prompt.encode(), add_bos=False, special=True)
    most = request.get("max_completion_tokens") or request.get("max_tokens") or 300
    reply = model.create_completion(tokens, temperature=0, max_tokens=most)
    calls = parse_calls(text := reply["choices"][0]["text"])
    message = {"role": "assistant", **({"tool_calls": calls} if calls else {"content": text})}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {**reply, "object": "chat.completion", "model": MODEL, "choices": [choice]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps(complete(request)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the model is kept")
    parser.add_argument("--port", type=int, default=8090)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()

    if not (path := options.folder / "smollm3.gguf").exists():
        convert(path)
    # Plain Jinja does not know the `generation` tag, which only marks text for training.
    source = re.sub(r"{% (end)?generation %}", "", fetch("chat_template.jinja").read_text(encoding="utf-8"))
    template = jinja2.Template(source, trim_blocks=True, lstrip_blocks=True)
    threads = {"n_threads": options.threads, "n_threads_batch": options.threads}
    model = Llama(str(path), n_ctx=8192, verbose=False, **threads)
    with HTTPServer(("127.0.0.1", options.port), Handler) as server:
        print("ready", flush=True)
        server.serve_forever()
