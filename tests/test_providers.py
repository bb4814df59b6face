"""The tools in the requests that each framework's real OpenAI, Anthropic, Gemini and Ollama clients send."""

import asyncio
import json
import os
import re
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import jsonschema
import pytest
from haystack.components.agents import Agent as HaystackAgent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack_integrations.components.generators.anthropic import AnthropicChatGenerator
from haystack_integrations.components.generators.google_genai import GoogleGenAIChatGenerator
from haystack_integrations.components.generators.ollama import OllamaChatGenerator
from pydantic_ai import Agent, models

import haystack_algenta
import pydantic_ai_algenta
from algenta_stub import StubServer
from support.script import HOOK, KEY, LOOSE, SAFE, call
from support.servers import serving

HAYSTACK = {
    "openai": OpenAIChatGenerator,
    "anthropic": AnthropicChatGenerator,
    "google": GoogleGenAIChatGenerator,
    "ollama": lambda: OllamaChatGenerator(url=os.environ["OLLAMA_BASE_URL"]),
}
PYDANTIC = {
    "openai": "openai-chat:gpt-5.2",
    "responses": "openai-responses:gpt-5.2",
    "anthropic": "anthropic:claude-sonnet-4-6",
    "google": "google:gemini-3.8-flash",
    "ollama": "ollama:qwen3",
}
CLIENTS = [*(("haystack", name) for name in HAYSTACK), *(("pydantic-ai", name) for name in PYDANTIC)]
STRICT = [("haystack", "openai"), ("pydantic-ai", "openai"), ("pydantic-ai", "anthropic")]
CALLS = {
    "query_data": {"metric": "units", "conditions": [{"column": "units", "op": "gt", "values": [3]}]},
    "simulate": {"variables": SAFE, "objective_function": "revenue - cost"},
    "recommend": {"actions": [{"name": name, "variables": SAFE} for name in "ab"]},
    "plan_decision": {"variables": SAFE},
    "log_decision": {"chosen_action": "restock", "run_id": "run_0001"},
    "execute_decision": {"decision_id": "dec_0001"},
}


