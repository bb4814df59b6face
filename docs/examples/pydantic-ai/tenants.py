import os
from dataclasses import dataclass

from pydantic_ai import Agent, RunContext
from shop import restock

from pydantic_ai_algenta import AlgentaToolset, Caller, Guardrails


@dataclass
class Ticket:
    id: str
    user: str
    tenant: str


def caller(ctx: RunContext[Ticket]) -> Caller:
    tenant = ctx.deps.tenant.upper()
    return Caller(
        tenant=ctx.deps.tenant,
        user=ctx.deps.user,
        request_id=ctx.deps.id,
        api_key=os.environ.get(f"{tenant}_API_KEY"),
        guardrails=Guardrails(
            webhook_url_env=f"{tenant}_WEBHOOK_URL", datasets=["sales"]
        ),
    )


toolset = AlgentaToolset(profile="execute", actions=[restock], caller=caller)
agent = Agent("openai:gpt-6.1-sol", deps_type=Ticket, toolsets=[toolset])
agent.run_sync("Order 200 boxes of tea.", deps=Ticket("ticket-41", "ada", "acme"))

for order in toolset.orders.find(tenant="acme"):
    print(order.user, order.request_id, order.status)
