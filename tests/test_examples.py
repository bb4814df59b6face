"""Runs each example, demo and README block as a user would, and compares what it prints.

The model is the real OpenAI client, pointed at a script. `UPDATE_OUTPUT=1` rewrites the `.txt` files.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import jsonschema
import pytest

from support.openai_endpoint import openai_endpoint
from support.script import HOOK, KEY, Call, call, execute_id, logged, simulate
from support.servers import running
from support.temporal import temporal_server

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs" / "examples"
LIFECYCLE = [
    simulate(),
    call("log_decision", chosen_action="restock", run_id="run_0001"),
    call("execute_decision", decision_id="dec_0003"),
]
QUERY = [call("query_data", group_by=["region"])]
STRONG, WEAK = execute_id("dec_0001"), execute_id("dec_0002", override_safety=True)
SCRIPTS = {
    "agent": LIFECYCLE,
    "approval": [STRONG],
    "audit": [simulate(), WEAK],
    "confirmation": [STRONG],
    "history": [Call("eu_execute_decision", step.arguments) for step in (STRONG, WEAK)],
    "key_per_user": QUERY,
    "saved": QUERY,
    "haystack/search": [call("search_tools", tool_keywords="thresholds"), call("get_execution_policy")],
    "pydantic-ai/search": [call("search_tools", queries=["thresholds"]), call("get_execution_policy")],
    "settle": [STRONG],
    "spec": LIFECYCLE,
    "state": QUERY,
    "streaming": [simulate(), WEAK],
    "with_dbos": [STRONG, WEAK],
    "with_temporal": [STRONG, WEAK],
}
README_BLOCKS = [
    pytest.param(block, id=f"{readme.parent.name if readme.parent != ROOT else 'root'}-{index}")
    for readme in [ROOT / "README.md", *sorted(ROOT.glob("[a-z]*/README.md"))]
    for index, block in enumerate(re.findall(r"```python\n(.*?)```", readme.read_text(), re.DOTALL))
]


def named(paths):
    return [pytest.param(path, id=f"{path.parent.name}/{path.stem}") for path in sorted(paths)]


@pytest.fixture
def python(stub, tmp_path, monkeypatch):
    """Runs Python beside an engine that holds one strong and one weak decision."""
    logged(stub)
    logged(stub, 0.4)
    stub.engine.calls.clear()
    settings = {
        "ALGENTA_BASE_URL": stub.url,
        "ALGENTA_API_KEY": KEY,
        "ADAS_KEY": KEY,
        "ORDERS_WEBHOOK_URL": HOOK,
    }
    for name, value in (settings | {"HOME": str(tmp_path), "OPENAI_API_KEY": "none"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, script=()):
        with openai_endpoint(script) as (url, run.requests):
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            done = subprocess.run(
                [sys.executable, *arguments], input="n\n\n", capture_output=True, text=True, timeout=120
            )
        assert (done.returncode, done.stderr if "Warning" in done.stderr else "") == (0, ""), (
            done.stdout + done.stderr
        )
        return done.stdout

    return run


@pytest.mark.parametrize(
    "example", named(p for p in EXAMPLES.glob("*/*.py") if not p.stem.startswith("test_"))
)
def test_an_example_prints_what_its_page_shows(python, stub, example, monkeypatch):
    if example.stem == "settle":
        stub.faults.lose_reply("execute_decision")
    script = SCRIPTS.get(f"{example.parent.name}/{example.stem}") or SCRIPTS.get(example.stem, ())
    with temporal_server() if example.stem == "with_temporal" else contextlib.nullcontext("") as address:
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        printed = python(example, script=script)
    if os.environ.get("UPDATE_OUTPUT"):
        example.with_suffix(".txt").write_text(printed)

    assert printed == example.with_suffix(".txt").read_text()


@pytest.mark.parametrize("example", named(EXAMPLES.glob("*/test_*.py")))
def test_an_example_test_passes(python, example):
    assert "1 passed" in python(
        "-m", "pytest", "-c", os.devnull, "-p", "no:cacheprovider", "--noconftest", example
    )


@pytest.mark.parametrize("server", ["stub", "1.0.41"], indirect=True)
@pytest.mark.parametrize("example", named(EXAMPLES.glob("*/agent.py")))
def test_the_real_client_sends_valid_schemas_without_the_flags(python, server, example, monkeypatch):
    monkeypatch.setenv("ALGENTA_BASE_URL", server.url)
    logged(server.stub)
    logged(server.stub)
    assert "delivered" in python(example, script=LIFECYCLE)

    tools = [tool.get("function", tool) for tool in python.requests[0]["tools"]]
    assert len(tools) == 7
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool["parameters"])
        assert isinstance(tool["parameters"]["properties"], dict)
    assert [
        text for text in ("force", "override_safety", KEY, HOOK) if text in json.dumps(python.requests)
    ] == []


@pytest.mark.parametrize("demo", named(ROOT.glob("*/local_demo.py")))
def test_a_demo_tells_its_story(python, stub, demo):
    story = python(demo).splitlines()

    assert [line.split()[0] for line in story] == ["Tools", "Simulation:", "Receipt:", "Again,"]
    assert "delivered" in story[2]
    assert "idempotency gate" in story[3]
    assert stub.requests == []


@pytest.mark.parametrize("block", README_BLOCKS)
def test_a_readmes_code_runs(python, stub, block):
    assert python("-c", block, script=LIFECYCLE)
    assert len(stub.engine.deliveries) == ("Agent(" in block)


def test_hayhooks_serves_the_saved_pipeline(python, stub, monkeypatch):
    python(EXAMPLES / "haystack" / "saved.py", script=QUERY)
    hayhooks = [Path(sys.executable).with_name("hayhooks"), "run", "--host", "127.0.0.1"]
    with openai_endpoint(QUERY) as (url, _):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        with running([*hayhooks, "--pipelines-dir", EXAMPLES / "haystack" / "pipelines"]) as port:
            reply = httpx2.post(
                f"http://127.0.0.1:{port}/planner/run", json={"question": "Who sells?"}, timeout=60
            )

    assert reply.json() == {"result": "Done."}
    assert len(stub.calls("query_data")) == 2
