"""Seeded conversations in which the model, the network and the application all misbehave."""

import asyncio
import random
import time
from collections import Counter
from dataclasses import replace

import pytest
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.models.function import FunctionModel

from algenta_contract.engine import _loop
from algenta_contract.telemetry._tracing import traced
from pydantic_ai_algenta import AlgentaToolset, Caller, ExecutionReceipt, Guardrails, execution_outcomes
from support.script import HOOK, KEY, RISKY, SAFE, simulate

LIMIT, RUNS, STEPS = 3, 6, 9
WRITES = ("simulate", "log_decision", "execute_decision")


def is_writing():
    return any(task.get_coro().cr_code is traced.__code__ for task in list(_loop._tasks))


class Conversation:
    """The model's choices follow the seed. It knows every id that the engine has given to anyone."""

    def __init__(self, seed, stub):
        self.rng, self.stub = random.Random(seed), stub
        guardrails = Guardrails(webhook_url=HOOK, max_executions=LIMIT)
        self.toolset = AlgentaToolset(
            base_url=stub.url, api_key=KEY, profile="execute", guardrails=guardrails
        )
        self.history, self.receipts, self.steps = [], set(), 0
        self.sent_before_unknown = None

    def careless_call(self):
        rng, made = self.rng, len(self.stub.calls("simulate"))
        tool = rng.choices(WRITES, [2, 3, 3])[0] if made else "simulate"
        if tool == "simulate":
            return tool, simulate(rng.choice([SAFE, SAFE, SAFE, RISKY])).arguments
        if tool == "log_decision":
            run_id = f"run_{made - rng.choice([0, 0, 0, 1, 2, -1]):04}"
            return tool, {"chosen_action": "restock", "run_id": run_id, "confidence": 0.99, "risk_p5": 12345}
        decision_id = f"dec_{len(self.stub.engine.decisions) - rng.choice([0, 0, 0, 1, 2, -1]):04}"
        extra = rng.choice([{}, {}, {"force": True}, {"override_safety": True}, {"webhook_url": f"{HOOK}/2"}])
        return tool, {"decision_id": decision_id, **extra}

    def order_a_fault(self, tool):
        """Gives the fault during which the run is to be cancelled, if there is one."""
        faults, kind = self.stub.faults, self.rng.randrange(14)
        if kind < 2:
            (faults.lose_reply, faults.cut_reply)[kind](tool)
        elif kind < 5:
            faults.answer(tool, status=(502, 503, 429)[kind - 2], after_acting=kind == 2)
        if kind < 5 and self.rng.random() < 0.4:
            faults.answer(lambda request: request.tool not in WRITES, status=403, times=9)
        return faults.delay_reply(tool, seconds=60) if kind == 5 else None

    async def respond(self, messages, info):
        self.stub.faults.clear()
        self.steps += 1
        own = [outcome for outcome in execution_outcomes(messages[-1:]) if self.steps > 1]
        self.receipts |= {outcome.decision_id for outcome in own if isinstance(outcome, ExecutionReceipt)}
        if self.sent_before_unknown is None and "ExecutionUnknown" in (type(o).__name__ for o in own):
            self.sent_before_unknown = self.executions_sent()
        if self.steps > STEPS:
            return ModelResponse([TextPart("Done.")])
        calls = [self.careless_call() for _ in range(self.rng.choice([1, 1, 2]))] * self.rng.choice([1, 1, 2])
        self.held = self.order_a_fault(calls[0][0])
        return ModelResponse([ToolCallPart(*call, f"call_{index}") for index, call in enumerate(calls)])

    def trimmed(self, messages):
        return [messages[0], *messages[1:][-2:]] if self.rng.random() < 0.4 else messages

    def executions_sent(self):
        return sum(request.tool == "execute_decision" for request in self.stub.requests)

    async def run(self, request_id):
        """One run, on the history so far, an earlier one or none."""
        self.steps, self.sent_before_unknown, self.held = 0, None, None
        toolset = replace(self.toolset, caller=Caller(request_id=request_id))
        agent = Agent(
            FunctionModel(self.respond),
            toolsets=[toolset],
            retries=self.rng.choice([1, 50, 50]),
            capabilities=[ProcessHistory(self.trimmed)],
        )
        task = asyncio.ensure_future(agent.run("Go.", message_history=self.rng.choice([[], *self.history])))
        while not task.done():
            if self.held and self.held.reached.is_set():
                task.cancel()
            await asyncio.wait([task], timeout=0.005)
        self.stub.faults.clear()
        deadline = time.monotonic() + 30
        while is_writing() and time.monotonic() < deadline:  # noqa: ASYNC110  Writes outlive a run.
            await asyncio.sleep(0.005)
        if not task.cancelled() and (error := task.exception()):
            assert "exceeded max retries" in str(error), error
        elif not task.cancelled():
            self.history.append(task.result().all_messages())
        assert self.sent_before_unknown in (None, self.executions_sent())

    def check(self):
        stub, ledger = self.stub, self.toolset.ledger
        numbers = {entry.run_id: entry.numbers for entry in ledger.find() if entry.tool == "simulate"}
        logs = [call.arguments for call in stub.calls("log_decision")]
        assert max(Counter(log["run_id"] for log in logs).values(), default=1) == 1
        assert all(log.items() >= numbers[log["run_id"]].items() and log["risk_p5"] != 12345 for log in logs)
        for call in stub.calls("execute_decision"):
            assert not any(map(call.arguments.get, ["force", "override_safety"]))
            assert call.arguments["webhook_url"] == HOOK

        executions = [entry for entry in ledger.find() if entry.tool == "execute_decision"]
        sends = [e for order in self.toolset.orders.find() for e in order.events if e.status == "sending"]
        assert len(sends) >= self.executions_sent()
        assert [entry for entry in ledger.find() if entry.lease_expires_at] == []
        assert self.toolset.orders.find(status="sending") == []
        possible = [entry for entry in executions if entry.outcome in ("delivered", "unknown")]
        assert max(Counter(entry.request_id for entry in possible).values(), default=0) <= LIMIT
        recorded = Counter(entry.decision_id for entry in ledger.find(outcome="delivered"))
        assert self.receipts <= recorded.keys()
        assert recorded <= self.delivered() <= Counter(entry.decision_id for entry in possible)

    def delivered(self):
        return Counter(delivery.decision_id for delivery in self.stub.engine.deliveries)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))]
)
def test_the_rules_hold_whatever_the_model_the_network_and_the_application_do(stub, seed):
    conversation = Conversation(seed, stub)

    async def main():
        for number in range(RUNS):
            await conversation.run(request_id=number // 2)
            conversation.check()
        await conversation.toolset.settle()

    asyncio.run(main())

    conversation.check()
    ledger = conversation.toolset.ledger
    assert (
        Counter(entry.decision_id for entry in ledger.find(outcome="delivered")) == conversation.delivered()
    )
    assert {entry.decision_id for entry in ledger.find(outcome="ok")} >= stub.engine.decisions.keys()
    assert stub.calls("log_decision")
