"""Random histories of orders, faults, people and time, against what the webhook really got.

Each step says what the documented rules make of it, so an order that is wrongly held back fails the test as
one that is wrongly sent does. The invariants then look at the whole history, as the webhook saw it.

The clock, the store and the engine are inputs, and there is no socket. A failure prints the shortest history
that Hypothesis can find. `ORDER_MODEL_EXAMPLES=5000` runs a longer search, from a new seed.
"""

import asyncio
import os
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import combinations, count

import jwt
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from mcp.types import Tool
from pydantic import BaseModel

from algenta_contract import AlgentaError, Budget, Caller, Guardrails, Orders, Scenario, action
from algenta_contract.adapter import Data, Fault, Gateway, Request, Run, Sender, Settings
from algenta_contract.ledger._databases import SQLite
from algenta_contract.ledger._store import Store
from algenta_stub import Engine, Policy

SECRET = "0123456789abcdef" * 2
HOOK = "https://hooks.example/orders"
LIMIT, BUDGET, NEEDS_APPROVAL = 2, 7, 5
HOUR, DAY = 3600, 24 * 3600
RANGES = {"tea": (50, 90), "cups": (10, 20), "truffles": (-90, 60)}  # The confidence gate denies truffles.
LOW_GATE = 0.1  # This one does not.
USES_THE_LIMIT = ("pending", "sending", "delivered", "failed", "unknown")
NOT_CARRIED_OUT = ("blocked", "cancelled", "expired")


class Quantity(BaseModel):
    quantity: int


@action
def restock(item: str, quantity: int) -> Scenario:
    """Order more."""
    return Scenario("profit", {"profit": RANGES[item]}, amount=quantity)


def settings_of(declared):
    guardrails = Guardrails(
        HOOK,
        max_executions=LIMIT,
        allow_self_approval=False,
        require_approval=lambda pending: pending.arguments["quantity"] >= NEEDS_APPROVAL,
        metadata_schema=None if declared else Quantity,
        budget=Budget(BUDGET, per=timedelta(days=1)) if declared else None,
    )
    return Settings(profile="execute", actions=[restock] * declared, guardrails=guardrails)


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
        self.world.hides_records |= fault == "all is lost"
        if fault == "never leaves" or (tool.name == "get_decision" and self.world.hides_records):
            raise Fault("No connection.", may_have_acted=False)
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
            raise Fault("No answer.", may_have_acted=True)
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
    code: int | None

    @property
    def acted(self):
        return self.code != 400


CHOICES = {
    "declared": [True, False],
    "tenant": [None, None, "acme"],
    "user": ["ada", "bob"],
    "request_id": ["r1", None, "r2"],
    "item": ["tea", "cups", "truffles"],
    "quantity": [4, NEEDS_APPROVAL, 3, 1],
    "words": ["Buy", " BUY ", "Order"],
}
WISHES = st.builds(Wish, **{name: st.sampled_from(values) for name, values in CHOICES.items()})
# The rules are about orders that are nearly the same, which independent wishes seldom are.
CHANGES = st.sampled_from([{}] * 6 + [{name: one} for name, values in CHOICES.items() for one in values])
KINDS = ["never leaves", "request is lost", "reply is lost", "all is lost", "killed before", "killed after"]
NO_FAULT = None, None
FAULTS = st.sampled_from(
    [NO_FAULT] * 18
    + [(tool, kind) for tool in ["execute_decision"] * 3 + ["log_decision", "simulate"] for kind in KINDS]
)
SEND_FAULTS = st.sampled_from([NO_FAULT] * 3 + [("execute_decision", kind) for kind in KINDS])
WEBHOOK = st.sampled_from([200, 200, 400, 400, 504, None])
WAITS = st.sampled_from([0] * 6 + [100, HOUR - 100, HOUR + 100, DAY - HOUR, DAY + 100])
PICK = st.integers(0, 5)


def scopes_of(wish, run):
    """A limit, a rejection and a doubt each hold for an agent run and for a request."""
    return {run.id, wish.request_id} - {None}