@pytest.fixture
def sent(vendor, monkeypatch):
    """Runs an Agent on the vendor's tools, and gives each tool's schema as the provider receives it."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_error(400, "Recorded")

        def log_message(self, *arguments):
            pass

    def run(framework, provider, profile="execute", strict=False, **more):
        settings = {"base_url": url, "api_key": KEY, "profile": profile, **more}
        with pytest.raises(Exception, match="400"):
            (run_haystack if framework == "haystack" else run_pydantic)(provider, settings, strict)
        return dict(map(schema_of, declarations(requests[-1]["tools"])))

    url, port = vendor("1.0.41")
    with StubServer(api_key=KEY, port=port), serving(Handler) as origin:
        for name in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI", "OLLAMA"):
            monkeypatch.setenv(f"{name}_BASE_URL", origin)
        for name in ("OPENAI", "ANTHROPIC", "GOOGLE"):
            monkeypatch.setenv(f"{name}_API_KEY", "test")
        monkeypatch.setenv("ALGENTA_WEBHOOK_URL", HOOK)
        monkeypatch.setattr(models, "ALLOW_MODEL_REQUESTS", True)
        yield run


def run_haystack(provider, settings, strict):
    generator = HAYSTACK[provider](**({"tools_strict": True} if strict else {}))
    agent = HaystackAgent(chat_generator=generator, tools=haystack_algenta.AlgentaToolset(**settings))
    try:
        agent.run(messages=[ChatMessage.from_user("Go.")])
    finally:
        agent.close()


def run_pydantic(provider, settings, strict):
    tools = pydantic_ai_algenta.AlgentaToolset(**settings)
    if strict:
        # Anthropic allows 24 optional arguments in all the strict tools of a request together.
        lax = "query_data" if provider == "anthropic" else None
        tools = tools.prepared(lambda _, found: [replace(tool, strict=tool.name != lax) for tool in found])

    async def run():
        async with Agent(PYDANTIC[provider], toolsets=[tools]) as agent:
            await agent.run("Go.")

    asyncio.run(run())


def declarations(tools):
    return tools[0].get("functionDeclarations") or [tool.get("function", tool) for tool in tools]


def schema_of(tool):
    [schema] = [value for key, value in tool.items() if key.startswith(("parameters", "input_schema"))]
    text = json.dumps(schema).replace('"any_of"', '"anyOf"')
    for kind in (
        "STRING",
        "NUMBER",
        "INTEGER",
        "BOOLEAN",
        "ARRAY",
        "OBJECT",
        "NULL",
    ):  # Gemini's own spelling
        text = text.replace(f'"{kind}"', f'"{kind.lower()}"')
    return tool["name"], json.loads(text)


def nodes(schema):
    """Every node below the root."""
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for child in children + ([schema["items"]] if "items" in schema else []):
        yield child
        yield from nodes(child)


@pytest.mark.filterwarnings(
    "ignore:.*Anthropic's strict-schema transformation"
)  # It moves bounds into prose.
@pytest.mark.parametrize(
    ("framework", "provider", "strict"), [*((*c, False) for c in CLIENTS), *((*c, True) for c in STRICT)]
)
def test_the_seven_are_typed_and_closed_and_admit_a_call(sent, framework, provider, strict):
    schemas = sent(framework, provider, strict=strict)
    assert list(schemas) == ["get_contract", *CALLS]
    for name, schema in schemas.items():
        for node in nodes(schema):
            assert "type" in node or "anyOf" in node, name
            assert node.get("type") != "object" or node["properties"], name
        if not strict:
            jsonschema.validate(CALLS.get(name, {}), schema)


def filled(schema, value):
    """The call that strict mode forces: each property that is not needed gets its plainest value."""
    match schema:
        case {"properties": properties}:
            return {name: filled(node, value.get(name)) for name, node in properties.items()}
        case {"items": items}:
            return [filled(items, item) for item in value or ()]
        case _ if value is not None:
            return value
        case {"enum": [first, *_]}:
            return first
        case {"type": "integer", "description": description}:
            return int(re.search(r"\d+", description)[0])
    return None if "anyOf" in schema else ""


@pytest.mark.parametrize("framework", ["haystack", "pydantic-ai"])
def test_a_call_with_every_property_filled_in_asks_for_no_more(sent, on_stub, stub, framework):
    schemas = sent(framework, "openai", strict=True, guardrails=LOOSE)
    calls = [
        call("query_data", **CALLS["query_data"], aggregation="sum", order="desc"),
        call("simulate", variables=SAFE, objective="minimize_cost"),
        call("plan_decision", variables=SAFE, objective="minimize_cost"),
        *(call(tool, **CALLS[tool]) for tool in ("simulate", "recommend", "plan_decision")),
        call(
            "plan_decision",
            variables=[{"name": "x", "distribution": "fixed", "value": 1}],
            objective_function="x",
        ),
        call("log_decision", chosen_action="restock", options_considered=[]),
    ]
    for plain in calls:
        arguments = filled(schemas[plain.tool], plain.arguments)
        jsonschema.validate(arguments, schemas[plain.tool])
        assert on_stub().run(plain, call(plain.tool, **arguments)).signals == ["ok", "ok"]
        short, full = stub.calls(plain.tool)[-2:]
        assert full.arguments == short.arguments


def test_ollamas_own_client_drops_only_bounds_from_the_seven(sent):
    whole = sent("haystack", "openai")
    for schema in whole.values():
        for node in schema["properties"].values():
            for bound in ("minimum", "maximum", "minItems"):
                node.pop(bound, None)
    assert sent("haystack", "ollama") == whole


@pytest.mark.parametrize(("framework", "provider"), [c for c in CLIENTS if c != ("haystack", "ollama")])
def test_the_other_tools_are_typed_and_their_open_objects_stay_open(sent, framework, provider):
    schemas = sent(framework, provider, profile="full")
    assert len(schemas) > 90
    for name, schema in schemas.items():
        assert all("type" in node or "anyOf" in node for node in nodes(schema)), name
    jsonschema.validate({"request": {"mode": "auto"}}, schemas["score"])
    jsonschema.validate(["a"], schemas["embeddings"]["properties"]["input"])
