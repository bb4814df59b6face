"""A chat endpoint for the Vercel AI SDK's useChat. Start it in this folder:

uvicorn app:app
"""

from fastapi import FastAPI, Request, Response
from pydantic_ai import Agent, DeferredToolRequests
from tenants import authenticate

from pydantic_ai_algenta import AlgentaToolset, Caller
from pydantic_ai_algenta.vercel import AlgentaVercelAdapter

toolset = AlgentaToolset[Caller](
    profile="execute",
    api_key="",  # Each caller brings its tenant's key.
    caller=lambda ctx: ctx.deps,
    ledger_url="sqlite:///ledger.db",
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
    """The person in the chat approves or rejects, and is recorded as user_id."""
    caller = authenticate(request.headers.get("authorization", ""))
    return await AlgentaVercelAdapter.dispatch_request(
        request, agent=agent, sdk_version=6, deps=caller, user_id=caller.user
    )
