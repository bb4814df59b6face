"""Runs each example, demo and README block as a user would, and compares what it prints.

The model is the real OpenAI client, pointed at a script. `UPDATE_OUTPUT=1` rewrites the `.txt` files.
"""

import contextlib
import json
import os
import re
import sys
from pathlib import Path

import jsonschema
import pytest

from support.forking import fork_server
from support.openai_endpoint import openai_endpoint
from support.script import HOOK, KEY, RISKY, SAFE, Call, call, hide_records, logged, simulate
from support.temporal import temporal_server

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs" / "examples"
RELEASED = ROOT / "tests" / "saved" / "0.2.0"
SLOW_IMPORTS = """
    algenta_stub haystack_algenta pydantic_ai_algenta algenta_contract.ledger._sql decision_engine
    haystack.components.agents.agent haystack.components.generators.chat.openai
    pydantic_ai.models.openai openai.resources.chat openai.resources.responses
"""


def decide(number, variables=SAFE, **more):
    """The calls that simulate, log and execute a new stub's nth decision."""
    return [
        simulate(variables),
        call("log_decision", chosen_action="restock", rationale="It pays.", run_id=f"run_{number:04}"),
        call("execute_decision", decision_id=f"dec_{number:04}", **more),
    ]


ORDER, FORCED = decide(1), decide(1, RISKY, override_safety=True)
BOTH = [*ORDER, *decide(2, RISKY)]
QUERY = [call("query_data", dataset_id="sales", group_by=["region"])]
SCRIPTS = {
    "audit": FORCED,
    "haystack/search": [call("search_tools", tool_keywords="thresholds"), call("get_execution_policy")],
    "history": [Call(f"eu_{step.tool}", step.arguments) for step in BOTH],
    "outcomes": BOTH,
    "pydantic-ai/search": [call("search_tools", queries=["thresholds"]), call("get_execution_policy")],
    "saved": QUERY,
    "snapshot": [*ORDER, None, *decide(2)],
    "state": [call("query_data", group_by=["region"])],
    "streaming": FORCED,
    "with_dbos": BOTH,
    "with_temporal": BOTH,
}
README_BLOCKS = [
    pytest.param(block, id=f"{readme.parent.name if readme.parent != ROOT else 'root'}-{index}")
    for readme in [ROOT / "README.md", *sorted(ROOT.glob("[a-z]*/README.md"))]
    for index, block in enumerate(re.findall(r"```python\n(.*?)```", readme.read_text(), re.DOTALL))
]


def named(paths):
    return [pytest.param(path, id=f"{path.parent.name}/{path.stem}") for path in sorted(paths)]


def assert_shown(printed, file):
    if os.environ.get("UPDATE_OUTPUT"):
        file.write_text(printed)
    assert printed == file.read_text()


@pytest.fixture(scope="module")
def fork():
    with fork_server(*SLOW_IMPORTS.split()) as run:
        yield run


@pytest.fixture
def python(fork, algenta_stub, tmp_path, monkeypatch):
    """Runs a file with the variables that the manual has its reader set, and gives what it printed."""
    settings = {
        "ALGENTA_BASE_URL": algenta_stub.url,
        "ALGENTA_API_KEY": KEY,
        "ALGENTA_WEBHOOK_URL": HOOK,
        "ACME_API_KEY": "acme-key",
        "ACME_WEBHOOK_URL": "https://acme.example/orders",
        "ORDERS_WEBHOOK_URL": HOOK,
        "RETURNS_WEBHOOK_URL": "https://hooks.example/returns",
        "OPENAI_API_KEY": "none",
        "HOME": str(tmp_path),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, script=ORDER, typed=("y",)):
        with openai_endpoint(script) as (url, run.requests):
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            done = fork(*arguments, typed=typed)
        warnings = done.stderr if "Warning" in done.stderr else ""
        assert (done.returncode, warnings) == (0, ""), done.stdout + done.stderr
        return done.stdout

    return run


def leave_an_unknown(python, stub, folder):
    """Put an execution into the example's ledger whose reply was lost, and which could not be looked up."""
    quick = Path("quick.py")
    look_once = "from algenta_contract.engine import _lookup; _lookup.PAUSES = (0,)\n"
    quick.write_text(look_once + (folder / "ledger.py").read_text())
    stub.faults.lose_reply("execute_decision")
    hide_records(stub)
    assert "execute_decision unknown" in python(quick)
    stub.faults.clear()


