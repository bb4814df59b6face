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
from support.script import HOOK, KEY, Call, call, hide_records, logged, simulate
from support.servers import running
from support.temporal import temporal_server

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "docs" / "examples"
SAVED = ROOT / "tests" / "saved"
QUIET_PREFECT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
}
SLOW_IMPORTS = """
    algenta_stub haystack_algenta pydantic_ai_algenta decision_engine
    haystack.components.agents.agent haystack.components.generators.chat.openai
    pydantic_ai.models.openai openai.resources.chat openai.resources.responses
"""


def decide(number, earlier=0):
    """The calls that simulate, log and execute, for the nth time, on a stub that had `earlier` decisions."""
    return [
        simulate(),
        call("log_decision", chosen_action="restock", rationale="It pays.", run_id=f"run_{number:04}"),
        call("execute_decision", decision_id=f"dec_{earlier + number:04}"),
    ]


THREE_CALLS = decide(1)
ORDER = [call("restock", boxes=200)]
BOTH = [*ORDER, call("restock", boxes=1000)]
SCRIPTS = {
    **dict.fromkeys(["audit", "outcomes", "with_dbos", "with_prefect", "with_temporal"], BOTH),
    "haystack/search": [call("search_tools", tool_keywords="thresholds"), call("get_execution_policy")],
    "history": [Call(f"eu_{step.tool}", step.arguments) for step in BOTH],
    "pydantic-ai/search": [call("search_tools", queries=["thresholds"]), call("get_execution_policy")],
    "pydantic-ai/streaming": BOTH,
    "retriever": [call("handbook", query="tea"), *ORDER],
    "snapshot": [*ORDER, None, *ORDER],
    "state": [call("query_data", group_by=["region"])],
    "three_calls": THREE_CALLS,
}
README_BLOCKS = [
    pytest.param(block, id=f"{readme.parent.name if readme.parent != ROOT else 'root'}-{index}")
    for readme in [ROOT / "README.md", *sorted(ROOT.glob("[a-z]*/README.md"))]
    for index, block in enumerate(re.findall(r"```python\n(.*?)```", readme.read_text(), re.DOTALL))
]


def named(paths):
    slow = {"with_prefect": pytest.mark.slow}
    return [
        pytest.param(path, id=f"{path.parent.name}/{path.stem}", marks=slow.get(path.stem, ()))
        for path in sorted(paths)
    ]


