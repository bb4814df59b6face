"""An order's way to the rules: its terms are stated, and each fact that the rules ask for is fetched."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from ..engine._lookup import read_record
from ..ledger._history import latest_entry, read_history
from ..ledger._tables import Transaction
from ..rules._decide import decide
from ..rules._evidence import NO_NUMBERS
from ..tools._actions import Action, read_scenario
from ..types import _json
from ..types._asks import Allow, Ask, DecisionRecord, Need, Report, Ruling, scopes_of_question
from ..types._calls import Data, Failed, Outcome, Refused, Request
from ..types._entry import Evidence
from ..types._errors import CallRefused, Fault, OrderRefused
from ..types._order import Order, new_order_id, twin_key
from ..types._profiles import LOG_DECISION, SIMULATE
from ..types._secrets import digest_url
from ._context import Context
from ._functions import call_function
from ._reporting import report
from ._sending import follow, lease_seconds, reserve, send_order
from ._writing import was_begun, write

_logger = logging.getLogger("algenta.actions")


@dataclass
class Ordering:
    """One call that asks for an order.

    Attributes:
        original: The call as it came, before any rule changed it.
    """

    context: Context
    original: Request
    is_cancelled: Callable[[], bool]
    _function: Callable[[], Any] | None = None
    _simulation: dict[str, Any] | None = None

    async def execute(self, request: Request) -> Outcome:
        """Place the order of a decision that has been logged. The call has passed the policy."""
        context, guardrails = self.context, self.context.policy.guardrails
        organization, decision_id = await context.organization(), request.arguments["decision_id"]
        wanted = {"decision_id": decision_id, "organization": organization}
        entry = await context.read(lambda txn: latest_entry(txn, LOG_DECISION, wanted, request.evidence))
        if entry and entry.tenant not in (None, context.caller.tenant):
            return Refused.of(request.tool, "The decision could not be read. It is not this tenant's.", None)
        record = None
        if entry:
            evidence = entry.as_evidence().model_copy(update={"log_id": entry.id})
        else:
            record, evidence = await self._read_evidence(request, organization)
            if evidence.action is None and (guardrails.require_evidence or guardrails.require_approval):
                return Refused.of(request.tool, f"The decision could not be read. {record.problem}", None)
        if guardrails.require_evidence and not evidence.has_gated_numbers:
            return Refused.of(request.tool, NO_NUMBERS)
        # What the `Caller` overrides is never sent, so it is neither shown to an approver nor signed.
        given = request.arguments.get("metadata", {})
        arguments = {name: value for name, value in given.items() if name not in context.caller.metadata}
        draft = self._draft(
            request, organization, evidence, arguments, action=evidence.action, arguments=arguments
        )
        return await self._place(request, self._resting_on(draft, evidence), record)

    async def place_action(self, request: Request, action: Action) -> Outcome:
        """Place the order of a declared action: its function, a simulation, a decision and its execution."""
        context, name = self.context, request.tool
        if "order" in context.caller.metadata:
            reason = "The Caller's metadata has the key 'order', where the webhook gets the order. Rename it."
            return Refused.of(name, reason, "developer")
        routed = context.policy.route(request, action.destination)
        if not isinstance(routed, Request):
            return routed
        valid = await self.run_function(name, action.validate, request.arguments)
        if not isinstance(valid, BaseModel):
            return valid  # type: ignore[no-any-return]
        self._function = partial(action.call, valid, context.caller)
        arguments = valid.model_dump(mode="json", by_alias=True)
        organization = await context.organization()
        terms = {"declared": True, "action": name, "arguments": arguments}
        return await self._place(routed, self._draft(routed, organization, name, valid.model_dump(), **terms))

    async def _place(self, request: Request, draft: Order, record: DecisionRecord | None = None) -> Outcome:
        """Let the rules decide until they need nothing more. Each round adds a fact, so this ends."""
        context = self.context
        questions, by_model = scopes_of_question(self.original), context.policy.for_model
        ask: Ask | Outcome = Ask(request, draft, questions, lease_seconds(context), by_model, record)
        while isinstance(ask, Ask):
            match ruling := await reserve(context, draft.organization, partial(self._decide, ask)):
                case Need():
                    ask = await self._fetch(ruling, ask)
                case Allow(order):
                    return await send_order(context, order, request, self.is_cancelled)
                case Report(order, repeated):
                    return report(order, repeated=repeated)
                case _:
                    return ruling
        return ask

    def _decide(self, ask: Ask, txn: Transaction) -> Ruling:
        guardrails = self.context.policy.guardrails
        return decide(ask, read_history(txn, ask, guardrails.max_executions), guardrails, txn.now)

    async def _fetch(self, need: Need, ask: Ask) -> Ask | Outcome:
        """The ask with the fact that the rules need, or how the call ends if it cannot be had."""
        context, order = self.context, need.order
        match need.what:
            case "end":
                await follow(context, order, abandoned=ask.request.resumed and ask.call in order.placed_in)
                return replace(ask, awaited=ask.awaited | {order.id})
            case "record":
                return replace(ask, record=await read_record(context.client, order.decision_id))
            case "same evidence":
                return replace(ask, draft=self._resting_on(ask.draft, order.evidence), record=None)
            case "approval":
                return await self._consult(ask, order)
            case "scenario":
                return await self._ask_for_scenario(ask)
            case "evidence":
                return await self._simulate_and_log(ask)

    async def _consult(self, ask: Ask, order: Order) -> Ask | Outcome:
        """The function runs on the server, so unlike an approver it also sees the `Caller`'s metadata."""
        pending = order.to_pending()
        pending = pending.model_copy(update={"metadata": pending.metadata | order.metadata})
        wanted = await self.run_function(
            "require_approval", self.context.policy.guardrails.require_approval, pending
        )
        if isinstance(wanted, Refused):
            return wanted
        if not isinstance(wanted, bool):
            reason = f"require_approval must give True or False, but gave {type(wanted)}."
            return Refused.of(ask.request.tool, reason, "developer")
        return replace(ask, consulted=ask.consulted | {order.id: wanted})

    async def _ask_for_scenario(self, ask: Ask) -> Ask | Outcome:
        name = ask.request.tool
        if isinstance(scenario := await self.run_function(name, self._function), Refused):
            return scenario
        try:
            self._simulation, amount = read_scenario(scenario)
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            return Refused.of(name, f"Its function gave no sound scenario. {error}.", "developer")
        if ask.request.resumed and await was_begun(self.context, self._step(SIMULATE, self._simulation)):
            # The first attempt wrote to this ledger, and it has no order. So none was sent.
            return Refused.of(
                name, "Its worker stopped before anything was ordered. You may call it again.", None
            )
        scenario_key = _json.digest(_json.canonical([self._simulation, amount]))
        return replace(ask, draft=ask.draft.changed(scenario_key=scenario_key, amount=amount))

    async def _simulate_and_log(self, ask: Ask) -> Ask | Outcome:
        """Neither step orders anything, so whatever stops them leaves the model free to ask again."""
        context, draft = self.context, ask.draft
        step = self._step(SIMULATE, self._simulation or {})
        outcome = await write(context, step, self.is_cancelled, declared=True)
        if isinstance(outcome, Data) and outcome.entry:
            logged = {"chosen_action": draft.describe(), "run_id": outcome.entry.run_id}
            step = replace(self._step(LOG_DECISION, logged), evidence=outcome.entry)
            outcome = await write(context, step, self.is_cancelled, declared=True)
        if (
            isinstance(outcome, Data)
            and (entry := outcome.entry)
            and entry.decision_id
            and entry.has_gated_numbers
        ):
            evidence = entry.as_evidence().model_copy(update={"log_id": entry.id})
            return replace(ask, draft=self._resting_on(draft, evidence))
        if isinstance(outcome, Failed) and outcome.recoverable_by == "developer":
            return outcome
        cause = (
            outcome.text if isinstance(outcome, Failed | Refused) else f"{step.tool} got no usable answer."
        )
        return Failed(f"{draft.action} was not sent, and nothing was ordered. {cause}")

    async def _read_evidence(self, request: Request, organization: str) -> tuple[DecisionRecord, Evidence]:
        """The engine's record of a decision that the ledger did not see logged, and the evidence in it."""
        context, decision_id = self.context, request.arguments["decision_id"]
        record = DecisionRecord()
        with suppress(*() if context.policy.guardrails.require_evidence else (Fault,)):
            record = await read_record(context.client, decision_id)
        if record.evidence is None or record.evidence.action is None:
            return replace(record, evidence=None), Evidence(decision_id=decision_id)
        wanted = {"run_id": record.evidence.run_id or "", "organization": organization}
        simulation = await context.read(lambda txn: latest_entry(txn, SIMULATE, wanted))
        return record, record.evidence.model_copy(update=simulation.as_basis() if simulation else {})

    async def run_function(self, name: str, function: Any, *arguments: Any) -> Any:
        """What a function of the application's gives, or the refusal that its exception amounts to."""
        tool = self.original.tool
        try:
            return await call_function(function, *arguments)
        except (CallRefused, OrderRefused) as refusal:
            return Refused.of(tool, str(refusal), "model" if isinstance(refusal, CallRefused) else None)
        except Exception as error:
            _logger.exception("The function of %s raised an exception.", name)
            reason = (
                f"The function of {name} raised {type(error).__name__}. The logger {_logger.name} has it."
            )
            return replace(Refused.of(tool, reason, "developer"), cause=error)

    def _draft(
        self, request: Request, organization: str, subject: str | Evidence, alike: Any, /, **terms: Any
    ) -> Order:
        """The order's terms. `subject` and `alike` are what its twins share."""
        context, policy, guardrails = self.context, self.context.policy, self.context.policy.guardrails
        url, origin, now = request.arguments["webhook_url"], context.origin_of(request), context.store.now()
        budget = guardrails.budget
        periods = (
            guardrails.max_age,
            guardrails.duplicate_window,
            budget.per if budget else None,
        )
        counts_for_ever = guardrails.max_executions is not None and context.caller.request_id
        return Order(
            **origin | terms,
            id=new_order_id(),
            organization=organization,
            request_id=context.caller.request_id,
            conversation_id=request.run.conversation_id,
            metadata=context.caller.metadata,
            destination=request.destination or "",
            created_at=now,
            expires_at=now + guardrails.max_age,
            twin_key=twin_key(origin["user"], request.destination, subject, alike),
            webhook_digest=digest_url(url),
            webhook_url=url if policy.for_model and not policy.webhooks else None,
            webhook_timeout=request.arguments.get("timeout_seconds", guardrails.webhook_timeout),
            signed=context.secret is not None,
            allow_self_approval=guardrails.allow_self_approval,
            budget_limit=budget.limit if budget else None,
            budget_seconds=budget.per.total_seconds() if budget else None,
            counts_for=None if counts_for_ever else max(filter(None, periods)).total_seconds(),
        )

    def _resting_on(self, draft: Order, evidence: Evidence) -> Order:
        """The draft with its evidence, which completes its terms and starts its time."""
        now, max_age = self.context.store.now(), self.context.policy.guardrails.max_age
        return draft.changed(
            evidence=evidence, created_at=now, expires_at=min(evidence.simulated(now), now) + max_age
        )

    def _step(self, tool: str, arguments: dict[str, Any]) -> Request:
        """One of the engine calls that a declared action is made of."""
        call = self.original
        return Request(tool, arguments, call.call_id, call.run, call.step, meta=call.meta)
