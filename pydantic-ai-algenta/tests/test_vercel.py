"""What `AlgentaVercelAdapter` adds to the stream, and what it must not. The example service has the rest."""

import asyncio
import json

import pytest
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from algenta_stub import StubServer
from algenta_stub.scripted import HOOK, logged
from pydantic_ai_algenta import AlgentaToolset, Caller, Guardrails
from pydantic_ai_algenta.vercel import AlgentaVercelAdapter
from pydantic_helpers import restock

ASKED = {"id": "m1", "role": "user", "parts": [{"type": "text", "text": "Go."}]}


@pytest.fixture
def stream(tmp_path):
    """Streams a run that executes a decision which the confidence gate denies, or else calls an action."""
    with StubServer() as stub:
        arguments = json.dumps({"decision_id": logged(stub, 0.1)})

        async def chunks(*messages, approval=False, by_action=False, sdk_version=6, **options):
            called = ("restock", '{"quantity": 1}') if by_action else ("execute_decision", arguments)

            async def model(messages, info):
                yield {0: DeltaToolCall(*called, tool_call_id="c1")} if len(messages) == 1 else "Done."

            toolset = AlgentaToolset(
                base_url=stub.url,
                profile="execute",
                actions=[restock] if by_action else [],
                caller=Caller(metadata={"account": "for the webhook only"}),
                guardrails=Guardrails(HOOK, require_approval=approval),
                ledger_url=f"sqlite:///{tmp_path}/ledger.db",
            )
            agent = Agent(
                FunctionModel(stream_function=model),
                toolsets=[toolset],
                output_type=[str, DeferredToolRequests],
            )
            body = json.dumps({"trigger": "submit-message", "id": "chat", "messages": [ASKED, *messages]})
            run_input = AlgentaVercelAdapter.build_run_input(body.encode())
            adapter = AlgentaVercelAdapter(agent, run_input, sdk_version=sdk_version, **options)
            return {chunk.type: chunk async for chunk in adapter.run_stream()}

        yield lambda *messages, **options: asyncio.run(chunks(*messages, **options))


@pytest.mark.parametrize("sdk_version", [5, 6, 7])
def test_a_denial_names_its_gate_but_not_how_to_lift_it(stream, sdk_version):
    denial = stream(sdk_version=sdk_version)["data-algenta-denial"]

    assert (denial.id, denial.data["gate"], denial.data["decision_id"]) == ("c1", "confidence", "dec_0001")
    assert "override" not in json.dumps(denial.data)


def test_an_actions_receipt_arrives_typed_and_without_secrets(stream):
    chunks = stream(by_action=True)
    receipt = chunks["data-algenta-receipt"]

    assert (receipt.id, receipt.data["execution_status"]) == ("c1", "delivered")
    assert receipt.data["order_id"] in chunks["tool-output-available"].output
    assert HOOK not in json.dumps(receipt.data)
    assert "webhook only" not in json.dumps(receipt.data)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("by_action", [False, True])
@pytest.mark.parametrize("approval", [False, True])
def test_a_tool_that_is_hidden_from_the_client_stays_hidden(stream, approval, by_action):
    chunks = stream(approval=approval, by_action=by_action, default_ui_visibility="private")

    assert "error" not in chunks
    assert not chunks.keys() & {"data-algenta-denial", "data-algenta-receipt"}
    assert ("data-algenta-pending" in chunks) == ("tool-approval-request" in chunks)


def test_an_approval_that_was_never_asked_for_is_asked_for(stream):
    part = {"type": "tool-execute_decision", "toolCallId": "c1", "input": {"decision_id": "dec_0001"}}
    part |= {"state": "approval-responded", "approval": {"id": "c1", "approved": True}}
    answer = {"id": "m2", "role": "assistant", "parts": [part]}
    first = list(stream(answer, approval=True))

    assert first.index("data-algenta-pending") + 1 == first.index("tool-approval-request")
    assert "data-algenta-denial" not in first
    assert stream(answer, approval=True)["data-algenta-denial"].data["gate"] == "confidence"
