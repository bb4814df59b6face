import os
from dataclasses import dataclass

from pydantic_ai import Agent, RunContext

from pydantic_ai_algenta import AlgentaToolset, Caller, Guardrails


@dataclass
class Ticket:
    id: str
    user: str
    tenant: str


def caller(ctx: RunContext[Ticket]) -> Caller:
    tenant = ctx.deps.tenant.upper()
    return Caller(
        user=ctx.deps.user,
        request_id=ctx.deps.id,
        api_key=os.environ.get(f"{tenant}_API_KEY"),
        guardrails=Guardrails(
            webhook_url_env=f"{tenant}_WEBHOOK_URL", datasets=["sales"]
        ),
        metadata={"tenant": ctx.deps.tenant},
    )


toolset = AlgentaToolset(profile="execute", caller=caller)
agent = Agent("openai:gpt-6.1-sol", deps_type=Ticket, toolsets=[toolset])
agent.run_sync("Restock the shop.", deps=Ticket("ticket-41", "ada", "acme"))

for entry in toolset.ledger.find(user="ada", outcome="delivered"):
    print(entry.request_id, entry.decision_id, entry.metadata)
