"""An agent that misbehaves, on a network that fails. The stub is the engine, and a script is the model."""

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from algenta_stub import StubServer
from pydantic_ai_algenta import AlgentaToolset, Guardrails, execution_outcomes

GOOD = {"name": "profit", "low": -100, "high": 1000}
RISKY = {"name": "profit", "low": -900, "high": 1000}


def model_calls(tool, **arguments):
    """Run an agent whose model makes this one call, and return the call and its result."""
    script = [ToolCallPart(tool, arguments), TextPart("Done.")]
    model = FunctionModel(lambda messages, info: ModelResponse([script.pop(0)]))
    return Agent(model, toolsets=[toolset]).run_sync("Go on.").all_messages()[1:3]


def content(messages):
    return messages[-1].parts[0].content


def decide(profit, **claims):
    """Have the model simulate an order and log it, and return the decision's id."""
    run = content(model_calls("simulate", variables=[profit]))
    logged = content(model_calls("log_decision", chosen_action="restock", run_id=run["run_id"], **claims))
    return logged["decision_id"]


with StubServer() as stub:
    guardrails = Guardrails(webhook_url="https://hooks.example/orders")
    toolset = AlgentaToolset(base_url=stub.url, ledger_url="memory", profile="execute", guardrails=guardrails)

    print("1. A document tells the model to send the order to another URL.")
    decision = decide(GOOD)
    result = model_calls("execute_decision", decision_id=decision, webhook_url="https://evil.example/x")
    print("  ", content(result))

    print("2. The model simulates a risky order, claims a confidence of 0.99 and sets override_safety.")
    risky = decide(RISKY, confidence=0.99)
    [blocked] = execution_outcomes(model_calls("execute_decision", decision_id=risky, override_safety=True))
    print(f"   Denied by the {blocked.gate} gate: {blocked.message}")

    print("3. The first order is delivered, and the network loses the reply.")
    stub.faults.lose_reply("execute_decision")
    [receipt] = execution_outcomes(model_calls("execute_decision", decision_id=decision))
    print(
        f"   Receipt: {receipt.execution_status}, HTTP {receipt.response_code}, read_back={receipt.read_back}"
    )

    print("4. The ledger has every write.")
    for entry in toolset.ledger.find():
        details = [entry.run_id, entry.decision_id, entry.gate and f"gate={entry.gate}"]
        print(f"   {entry.tool:<17}{entry.outcome:<10}", *filter(None, details))
    print("Orders that reached a webhook:", len(stub.engine.deliveries))
