"""Random histories of orders, faults, people and time, against what the webhook really got.

The clock, the store and the engine are inputs, and there is no socket. A failure prints the shortest history
that Hypothesis can find. `ORDER_MODEL_EXAMPLES=5000` runs a longer search, from a new seed.
"""

import asyncio
import os
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import combinations, count

import jwt
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from mcp.types import Tool

from algenta_contract import AlgentaError, Budget, Caller, Guardrails, Orders, Scenario, action
from algenta_contract.adapter import Data, Gateway, Request, Run, Sender, Settings
from algenta_contract.ledger._databases import SQLite
from algenta_contract.ledger._store import Store
from algenta_stub import Engine, Policy

SECRET = "0123456789abcdef" * 2
HOOK = "https://hooks.example/orders"
LIMIT, BUDGET, NEEDS_APPROVAL = 2, 7, 5
HOUR, DAY = 3600, 24 * 3600
RANGES = {"tea": (50, 90), "cups": (10, 20), "truffles": (-90, 60)}  # The confidence gate denies truffles.


@action
def restock(item: str, quantity: int) -> Scenario:
    """Order more."""
    return Scenario("profit", {"profit": RANGES[item]}, amount=quantity)


class Killed(BaseException):
    """The worker is gone. No `except Exception` sees this, so nothing is tidied up."""


class Wire(Sender):
    """Calls the engine without a socket, and plays the world's fault on one tool."""

    def __init__(self, world):
        super().__init__(world.key, 30)
        self.world, self.key = world, world.key

    async def list_tools(self, *, refresh):
        return self.world.tools

    async def call_tool(self, tool, arguments, meta, timeout=None):
        victim, fault = self.world.fault
        fault = fault if tool.name == victim else None
        if fault == "never leaves" or (tool.name == "get_decision" and self.world.fault[1] == "all is lost"):
            raise self.Fault("No connection.", may_have_acted=False)
        if fault == "killed before":
            raise Killed
        result = (
            None
            if fault == "request is lost"
            else self.world.engine.call_tool(tool.name, arguments, self.key)
        )
        if fault == "killed after":
            raise Killed
        if fault:
            raise self.Fault("No answer.", may_have_acted=True)
        return result


@dataclass(frozen=True)
class Wish:
    """What someone asks an agent for."""

    declared: bool
    tenant: str | None
    user: str
    request_id: str | None
    item: str
    quantity: int
    words: str = "Buy"

    @property
    def terms(self):
        words = None if self.declared else " ".join(self.words.lower().split())
        return self.tenant, self.user, self.item, self.quantity, words


@dataclass(frozen=True)
class Arrival:
    """A request that the webhook got. After a timeout or a 504, this webhook has acted all the same."""

    order_id: str
    decision_id: str
    wish: Wish
    run: str
    time: float
    acted: bool


WISHES = st.builds(
    Wish,
    st.booleans(),
    st.sampled_from([None, None, "acme"]),
    st.sampled_from(["ada", "ada", "bob"]),
    st.sampled_from([None, "r1", "r2"]),
    st.sampled_from(["tea", "tea", "cups", "truffles"]),
    st.sampled_from([1, 4, NEEDS_APPROVAL]),
)
KINDS = ["never leaves", "request is lost", "reply is lost", "all is lost", "killed before", "killed after"]
VICTIMS = ["execute_decision"] * 4 + ["log_decision", "simulate"]
FAULTS = st.just((None, None)) | st.tuples(st.sampled_from(VICTIMS), st.sampled_from(KINDS))
WEBHOOK = st.sampled_from([200, 200, 200, 400, 504, None])
PICK = st.integers(0, 5)


