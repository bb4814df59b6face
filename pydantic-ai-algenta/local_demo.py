"""A governed decision from start to end, with the stub as the engine and `TestModel` as the model."""

from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from algenta_stub import StubServer
from pydantic_ai_algenta import AlgentaToolset, Guardrails, execution_outcomes

RANGES = [{"name": "revenue", "low": 600, "high": 1500}, {"name": "cost", "low": 400, "high": 800}]
guardrails = Guardrails(webhook_url="https://hooks.example/orders")


def model_calls(tool, **arguments):
    """Run the agent with a model that makes this one call, and return the messages."""
    model.call_tools, model.gen_tool_args = [tool], lambda _: arguments
    return agent.run_sync("Go on.").all_messages()


with StubServer() as stub:
    model = TestModel()
    agent = Agent(
        model, toolsets=[AlgentaToolset(base_url=stub.url, profile="execute", guardrails=guardrails)]
    )

    run = model_calls("simulate", variables=RANGES)[-2].parts[0].content
    print(
        "Tools offered:", ", ".join(tool.name for tool in model.last_model_request_parameters.function_tools)
    )
    print(f"Simulation: expected value {run['expected_value']}, confidence {run['confidence']}")

    logged = model_calls("log_decision", chosen_action="restock", confidence=run["confidence"])
    decision_id = logged[-2].parts[0].content["decision_id"]
    [receipt] = execution_outcomes(model_calls("execute_decision", decision_id=decision_id))
    print(f"Receipt: {receipt.decision_id} {receipt.execution_status}, HTTP {receipt.response_code}")

    [blocked] = execution_outcomes(model_calls("execute_decision", decision_id=decision_id, force=True))
    print(f"Again, with force=True: denied by the {blocked.gate} gate. {blocked.message}")