class World(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.key, self.fault = 1_800_000_000.0, "key-0", NO_FAULT
        # The engine's own idempotency gate is off, and its clock is behind.
        self.engine = Engine(
            api_key=self.key, policy=Policy(allow_reexecution=True), clock=lambda: self.now - 300
        )
        self.tools = [Tool.model_validate(tool) for tool in self.engine.list_tools()]
        self.store = Store(SQLite(None), self.tick)
        self.loop, self.numbers = asyncio.new_event_loop(), count(1)
        self.asked, self.arrivals, self.retried, self.approved = [], [], [], set()
        self.paused, self.hides_records, self.known = set(), False, []
        self.told = defaultdict(set)  # By order: the runs and requests that got it as a repeat.
        self.doubt_at_retry, self.workers = {}, {}
        self.operator = Gateway(Settings(), Wire(self), self.store, sees_all=True)

    def tick(self):
        """Time moves on at each look, as a real clock's does. Otherwise random ids would order the rows."""
        self.now += 0.0001
        return self.now

    def teardown(self):
        self.loop.close()
        self.store.close()

    # What the application does.

    def gateway(self, declared=False, caller=None):
        """A worker lives until it is killed or the key changes. The next one has only the ledger."""
        if declared not in self.workers:
            self.workers[declared] = Gateway(settings_of(declared), Wire(self), self.store)
        return self.workers[declared].acting_for(caller)

    @property
    def orders(self):
        return Orders(lambda caller: self.gateway())

    def happen(self, work, fault=NO_FAULT, webhook=200):
        """Do some work under a fault. Gives its result, if it has one, and what reached the webhook."""
        self.fault, self.engine.webhook_status, result = fault, webhook, None
        try:
            result = self.loop.run_until_complete(work)
        except* Killed:
            self.workers.clear()
        except* AlgentaError:
            pass
        self.fault, self.hides_records, before = NO_FAULT, False, len(self.arrivals)
        for delivery in self.engine.deliveries[before:]:
            wish, run, _ = self.asked[delivery.metadata["ask"]]
            code = delivery.response_code
            self.arrivals.append(
                Arrival(self.order_id(delivery), delivery.decision_id, wish, run.id, self.now, code)
            )
            assert not self.is_paused(wish)
        self.known = self.read_orders()
        return result, self.arrivals[before:]

    def wait(self, seconds):
        if seconds:
            self.now += seconds
            self.known = self.read_orders()

    def order_id(self, delivery):
        return jwt.decode(delivery.metadata["order_token"], options={"verify_signature": False})["order_id"]

    def read_orders(self):
        return self.loop.run_until_complete(Orders(lambda _: self.operator).find_async())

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
            return await call(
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

    def pick(self, index, *statuses):
        found = [order for order in reversed(self.known) if order.status in statuses]
        return found[index % len(found)]

    def has(self, *statuses):
        return any(order.status in statuses for order in self.known)

    def reread(self, order):
        return next(other for other in self.known if other.id == order.id)

    # The rules, as the docs state them.

    def wish_of(self, order):
        return self.asked[order.metadata["ask"]][0]

    def placed_in(self, order):
        return scopes_of(*self.asked[order.metadata["ask"]][:2])

    def binds(self, order, scopes):
        return bool(scopes & (self.placed_in(order) | self.told[order.id]))

    def age(self, order):
        return self.now - order.events[-1].time.timestamp()

    def is_paused(self, wish):
        return bool(self.paused & {None, wish.tenant})

    def is_in_doubt(self, order):
        if order.status == "failed":
            return order.receipt.response_code != 400 or self.doubt_at_retry.get(order.id, False)
        return order.status in ("sending", "unknown")

    def is_twin(self, order, wish, run):
        if self.wish_of(order).terms != wish.terms or order.status in ("cancelled", "expired"):
            return False
        if self.binds(order, scopes_of(wish, run)) or order.status == "pending":
            return True
        if self.is_in_doubt(order) and self.age(order) < DAY:
            return True
        return self.age(order) < HOUR and not (order.request_id and wish.request_id)

    def counts_in_budget(self, order):
        is_spent = order.status == "delivered" or self.is_in_doubt(order)
        return order.status == "pending" or (is_spent and self.age(order) < DAY)

    def has_room(self, wish, besides=None):
        own = [order for order in self.known if order.tenant == wish.tenant and order != besides]
        spent = sum(order.amount or 0 for order in own if self.counts_in_budget(order))
        return not wish.declared or spent + wish.quantity <= BUDGET

    def expect_ruling(self, wish, run):
        """What becomes of a wish: "repeat", the words of its refusal, "pending" or "send"."""
        own, scopes = [order for order in self.known if order.tenant == wish.tenant], scopes_of(wish, run)
        bound = [order for order in own if self.binds(order, scopes)]
        counted = [order for order in own if order.status in USES_THE_LIMIT]
        if any(self.is_twin(order, wish, run) and order.status != "blocked" for order in own):
            return "repeat"
        if not wish.declared and any(map(self.is_in_doubt, bound)):
            return "may have been delivered"
        if any(sum(scope in self.placed_in(order) for order in counted) >= LIMIT for scope in scopes):
            return "limit of"
        if not self.has_room(wish):
            return "over the budget"
        if self.is_paused(wish):
            return "paused"
        if wish.quantity >= NEEDS_APPROVAL or any(order.status == "rejected" for order in bound):
            return "pending"
        return "send"

    def expect_end(self, wish, fault, webhook, if_unsent, in_doubt=False):
        """The state in which a send leaves its order. `in_doubt` is about an earlier send of it."""
        kind = fault[1] if fault[0] == "execute_decision" else None
        if kind in ("killed before", "killed after"):
            return "sending"
        if kind in ("request is lost", "all is lost"):
            return "unknown"
        if kind == "never leaves":
            return "unknown" if in_doubt else if_unsent
        if wish.item == "truffles" and self.engine.policy.min_confidence > LOW_GATE:
            return "unknown" if in_doubt or kind == "reply is lost" else "blocked"
        return "delivered" if webhook == 200 else "failed"

    def denied_decisions(self, wish, run):
        """The decisions of a wish's denied twins that are still fresh, and that no other order has used."""
        used = {order.decision_id for order in self.known if order.status not in NOT_CARRIED_OUT}
        denied = [o for o in self.known if o.status == "blocked" and self.now < o.expires_at.timestamp()]
        return {order.decision_id for order in denied if self.is_twin(order, wish, run)} - used

    def start(self, wish, run, fault, webhook):
        before = len(self.known)
        self.asked.append((wish, run, calls := []))
        outcome, arrived = self.happen(self.agent(len(self.asked) - 1, wish, run, calls), fault, webhook)
        # The call looks up a twin that has no answer. So it is judged by the earlier orders as they are now.
        self.known, placed = self.known[:before], self.known[before:]
        ruling, denied = self.expect_ruling(wish, run), self.denied_decisions(wish, run)
        twins = [order for order in self.known if self.is_twin(order, wish, run)]
        self.known += placed

        if fault[0] in ("simulate", "log_decision") and not (outcome and outcome.order):
            assert placed == arrived == []
        elif ruling == "repeat":
            assert placed == arrived == []
            own = [order for order in twins if self.binds(order, scopes_of(wish, run))]
            own = [order for order in own if order.status != "blocked"]
            assert outcome.order.id in [order.id for order in own or twins]
            assert outcome.order.duplicate
            self.note_repeat(outcome, wish, run)
        elif ruling not in ("pending", "send"):
            assert placed == arrived == []
            assert ruling in outcome.text
        else:
            [order] = placed
            sent = self.expect_end(wish, fault, webhook, "cancelled")
            assert order.status == (sent if ruling == "send" else "pending")
            assert outcome is None or outcome.order.status == order.status
            assert order.decision_id in denied or not denied, "A denied order drew new evidence."

    def note_repeat(self, outcome, wish, run):
        if outcome and outcome.order and outcome.order.duplicate:
            self.told[outcome.order.id] |= scopes_of(wish, run)

    # The steps.

    @initialize(wish=WISHES, fault=FAULTS, webhook=WEBHOOK)
    def ask_first(self, wish, fault, webhook):
        self.ask(wish, fault, webhook)

    @rule(wish=WISHES, fault=FAULTS, webhook=WEBHOOK)
    def ask(self, wish, fault, webhook):
        self.start(wish, Run(f"run {next(self.numbers)}"), fault, webhook)

    @rule(index=PICK, change=CHANGES, after=WAITS, fault=FAULTS, webhook=WEBHOOK)
    def ask_again(self, index, change, after, fault, webhook):
        self.wait(after)
        self.ask(replace(self.asked[-1 - index % len(self.asked)][0], **change), fault, webhook)

    @rule(index=PICK, change=CHANGES, fault=FAULTS, webhook=WEBHOOK)
    def ask_again_in_the_same_run(self, index, change, fault, webhook):
        wish, run, _ = self.asked[-1 - index % len(self.asked)]
        self.start(replace(wish, **change), run, fault, webhook)

    @rule(
        index=PICK,
        second_attempt=st.booleans(),
        after=WAITS | st.just(DAY + 100),
        fault=FAULTS,
        webhook=WEBHOOK,
    )
    def make_the_last_call_again(self, index, second_attempt, after, fault, webhook):
        self.wait(after)
        number = len(self.asked) - 1 - index % len(self.asked)
        wish, run, calls = self.asked[number]
        step = calls[-1].step if second_attempt else f"step {next(self.numbers)}"
        again = replace(calls[-1], resumed=second_attempt, step=step)
        outcome, arrived = self.happen(self.gateway_for(number).call_async(again), fault, webhook)

        self.note_repeat(outcome, wish, run)
        assert not (second_attempt and arrived)

    @precondition(lambda self: self.has("pending", "rejected", "expired"))
    @rule(index=PICK, by=st.sampled_from(["grace", "grace", "ada"]), fault=SEND_FAULTS, webhook=WEBHOOK)
    def approve(self, index, by, fault, webhook):
        order = self.pick(index, "pending", "rejected", "expired")
        end, wish = order.status, self.wish_of(order)
        if order.status == "pending" and by != wish.user and not self.is_paused(wish):
            self.approved.add(order.id)
            end = self.expect_end(wish, fault, webhook, "pending")
        self.happen(self.orders.approve_async(order.id, by=by), fault, webhook)

        assert self.reread(order).status == end

    @precondition(lambda self: self.has("pending"))
    @rule(index=PICK)
    def reject(self, index):
        order = self.pick(index, "pending", "delivered")
        self.happen(self.orders.reject_async(order.id, by="grace"))

        assert self.reread(order).status == {"pending": "rejected", "delivered": "delivered"}[order.status]

    @precondition(lambda self: self.has("unknown", "failed"))
    @rule(index=PICK, fault=SEND_FAULTS, webhook=WEBHOOK)
    def retry(self, index, fault, webhook):
        self.wait(2)  # Two receipts of the same second count as one.
        order = self.pick(index, "unknown", "failed")
        end, wish, in_doubt = order.status, self.wish_of(order), self.is_in_doubt(order)
        is_fresh = order.decision_id and self.now < order.expires_at.timestamp()
        if any(one.code == 200 for one in self.arrivals if one.decision_id == order.decision_id):
            end = "delivered"
        elif is_fresh and self.has_room(wish, besides=order) and not self.is_paused(wish):
            self.retried.append(order.id)
            self.doubt_at_retry[order.id] = in_doubt
            end = self.expect_end(wish, fault, webhook, "cancelled", in_doubt)
        self.happen(self.orders.retry_async(order.id, by="grace"), fault, webhook)

        assert self.reread(order).status == end

    @precondition(lambda self: self.has("unknown", "failed"))
    @rule(index=PICK)
    def close_after_asking_the_receiver(self, index):
        order = self.pick(index, "unknown", "failed")
        acted = any(arrival.acted for arrival in self.arrivals if arrival.order_id == order.id)
        _, arrived = self.happen(self.orders.close_async(order.id, delivered=acted, by="grace"))

        assert (self.reread(order).status, arrived) == ("delivered" if acted else "cancelled", [])

    @precondition(lambda self: self.has("unknown", "sending"))
    @rule()
    def settle(self):
        _, arrived = self.happen(self.gateway().settle())

        unsettled = {order.decision_id for order in self.known if order.status in ("unknown", "sending")}
        assert not any(one.code == 200 and one.decision_id in unsettled for one in self.arrivals)
        assert arrived == []

    @precondition(lambda self: self.known and self.key == "key-0")
    @rule()
    def change_the_key(self):
        self.engine.add_key("key-1", same_as=self.key)
        self.key = "key-1"
        self.workers.clear()

    @precondition(lambda self: self.paused or self.has("pending", "failed"))
    @rule(tenant=st.sampled_from(CHOICES["tenant"]))
    def pause_or_resume(self, tenant):
        self.happen(self.orders.resume_async() if self.paused else self.orders.pause_async(tenant))
        self.paused = set() if self.paused else {tenant}

    @precondition(lambda self: self.has("blocked") and self.engine.policy.min_confidence > LOW_GATE)
    @rule()
    def lower_the_gate(self):
        self.engine.policy.min_confidence = LOW_GATE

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
            assert arrival.time < order.created_at.timestamp() + DAY + 1
            assert arrival.time < order.expires_at.timestamp() + 1
            assert order.status not in ("rejected", "expired") or not arrival.acted
            if arrival.acted:
                assert order.status == "delivered" or order.may_have_acted
        acted = {arrival.order_id for arrival in self.arrivals if arrival.acted}
        assert {order.id for order in self.known if order.status == "delivered"} <= acted


@pytest.mark.parametrize("examples", [50, pytest.param(250, marks=pytest.mark.slow)])
def test_random_histories(monkeypatch, examples):
    async def read_once(read_if_ended, timeout):
        """Nothing else runs meanwhile, so waiting would change nothing."""
        return await read_if_ended()

    monkeypatch.setenv("ALGENTA_WEBHOOK_SECRET", SECRET)
    monkeypatch.setattr("algenta_contract.engine._lookup.PAUSES", (0,))
    monkeypatch.setattr("algenta_contract.pipeline._sending._LOOK_EVERY", -1)
    for module in ("_sending", "_writing"):
        monkeypatch.setattr(f"algenta_contract.pipeline.{module}.wait_for_completion", read_once)
    longer = int(os.environ.get("ORDER_MODEL_EXAMPLES", 0))
    own = settings(
        max_examples=longer or examples,
        stateful_step_count=40,
        derandomize=not longer,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(World, settings=own)
