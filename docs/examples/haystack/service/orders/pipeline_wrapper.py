"""POST /orders/run. Start it in the folder above this one:

HAYHOOKS_DURABLE_MODE=true LOGURU_DIAGNOSE=false hayhooks run --pipelines-dir .

The first setting removes the routes with which anyone could deploy code. The
second keeps variables, such as a request's token, out of logged tracebacks.
"""

import logging

from fastapi import HTTPException
from hayhooks import BasePipelineWrapper
from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from starlette.datastructures import Headers

from haystack_algenta import (
    AlgentaReply,
    AlgentaToolDenied,
    AlgentaToolset,
    Caller,
    Guardrails,
    OrderRefused,
    PendingExecution,
    build_algenta_governance_hooks,
)

from .shop import restock
from .tenants import authenticate

logging.getLogger("algenta.audit").setLevel(logging.INFO)
logging.getLogger("algenta.audit").addHandler(logging.FileHandler("audit.log"))

RULES = Guardrails(
    require_approval=lambda order: order.amount > 500, allow_self_approval=False
)
toolset = AlgentaToolset(profile="execute", actions=[restock], guardrails=RULES)


class PipelineWrapper(BasePipelineWrapper):
    def setup(self) -> None:
        self.pipeline = Agent(
            chat_generator=OpenAIChatGenerator(),
            tools=toolset,
            hooks=build_algenta_governance_hooks(),
        )

    def run_api(
        self,
        question: str = "",
        approve: str = "",
        reject: str = "",
        headers: Headers | None = None,
    ) -> AlgentaReply | list[PendingExecution] | dict:
        """Ask a question, or answer an order by its id. `{}` lists what waits."""
        caller = authenticate(headers or {}, approver=not question)
        if sum(map(bool, (question, approve, reject))) > 1:
            raise HTTPException(422, "Send only one of question, approve, reject.")
        if question:
            return self.ask(question, caller)
        if not (id := approve or reject):
            waiting = toolset.orders.find(status="pending", caller=caller)
            return [order.to_pending() for order in waiting]
        method = toolset.orders.approve if approve else toolset.orders.reject
        try:
            return {"status": method(id, by=caller.user, caller=caller).status}
        except OrderRefused as refusal:
            raise HTTPException(409, str(refusal)) from None

    def ask(self, question: str, caller: Caller) -> AlgentaReply:
        try:
            result = self.pipeline.run(
                messages=[ChatMessage.from_user(question)],
                hook_context={"algenta": caller},
            )
        except AlgentaToolDenied as denial:
            return AlgentaReply.of(denial)
        return AlgentaReply.of(result)
