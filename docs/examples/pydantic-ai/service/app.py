"""A chat for the Vercel AI SDK's useChat, and an inbox. Start it in this folder:

uvicorn app:app --port 8080
"""

import logging
from typing import Literal

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic_ai import Agent, DeferredToolRequests
from shop import restock
from tenants import authenticate

from pydantic_ai_algenta import (
    AlgentaToolset,
    Caller,
    Guardrails,
    OrderRefused,
    PendingExecution,
)
from pydantic_ai_algenta.vercel import AlgentaVercelAdapter

logging.getLogger("algenta.audit").setLevel(logging.INFO)
logging.getLogger("algenta.audit").addHandler(logging.FileHandler("audit.log"))

RULES = Guardrails(
    require_approval=lambda order: order.amount > 500, allow_self_approval=False
)
toolset = AlgentaToolset[Caller](
    profile="execute", actions=[restock], guardrails=RULES, caller=lambda c: c.deps
)
agent = Agent(
    "openai-chat:gpt-5.2",
    deps_type=Caller,
    toolsets=[toolset],
    output_type=[str, DeferredToolRequests],
)
app = FastAPI()


@app.post("/chat")
async def chat(request: Request) -> Response:
    caller = authenticate(request.headers)
    return await AlgentaVercelAdapter.dispatch_request(
        request, agent=agent, sdk_version=6, deps=caller, user_id=caller.user
    )


@app.get("/orders")
def list_pending(request: Request) -> list[PendingExecution]:
    """What waits in the approver's own tenant."""
    caller = authenticate(request.headers, approver=True)
    waiting = toolset.orders.find(status="pending", caller=caller)
    return [order.to_pending() for order in waiting]


@app.post("/orders/{id}/{verb}")
def answer(id: str, verb: Literal["approve", "reject"], request: Request) -> dict:
    """The first answer stands, so the reply says how the order ended."""
    caller = authenticate(request.headers, approver=True)
    method = toolset.orders.approve if verb == "approve" else toolset.orders.reject
    try:
        return {"status": method(id, by=caller.user, caller=caller).status}
    except OrderRefused as refusal:
        raise HTTPException(409, str(refusal)) from None