class World(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.key, self.fault = 1_800_000_000.0, "key-0", (None, None)
        # The engine's own idempotency gate is off, and its clock is behind.
        self.engine = Engine(
            api_key=self.key, policy=Policy(allow_reexecution=True), clock=lambda: self.now - 300
        )
        self.tools = [Tool.model_validate(tool) for tool in self.engine.list_tools()]
        self.store = Store(SQLite(None), self.tick)
        self.loop, self.numbers = asyncio.new_event_loop(), count(1)
        self.asked, self.arrivals, self.retried, self.approved = [], [], [], set()
        self.paused, self.known = False, []

    def tick(self):
        """Time moves on at each look, as a real clock's does. Otherwise random ids would order the rows."""
        self.now += 0.001
        return self.now

    def teardown(self):
        self.loop.close()
        self.store.close()

    # What the application does. Each call builds its gateway anew, as another worker would.

    def gateway(self, declared=False, caller=None):
        guardrails = Guardrails(
            HOOK,
            max_executions=LIMIT,
            require_approval=lambda pending: pending.arguments["quantity"] >= NEEDS_APPROVAL,
            metadata_schema={"properties": {"quantity": {}}},
            budget=Budget(BUDGET, per=timedelta(days=1)) if declared else None,
        )
        own = Settings(profile="execute", actions=[restock] * declared, guardrails=guardrails)
        return Gateway(own, Wire(self), self.store).acting_for(caller)

    @property
    def orders(self):
        return Orders(lambda caller: self.gateway())

    def happen(self, work, fault=(None, None), webhook=200):
        """Do some work under a fault, and note what reached the webhook."""
        self.fault, self.engine.webhook_status = fault, webhook
        try:
            self.loop.run_until_complete(work)
        except* (Killed, AlgentaError):
            pass
        self.fault, before = (None, None), len(self.arrivals)
        for delivery in self.engine.deliveries[before:]:
            wish, run, _ = self.asked[delivery.metadata["ask"]]
            acted = delivery.response_code != 400
            self.arrivals.append(
                Arrival(self.order_id(delivery), delivery.decision_id, wish, run.id, self.now, acted)
            )
        self.known = self.read_orders()
        assert not (self.paused and self.arrivals[before:])
        return self.arrivals[before:]

    def order_id(self, delivery):
        return jwt.decode(delivery.metadata["order_token"], options={"verify_signature": False})["order_id"]

    def read_orders(self):
        return self.loop.run_until_complete(Orders(lambda _: self.operator()).find_async())

    def operator(self):
        return Gateway(Settings(), Wire(self), self.store, sees_all=True)

    async def agent(self, number, wish, run, calls):
        """A model's calls. Each is kept, so that a history or a durable engine can make it again."""

        async def call(tool, **arguments):
            calls.append(Request(tool, arguments, "call", run, f"step {next(self.numbers)}"))
            return await self.gateway_for(number).call_async(calls[-1])

        if wish.declared:
            return await call("restock", item=wish.item, quantity=wish.quantity)
        low, high = RANGES[wish.item]
        outcome = await call(
            "simulate", variables=[{"name": "profit", "low": low, "high": high}], n_simulations=100
        )
        if isinstance(outcome, Data):
            outcome = await call(
                "log_decision", chosen_action=f"{wish.words} {wish.item}", run_id=outcome.value["run_id"]
            )
        if isinstance(outcome, Data):
            await call(
                "execute_decision",
                decision_id=outcome.value["decision_id"],
                metadata={"quantity": wish.quantity},
            )
        return None

    def gateway_for(self, number):
        wish = self.asked[number][0]
        caller = Caller(
            user=wish.user, tenant=wish.tenant, request_id=wish.request_id, metadata={"ask": number}
        )
        return self.gateway(wish.declared, caller)

    def start(self, wish, run, fault, webhook):
        bound = [
            order
            for order in self.known
            if order.tenant == wish.tenant
            and (order.agent_run == run.id or order.request_id == (wish.request_id or "-"))
        ]
        self.asked.append((wish, run, calls := []))
        if self.happen(self.agent(len(self.asked) - 1, wish, run, calls), fault, webhook):
            assert not any(order.status == "rejected" for order in bound), "A rejection did not bind."
            assert wish.declared or not any(order.may_have_acted for order in bound), "A doubt did not hold."

    def pick(self, index, *statuses):
        found = [order for order in reversed(self.known) if order.status in statuses]
        return found[index % len(found)]

    def has(self, *statuses):
        return any(order.status in statuses for order in self.known)

    # The steps.

    @rule(wish=WISHES, fault=FAULTS, webhook=WEBHOOK)
    def ask(self, wish, fault, webhook):
        self.start(wish, Run(f"run {next(self.numbers)}"), fault, webhook)

    @precondition(lambda self: self.asked)
    @rule(index=PICK, same_run=st.booleans(), fault=FAULTS, webhook=WEBHOOK)
    def ask_again(self, index, same_run, fault, webhook):
        wish, run, _ = self.asked[-1 - index % len(self.asked)]
        self.start(wish, run if same_run else Run(f"run {next(self.numbers)}"), fault, webhook)

    @precondition(lambda self: self.asked)
    @rule(words=st.sampled_from([" BUY ", "Order"]), quantity=st.sampled_from([1, 4]), same_run=st.booleans())
    def reword(self, words, quantity, same_run):
        wish, run, _ = self.asked[-1]
        run = run if same_run else Run(f"run {next(self.numbers)}")
        self.start(replace(wish, words=words, quantity=quantity), run, (None, None), 200)

    @precondition(lambda self: self.asked)
    @rule(index=PICK, second_attempt=st.booleans(), fault=FAULTS, webhook=WEBHOOK)
    def make_the_last_call_again(self, index, second_attempt, fault, webhook):
        number = len(self.asked) - 1 - index % len(self.asked)
        last = self.asked[number][2][-1]
        again = (
            replace(last, resumed=True)
            if second_attempt
            else replace(last, step=f"step {next(self.numbers)}")
        )
        arrived = self.happen(self.gateway_for(number).call_async(again), fault, webhook)
        assert not (second_attempt and arrived)

    @rule(seconds=st.sampled_from([5, 60, HOUR - 100, HOUR + 100, DAY + 100]))
    def let_time_pass(self, seconds):
        self.now += seconds
        self.known = self.read_orders()

    @precondition(lambda self: self.has("pending", "rejected", "expired"))
    @rule(index=PICK, fault=FAULTS, webhook=WEBHOOK)
    def approve(self, index, fault, webhook):
        self.approved.add((order := self.pick(index, "pending", "rejected", "expired")).id)
        self.happen(self.orders.approve_async(order.id, by="grace"), fault, webhook)

    @precondition(lambda self: self.has("pending"))
    @rule(index=PICK)
    def reject(self, index):
        order = self.pick(index, "pending", "delivered")
        self.happen(self.orders.reject_async(order.id, by="grace"))
        [after] = [other.status for other in self.known if other.id == order.id]
        assert after == {"pending": "rejected", "delivered": "delivered"}[order.status]

    @precondition(lambda self: self.has("unknown", "failed"))
    @rule(index=PICK, fault=FAULTS, webhook=WEBHOOK)
    def retry(self, index, fault, webhook):
        self.retried.append((order := self.pick(index, "unknown", "failed")).id)
        self.happen(self.orders.retry_async(order.id, by="grace"), fault, webhook)

    @precondition(lambda self: self.has("unknown", "failed"))
    @rule(index=PICK)
    def close_after_asking_the_receiver(self, index):
        order = self.pick(index, "unknown", "failed")
        acted = any(arrival.acted for arrival in self.arrivals if arrival.order_id == order.id)
        assert not self.happen(self.orders.close_async(order.id, delivered=acted, by="grace"))

    @precondition(lambda self: self.has("unknown", "sending"))
    @rule()
    def settle(self):
        assert not self.happen(self.gateway().settle())
        delivered = {
            delivery.decision_id for delivery in self.engine.deliveries if delivery.response_code == 200
        }
        assert not [
            o for o in self.known if o.status in ("unknown", "sending") and o.decision_id in delivered
        ]

    @precondition(lambda self: self.known)
    @rule()
    def change_the_key(self):
        self.engine.add_key(key := f"key-{next(self.numbers)}", same_as=self.key)
        self.key = key

    @precondition(lambda self: self.paused or self.has("pending"))
    @rule()
    def pause_or_resume(self):
        self.happen(self.orders.resume_async() if self.paused else self.orders.pause_async())
        self.paused = not self.paused

    @precondition(lambda self: self.has("cancelled", "expired"))
    @rule()
    def lower_the_gate(self):
        self.engine.policy.min_confidence = 0.1

    # What must hold.

    @invariant()
    def an_order_and_a_decision_are_sent_once_unless_a_person_retries(self):
        for first in self.arrivals:
            same = [other for other in self.arrivals if other.decision_id == first.decision_id]
            closed = {
                order.id
                for order in self.known
                for event in order.events
                if event.status == "cancelled" and event.by
            }
            by_a_person = sum(self.retried.count(order_id) for order_id in {other.order_id for other in same})
            assert len(same) <= 1 + by_a_person or closed & {other.order_id for other in same}

    @invariant()
    def twins_are_not_both_carried_out(self):
        acted = [one for one in self.arrivals if one.acted and one.order_id not in self.retried]
        for first, second in combinations(acted, 2):
            if first.wish.terms == second.wish.terms:
                ids = first.wish.request_id, second.wish.request_id
                assert first.run != second.run
                assert ids[0] != ids[1] if all(ids) else second.time - first.time >= HOUR

    @invariant()
    def limits_hold(self):
        acted = list({one.order_id: one for one in self.arrivals if one.acted}.values())
        for last in acted:
            own = [one for one in acted if one.wish.tenant == last.wish.tenant]
            assert sum(one.run == last.run for one in own) <= LIMIT
            assert sum(one.wish.request_id == (last.wish.request_id or "-") for one in own) <= LIMIT
            budgeted = [one for one in own if one.wish.declared and one.order_id not in self.retried]
            assert sum(one.wish.quantity for one in budgeted if 0 <= last.time - one.time < DAY) <= BUDGET

    @invariant()
    def the_record_is_true(self):
        orders = {order.id: order for order in self.known}
        for arrival in self.arrivals:
            order, wish = orders[arrival.order_id], arrival.wish
            assert (order.tenant, order.user, order.request_id) == (wish.tenant, wish.user, wish.request_id)
            assert order.arguments["quantity"] == wish.quantity
            assert wish.quantity < NEEDS_APPROVAL or order.id in self.approved
            assert arrival.time < order.expires_at.timestamp() + 1
            assert order.status not in ("rejected", "expired") or not arrival.acted
            if arrival.acted:
                assert order.status == "delivered" or order.may_have_acted
        acted = {arrival.order_id for arrival in self.arrivals if arrival.acted}
        assert {order.id for order in self.known if order.status == "delivered"} <= acted


def test_random_histories(monkeypatch):
    async def read_once(
        read_if_ended, timeout
    ):  # Nothing else runs meanwhile, so waiting would change nothing.
        return await read_if_ended()

    monkeypatch.setenv("ALGENTA_WEBHOOK_SECRET", SECRET)
    monkeypatch.setattr("algenta_contract.engine._lookup.PAUSES", (0,))
    monkeypatch.setattr("algenta_contract.pipeline._sending._LOOK_EVERY", -1)
    for module in ("_sending", "_writing"):
        monkeypatch.setattr(f"algenta_contract.pipeline.{module}.wait_for_completion", read_once)
    longer = int(os.environ.get("ORDER_MODEL_EXAMPLES", 0))
    own = settings(
        max_examples=longer or 100,
        stateful_step_count=25,
        derandomize=not longer,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(World, settings=own)
