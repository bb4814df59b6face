import json
import random
import subprocess
import sys
from datetime import timedelta

import httpx2
import pytest
from mcp.types import Tool

from algenta_contract import AlgentaError, Budget, ConfigurationError, Guardrails
from algenta_contract.config._endpoint import resolve_endpoint
from algenta_contract.config._guardrails import SETTINGS
from algenta_contract.rules._ids import with_safe_ids


@pytest.mark.parametrize(
    ("given", "url"),
    [
        (None, "http://localhost:8000/mcp"),
        ("  ", "http://localhost:8000/mcp"),
        ("HTTPS://Engine.Example", "https://engine.example/mcp"),
        ("http://[::1]:9000//", "http://[::1]:9000/mcp"),
        ("https://engine.example/algenta/", "https://engine.example/algenta/mcp"),
        ("https://engine.example/algenta/mcp/?a=b#top", "https://engine.example/algenta/mcp/?a=b"),
        ("https://gw.example/mcp/algenta", "https://gw.example/mcp/algenta"),
        ("https://mcp/mcp-servers?to=/mcp", "https://mcp/mcp-servers/mcp?to=/mcp"),
    ],
)
def test_addresses(given, url):
    assert resolve_endpoint(base_url=given).url == url


@pytest.mark.parametrize(
    ("path", "root"), [("/mcp/?a=b", ""), ("/algenta/mcp", "/algenta"), ("/mcp/algenta/", "/mcp/algenta")]
)
def test_the_rest_api_stays_on_a_gateways_route(path, root):
    assert resolve_endpoint(base_url=f"https://gw.example{path}").rest_url == f"https://gw.example{root}"


@pytest.mark.parametrize("path", ["/s3cret", "/mcp/s3cret", "/mcp/s3cret/"])
def test_a_key_in_the_path_is_not_shown(path):
    assert "s3cret" not in repr(resolve_endpoint(base_url=f"https://gw.example{path}", api_key="s3cret"))


def test_arguments_outrank_the_environment(monkeypatch):
    monkeypatch.setenv("ALGENTA_BASE_URL", "http://env.example")
    monkeypatch.setenv("ALGENTA_API_KEY", "env")

    assert resolve_endpoint(base_url="http://given.example").rest_url == "http://given.example"
    assert [resolve_endpoint(api_key=key).key for key in (None, "Bearer given", "")] == ["env", "given", None]
    assert resolve_endpoint(headers={"authorization": "bearer header"}).key == "header"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"base_url": "engine.example:8000/?key=s3cret"}, "must start with http"),
        ({"base_url": "ftp://s3cret@engine.example"}, "must start with http"),
        ({"base_url": "http://engine.example:s3cret"}, "host and port"),
        ({"api_key": "s3cret\nX-Admin: 1"}, "ALGENTA_API_KEY"),
        ({"api_key": "\u201cs3cret\u201d"}, "ASCII"),
        ({"api_key": "s3cret", "headers": {"X-API-Key": "other"}}, "two different keys"),
        ({"headers": {"X-Token: s3cret": ""}}, "header's name"),
        ({"headers": {"X-Count": 3}}, "X-Count"),
        ({"auth": "s3cret"}, "api_key="),
        ({"max_connections": 0}, "max_connections"),
        ({"max_connections": "8"}, "whole number"),
        ({"read_timeout": 0}, "above zero"),
        ({"read_timeout": float("inf")}, "finite"),
        ({"headers": lambda ctx: {}}, "dict"),
    ],
)
def test_a_bad_setting_names_its_cause_and_no_secret(settings, cause):
    with pytest.raises(ConfigurationError, match=cause) as raised:
        resolve_endpoint(**settings)

    assert "s3cret" not in str(raised.value)


def test_any_address_is_resolved_or_refused_and_never_shows_its_secrets():
    rng = random.Random(3)
    pieces = [
        "http://",
        "https://",
        "host",
        ":",
        "80",
        "/",
        "mcp",
        " ",
        "é",
        "[",
        "]",
        "%",
        "..",
        "\n",
        "#",
        "@",
    ]
    resolved = 0
    for _ in range(3000):
        text = rng.choice(pieces[:3]) + "".join(rng.choices(pieces, k=rng.randrange(6))) + "?key=s3cret"
        try:
            endpoint = resolve_endpoint(base_url=text)
        except ConfigurationError:
            continue
        resolved += 1
        assert "mcp" in httpx2.URL(endpoint.url).path.split("/")
        assert "s3cret" not in repr(endpoint)
    assert resolved > 100


