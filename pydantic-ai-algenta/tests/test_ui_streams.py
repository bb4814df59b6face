"""An action's order as a browser sees and answers it, over Vercel's protocol and AG-UI."""

import asyncio
import json

import pytest
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

from algenta_stub.scripted import HOOK, logged
from pydantic_ai_algenta import AlgentaToolset, Caller, Guardrails
from pydantic_ai_algenta.vercel import AlgentaVercelAdapter
from pydantic_helpers import restock

PRIVATE = "account-7731"


def vercel_request(tool, arguments, approved):
    messages = [{"id": "m1", "role": "user", "parts": [{"type": "text", "text": "Go."}]}]
    if approved is not None:
        part = {"type": f"tool-{tool}", "toolCallId": "c1", "input": arguments}
        part |= {"state": "approval-responded", "approval": {"id": "c1", "approved": approved}}
        messages.append({"id": "m2", "role": "assistant", "parts": [part]})
    return {"trigger": "submit-message", "id": "chat", "messages": messages}


def ag_ui_request(tool, arguments, approved):
    request = {
        "threadId": "chat",
        "runId": "r",
        "state": {},
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    request["messages"] = [{"id": "m1", "role": "user", "content": "Go."}]
    if approved is not None:
        call = {
            "id": "c1",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        request["messages"].append({"id": "m2", "role": "assistant", "toolCalls": [call]})
        request["resume"] = [
            {"interruptId": "int-c1", "status": "resolved", "payload": {"approved": approved}}
        ]
    return request


class Chat:
    """A conversation in which the model places one order, by an action or with `execute_decision`."""

    def __init__(self, stub, adapter, tool="restock", **rules):
        self.adapter, self.tool = adapter, tool
        self.arguments = {"quantity": 10} if tool == "restock" else {"decision_id": logged(stub)}
        self.toolset = AlgentaToolset(
            base_url=stub.url,
            profile="execute",
            actions=[restock] if tool == "restock" else [],
            guardrails=Guardrails(HOOK, **rules),
            caller=Caller(metadata={"account": PRIVATE}),
        )

    @property
    def order(self):
        [order] = self.toolset.orders.find()
        return order

    def post(self, approved=None, user="ann"):
        """The bytes that the browser gets, as text."""

        async def model(messages, info):
            call = DeltaToolCall(self.tool, json.dumps(self.arguments), tool_call_id="c1")
            yield {0: call} if len(messages) == 1 else "Done."

        agent = Agent(
            FunctionModel(stream_function=model),
            toolsets=[self.toolset],
            output_type=[str, DeferredToolRequests],
        )
        is_ag_ui = self.adapter is AGUIAdapter
        request = (ag_ui_request if is_ag_ui else vercel_request)(self.tool, self.arguments, approved)
        run_input = self.adapter.build_run_input(json.dumps(request).encode())
        adapter = self.adapter(agent, run_input, **({} if is_ag_ui else {"sdk_version": 6}))

        async def read():
            return "".join([text async for text in adapter.encode_stream(adapter.run_stream(user_id=user))])

        return asyncio.run(read())


@pytest.mark.parametrize("adapter", [AlgentaVercelAdapter, VercelAIAdapter, AGUIAdapter])
@pytest.mark.parametrize("tool", ["restock", "execute_decision"])
@pytest.mark.parametrize(
    ("answers", "status"),
    [([], "delivered"), ([True], "delivered"), ([False], "rejected"), ([True], "blocked")],
    ids=["unasked", "approved", "rejected", "denied"],
)
def test_the_callers_metadata_stays_on_the_server(algenta_stub, adapter, tool, answers, status):
    shown = []

    def needs_approval(pending):
        shown.append(pending.metadata["account"])
        return bool(answers)

    chat = Chat(algenta_stub, adapter, tool, require_approval=needs_approval)
    if status == "blocked":
        algenta_stub.engine.policy.min_confidence = 1.1
    streamed = "".join(chat.post(answer) for answer in (None, *answers))

    assert (chat.order.status, shown) == (status, [PRIVATE])
    assert "Done." in streamed
    assert PRIVATE not in streamed
    sent = [delivery.metadata["account"] for delivery in algenta_stub.engine.deliveries]
    assert sent == ([PRIVATE] if status == "delivered" else [])


@pytest.mark.parametrize(("user", "reason"), [("ann", "cannot approve it"), (None, "needs a name")])
def test_only_a_second_person_approves_in_the_browser(algenta_stub, user, reason):
    chat = Chat(algenta_stub, AlgentaVercelAdapter, require_approval=True, allow_self_approval=False)
    chat.post(user="ann")

    assert reason in chat.post(True, user=user)
    assert (chat.order.status, chat.order.approved_by, algenta_stub.engine.deliveries) == (
        "pending",
        None,
        [],
    )

    chat.post(True, user="bob")

    assert (chat.order.status, chat.order.user, chat.order.approved_by) == ("delivered", "ann", "bob")
    assert len(algenta_stub.engine.deliveries) == 1


def test_an_actions_denial_has_its_data_part(algenta_stub):
    algenta_stub.engine.verdict = ("reject", 0.95)
    chat = Chat(algenta_stub, AlgentaVercelAdapter)
    [line] = (line for line in chat.post().splitlines() if "data-algenta-denial" in line)
    denial = json.loads(line.removeprefix("data: "))["data"]

    assert (denial["gate"], denial["order_id"]) == ("recommendation", chat.order.id)