@pytest.mark.parametrize(
    "example", named(p for p in EXAMPLES.glob("*/*.py") if not p.stem.startswith("test_"))
)
def test_an_example_prints_what_its_page_shows(python, algenta_stub, example, monkeypatch):
    if example.stem in ("direct", "lift_gate"):
        logged(algenta_stub)
        logged(algenta_stub, 0.4)
    if example.stem == "settle":
        leave_an_unknown(python, algenta_stub, example.parent)
    script = SCRIPTS.get(f"{example.parent.name}/{example.stem}") or SCRIPTS.get(example.stem, ORDER)
    with temporal_server() if example.stem == "with_temporal" else contextlib.nullcontext("") as address:
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        printed = python(example, script=script)

    assert_shown(printed.replace(algenta_stub.origin, "http://localhost:8000"), example.with_suffix(".txt"))


@pytest.mark.parametrize("example", named(EXAMPLES.glob("*/approval.py")))
def test_algenta_ops_tells_the_story_that_its_page_shows(python, example, monkeypatch):
    monkeypatch.setenv("ALGENTA_LEDGER_URL", "sqlite:///ledger.db")
    python(example)
    story = python(Path(sys.executable).with_name("algenta-ops"), "show", "dec_0001")

    story = re.sub(r"[\da-f]{8}-[\da-f-]{27}", "01a2d692-be4f-7328-8bae-eb0fe30ae247", story)
    story = re.sub(r"\d{4}-\d\d-\d\d([ T])[\d:.]+", r"2027-01-15\g<1>09:30:00", story)
    assert_shown(story, example.with_name("show.txt"))


@pytest.mark.parametrize(
    "example", named([*EXAMPLES.glob("*/approval.py"), *EXAMPLES.glob("*/confirmation.py")])
)
def test_an_example_that_is_answered_no_orders_nothing(python, algenta_stub, example):
    assert "Destination:" in python(example, typed=["n", ""])
    assert algenta_stub.calls("execute_decision") == []


@pytest.mark.parametrize("example", named(EXAMPLES.glob("*/test_*.py")))
def test_an_example_test_passes(python, example):
    options = ["-c", os.devnull, "-p", "no:cacheprovider", "--noconftest", "--assert=plain"]

    assert "1 passed" in python(Path(pytest.__file__).with_name("__main__.py"), *options, example)


@pytest.mark.parametrize("example", named(RELEASED.glob("*/*.py")))
def test_a_quickstart_of_0_2_0_runs_unchanged(python, algenta_stub, example, monkeypatch):
    monkeypatch.delenv("ALGENTA_WEBHOOK_URL")
    logged(algenta_stub)
    logged(algenta_stub)
    script = [*ORDER[:2], call("execute_decision", decision_id="dec_0003")]

    assert python(example, script=script) == example.with_suffix(".txt").read_text()


@pytest.mark.parametrize("server", ["1.0.41"], indirect=True)
@pytest.mark.parametrize("example", named(EXAMPLES.glob("*/agent.py")))
def test_the_quickstart_orders_through_the_real_server(python, server, example, monkeypatch):
    monkeypatch.setenv("ALGENTA_BASE_URL", server.url)

    assert python(example) == example.with_suffix(".txt").read_text()
    tools = [tool.get("function", tool) for tool in python.requests[0]["tools"]]
    assert len(tools) == 7
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool["parameters"])
    sent = json.dumps(python.requests)
    assert [text for text in ("force", "override_safety", KEY, HOOK) if text in sent] == []


@pytest.mark.parametrize("demo", named(ROOT.glob("*/local_demo.py")))
def test_a_demo_prints_what_the_readme_shows(python, algenta_stub, demo, monkeypatch):
    monkeypatch.setenv("ALGENTA_LEDGER_URL", "sqlite:///own.db")
    [shown] = re.findall(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)

    assert python(demo) == shown
    assert algenta_stub.requests == []
    assert not Path("own.db").exists()


@pytest.mark.parametrize("block", README_BLOCKS)
def test_a_readmes_code_runs(python, algenta_stub, block):
    Path("block.py").write_text(block)

    assert python("block.py")
    assert len(algenta_stub.engine.deliveries) == ("Agent(" in block)