def test_any_id_that_is_admitted_stays_in_its_route():
    rng = random.Random(4)
    tool, admitted = Tool(name="get_run", input_schema={"required": ["run_id"]}), 0
    for _ in range(3000):
        text = "".join(rng.choices(["a", ".", "..", "/", "\\", "?", "#", "%2e", " ", "\t", "é", ";"], k=3))
        try:
            sent = with_safe_ids(tool, {"run_id": text})["run_id"]
        except AlgentaError:
            continue
        admitted += 1
        assert httpx2.URL(f"http://engine/v1/runs/{sent}/x").path.split("/") == ["", "v1", "runs", sent, "x"]
    assert admitted > 100


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"webhook_url": ""}, "https://"),
        ({"webhook_url": object()}, "webhook_url_env"),
        ({"webhook_url": "hooks.example/x"}, "https://"),
        ({"webhook_url": "https://hooks.example:port/x"}, "https://"),
        ({"webhook_url": "https://a.example", "webhook_url_env": "A"}, "not both"),
        ({"webhook_url_env": "https://a.example"}, "variable's name"),
        ({"require_evidence": "false"}, "True or False"),
        ({"require_evidnce": True}, "Unknown guardrail"),
        *(({name: None}, f"{name} is blank") for name in SETTINGS),
        *(({name: " "}, name) for name in SETTINGS),
        *(({name: 1.5}, name) for name in SETTINGS if name != "webhook_timeout"),
        ({"exclude_tools": {"simulate": None}}, "list of names"),
        ({"allowed_hosts": ["https://hooks.example"]}, "no scheme"),
        ({"allowed_hosts": ["*.example"]}, "wildcard"),
        ({"max_executions": True}, "whole number"),
        ({"metadata_schema": {}}, "describe an object"),
        ({"metadata_schema": {"properties": 3}}, "valid JSON Schema"),
        ({"max_age": 24}, "timedelta"),
        ({"max_age": "PT0S"}, "above zero"),
        ({"webhook_timeout": 60}, "under 60"),
        ({"budget": {"limit": -1}}, "from 0 up"),
        ({"budget": {"limit": 5, "per": 1}}, "period"),
        ({"metadata_schema": {"properties": {"a": {}}, "require_approval": True}}, "indentation"),
        ({"webhooks": {}}, "webhooks"),
        ({"webhooks": {"orders": None}}, "orders"),
        ({"webhooks": {"a": "https://a.example"}, "webhooks_env": {"a": "A"}}, "both name 'a'"),
    ],
)
def test_a_bad_guardrail_names_its_cause(settings, cause):
    with pytest.raises(ConfigurationError, match=cause):
        Guardrails.from_dict(settings)


def test_a_webhook_is_saved_as_a_variables_name():
    url = "https://hooks.example/orders"
    several = Guardrails(webhooks={"big orders": url}, webhooks_env={"refunds": "REFUNDS"})

    assert Guardrails(url).to_dict() == {"webhook_url_env": "ALGENTA_WEBHOOK_URL"}
    assert several.to_dict() == {
        "webhooks_env": {"refunds": "REFUNDS", "big orders": "ALGENTA_WEBHOOK_URL_BIG_ORDERS"}
    }
    assert url not in repr(several)


def test_every_guardrail_survives_saving():
    guardrails = Guardrails(
        require_evidence=False,
        webhooks_env={"refunds": "REFUNDS_URL"},
        allowed_hosts="data.example",
        metadata_schema={"properties": {"qty": {"type": "integer"}}},
        datasets=[],
        max_executions=0,
        require_approval=True,
        exclude_tools=["recommend"],
        include_tools="*",
        duplicate_window=timedelta(0),
        max_age=timedelta(days=400, seconds=1),
        webhook_timeout=timedelta(seconds=20),
        budget=Budget(5000, per=timedelta(hours=36)),
        allow_self_approval=False,
    )

    assert Guardrails.from_dict(json.loads(json.dumps(guardrails.to_dict()))) == guardrails


def test_one_excluded_name_is_not_read_letter_by_letter():
    assert Guardrails(exclude_tools="simulate").exclude_tools == ("simulate",)


def test_the_contract_imports_no_framework_and_no_stub():
    code = "import sys, algenta_contract.adapter; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()

    assert not {"haystack", "pydantic_ai", "algenta_stub", "psycopg", "jwt"} & set(modules)