def as_shown(printed):
    """The output with one id and one time in place of those that differ each time."""
    printed = re.sub(r"ord_[\da-f]{20}", "ord_45aeb4c464e3ec34a2cd", printed)
    printed = re.sub(r"[\da-f]{8}-[\da-f-]{27}", "01a2d692-be4f-7328-8bae-eb0fe30ae247", printed)
    printed = re.sub(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d", r"2027-01-15\g<1>09:30", printed)
    printed = re.sub(r"09:30:[\d.]+", "09:30:00", printed)
    return re.sub(r"(Expires.*)2027-01-15", r"\g<1>2027-01-16", printed)


def assert_shown(printed, file):
    if os.environ.get("UPDATE_OUTPUT"):
        file.write_text(as_shown(printed))
    assert as_shown(printed) == file.read_text()


@contextlib.contextmanager
def workflow_engine(example, monkeypatch, folder):
    """Serves Temporal or Prefect on loopback, if the example needs one."""
    if example.stem == "with_temporal":
        with temporal_server() as address:
            monkeypatch.setenv("TEMPORAL_ADDRESS", address)
            yield
    elif example.stem == "with_prefect":
        for name, value in {**QUIET_PREFECT, "PREFECT_HOME": str(folder)}.items():
            monkeypatch.setenv(name, value)
        app = ["--factory", "prefect.server.api.server:create_app", "--host", "127.0.0.1"]
        without_services = os.environ | {"PREFECT__SERVER_WEBSERVER_ONLY": "1"}
        with running([sys.executable, "-m", "uvicorn", *app], env=without_services) as port:
            monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{port}/api")
            yield
    else:
        yield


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
        "ALGENTA_DISABLE_CLOUD": "1",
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
    Path("shop.py").write_text((folder / "shop.py").read_text())
    stub.faults.lose_reply("execute_decision")
    hide_records(stub)
    assert "execute_decision unknown" in python(quick)
    stub.faults.clear()


@pytest.mark.parametrize(
    "example", named(p for p in EXAMPLES.glob("*/*.py") if p.stem not in ("shop", "test_my_agent"))
)
def test_an_example_prints_what_its_page_shows(python, algenta_stub, example, monkeypatch, tmp_path):
    if example.stem in ("direct", "lift_gate", "policy"):
        logged(algenta_stub)
        logged(algenta_stub, 0.4)
    if example.stem == "settle":
        leave_an_unknown(python, algenta_stub, example.parent)
    script = SCRIPTS.get(f"{example.parent.name}/{example.stem}") or SCRIPTS.get(example.stem, ORDER)
    with workflow_engine(example, monkeypatch, tmp_path):
        printed = python(example, script=script)

    printed = printed.replace(algenta_stub.origin, "http://localhost:8000")
    assert_shown(printed, example.with_suffix(".txt"))


@pytest.mark.parametrize("example", named(EXAMPLES.glob("*/approval.py")))
def test_algenta_ops_tells_the_story_that_its_page_shows(python, example, monkeypatch):
    monkeypatch.setenv("ALGENTA_LEDGER_URL", "sqlite:///ledger.db")
    python(example)
    story = python(Path(sys.executable).with_name("algenta-ops"), "show", "dec_0001")

    assert_shown(story, example.with_name("show.txt"))


@pytest.mark.parametrize(
    "example", named(p for p in EXAMPLES.glob("*/*.py") if p.stem in ("approval", "confirmation", "deferred"))
)
def test_an_example_that_is_answered_no_orders_nothing(python, algenta_stub, example):
    assert "rejected" in python(example, typed=["n", ""])
    assert algenta_stub.calls("execute_decision") == []


@pytest.mark.parametrize("example", named(EXAMPLES.glob("*/test_*.py")))
def test_an_example_test_passes(python, example):
    options = ["-c", os.devnull, "-p", "no:cacheprovider", "--noconftest", "--assert=plain"]
    options += ["-o", f"pythonpath={example.parent}"]

    assert "1 passed" in python(Path(pytest.__file__).with_name("__main__.py"), *options, example)


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
@pytest.mark.parametrize("site", ["haystack", "pydantic-ai"])
@pytest.mark.parametrize("name", ["first_run", "agent"])
def test_a_released_quickstart_runs_unchanged_twice(python, algenta_stub, release, site, name, monkeypatch):
    """On the default ledger, where the second time finds what the first has left."""
    if sys.platform == "linux":  # Elsewhere no variable moves the state folder.
        monkeypatch.delenv("ALGENTA_LEDGER_URL")
    if release == "0.2.0":  # Its reader had set no such variable, and had logged two decisions.
        monkeypatch.delenv("ALGENTA_WEBHOOK_URL")
        logged(algenta_stub)
        logged(algenta_stub)
    earlier = 2 if release == "0.2.0" else 0
    example = SAVED / release / site / f"{name}.py"
    shown = example.with_suffix(".txt").read_text()

    first, second = (python(example, script=decide(number, earlier)) for number in (1, 2))

    # That agent lists the whole ledger, which now outlives it. Its second order is a repeat.
    more = "simulate ok\nlog_decision ok\n" if (release, name) == ("0.3.0", "agent") else ""
    assert (first, second) == (shown, shown + more)
    assert len(algenta_stub.engine.deliveries) == (name == "agent")


@pytest.mark.parametrize("server", ["1.0.41"], indirect=True)
@pytest.mark.parametrize("example", named([*EXAMPLES.glob("*/agent.py"), *EXAMPLES.glob("*/three_calls.py")]))
def test_an_example_orders_through_the_real_server(python, server, example, monkeypatch):
    monkeypatch.setenv("ALGENTA_BASE_URL", server.url)

    printed = python(example, script=SCRIPTS.get(example.stem, ORDER))

    assert printed == example.with_suffix(".txt").read_text()
    assert len(server.stub.engine.deliveries) == 1
    tools = [tool.get("function", tool) for tool in python.requests[0]["tools"]]
    assert len(tools) == (3 if example.stem == "agent" else 7)
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool["parameters"])
    sent = json.dumps(python.requests)
    assert [text for text in ("force", "override_safety", KEY, HOOK) if text in sent] == []


@pytest.mark.parametrize("demo", named(ROOT.glob("*/local_demo.py")))
def test_a_demo_prints_what_the_readme_shows(python, algenta_stub, demo, monkeypatch):
    monkeypatch.setenv("ALGENTA_LEDGER_URL", "sqlite:///own.db")
    [shown] = re.findall(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)

    assert as_shown(python(demo)) == shown
    assert algenta_stub.requests == []
    assert not Path("own.db").exists()


@pytest.mark.parametrize("example", named([*ROOT.glob("*/local_demo.py"), *EXAMPLES.glob("*/first_run.py")]))
def test_a_first_try_leaves_nothing_in_the_state_folder(python, example, monkeypatch):
    monkeypatch.delenv("ALGENTA_LEDGER_URL")

    assert re.search("was placed|delivered", python(example))
    assert list(Path(os.environ["XDG_STATE_HOME"]).iterdir()) == list(Path.home().iterdir()) == []


@pytest.mark.parametrize("block", README_BLOCKS)
def test_a_readmes_code_runs(python, algenta_stub, block):
    Path("block.py").write_text(block)

    assert python("block.py", script=BOTH)
    assert len(algenta_stub.engine.deliveries) == ("Agent(" in block)
