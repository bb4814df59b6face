"""What a user's type checker makes of the package."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
from haystack.components.agents import Agent
from haystack.components.generators.chat import MockChatGenerator

from haystack_algenta import AlgentaToolset, Caller, Scenario, action, build_algenta_governance_hooks


@action
def restock(sku: str, quantity: int, caller: Caller) -> Scenario:
    return Scenario("12 * sold - cost", {"sold": (0, quantity), "cost": 4 * quantity})


@action(name="refund", destination="refunds")
async def pay_back(amount: float) -> Scenario:
    return Scenario("goodwill - amount", {"goodwill": (0, 20, 90), "amount": amount}, amount=amount)


toolset = AlgentaToolset(profile="execute", actions=[restock, pay_back])
Agent(chat_generator=MockChatGenerator("Done."), tools=toolset, hooks=build_algenta_governance_hooks())
print(toolset.orders.place(restock, {"sku": "TEA", "quantity": 1}).status)
print(restock("TEA", 1, Caller()).formula)

AlgentaToolset(profile="execute", actions=[len])  # wrong
restock("TEA", "many", Caller())  # wrong
"""


@pytest.mark.slow
def test_pyright_accepts_actions_and_finds_their_misuse(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    pyright = ["uvx", "--quiet", "--from", "pyright[nodejs]", "pyright"]
    done = subprocess.run(
        [*pyright, "--outputjson", "--pythonpath", sys.executable, "program.py"],
        cwd=tmp_path,
        env=os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"},  # Or it looks for a newer release.
        stdout=subprocess.PIPE,
    )
    problems = json.loads(done.stdout)["generalDiagnostics"]

    wrong = [number for number, line in enumerate(PROGRAM.splitlines()) if line.endswith("# wrong")]
    assert [problem["range"]["start"]["line"] for problem in problems] == wrong, problems
