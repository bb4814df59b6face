"""A worker for `test_durable.py`, in a process of its own so that it can be killed.

It starts or resumes one workflow, and prints that workflow's result and the audit records as JSON.
Its arguments are the durable engine, its store, and optionally the URL and error behaviour for `wrapped=`.
"""

import asyncio
import json
import logging
import os
import sys
from datetime import timedelta

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserError
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel
from temporalio import workflow
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import Worker

from pydantic_ai_algenta import AlgentaToolset, Guardrails, execution_outcomes

with workflow.unsafe.imports_passed_through():
    from dbos import DBOS, SetWorkflowID
    from pydantic_ai.durable_exec.dbos import DBOSDurability

ENGINE, STORE = sys.argv[1:3]
SIMULATE = {"variables": [{"name": "revenue", "low": 1, "high": 2}], "n_simulations": 100}
LOG = {"chosen_action": "restock", "run_id": "run_0001"}
EXECUTE = {"decision_id": "dec_0001", "force": True}
STEPS = [
    [("simulate", SIMULATE), ("get_contract", {})],
    [("log_decision", LOG), ("log_decision", LOG)],
    [("execute_decision", EXECUTE)],
    [("execute_decision", EXECUTE)],
]


async def respond(messages, info):
    step = sum(isinstance(message, ModelResponse) for message in messages)
    return ModelResponse(
        [ToolCallPart(*c) for c in STEPS[step]] if step < len(STEPS) else [TextPart("Done.")]
    )


def key_of_user(ctx):
    if ctx.tool_name == os.environ.get("NO_KEY_FOR", "no tool"):
        raise LookupError(f"The vault is down, and holds {os.environ[ctx.deps]}.")
    return os.environ[ctx.deps]


ROUTE = (
    {"wrapped": MCPToolset(sys.argv[3], id="own", tool_error_behavior=sys.argv[4])}
    if sys.argv[3:]
    else {"api_key": key_of_user}
)
toolset = AlgentaToolset(
    profile="execute",
    **ROUTE,
    guardrails=Guardrails(webhook_url_env="HOOK", require_evidence=True),
    connect_timeout=5,
    read_timeout=10,
)
durability = TemporalDurability() if ENGINE == "temporal" else DBOSDurability()
agent = Agent(
    FunctionModel(respond), name="planner", deps_type=str, toolsets=[toolset], capabilities=[durability]
)


async def decide():
    try:
        messages = (await agent.run("Go.", deps="USER_KEY")).all_messages()
    except UserError as error:
        return {"error": str(error)}
    last = [p for m in messages for p in m.parts if isinstance(p, ToolReturnPart)][-2:]
    return {
        "outcomes": [type(outcome).__name__ for outcome in execution_outcomes(messages)],
        "parts": [[part.outcome, type(part.content).__name__] for part in last],
    }


@workflow.defn
class Decide(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self) -> dict:
        return await decide()


async def under_temporal():
    client = await Client.connect(STORE, plugins=[PydanticAIPlugin()])
    name = os.environ["WORKFLOW"]
    # With no cache, the workflow is replayed from its start after every activity.
    # Debug mode turns off the 2 s deadlock check, which a busy machine trips.
    async with Worker(client, task_queue=name, workflows=[Decide], max_cached_workflows=0, debug_mode=True):
        handle = await client.start_workflow(
            Decide.run,
            id=name,
            task_queue=name,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            execution_timeout=timedelta(seconds=240),
            task_timeout=timedelta(seconds=60),
        )
        result = await handle.result()
    events = (await handle.fetch_history()).events
    return result | {"stored": str([event.SerializeToString() for event in events])}


async def under_dbos():
    DBOS(config={"name": "planner", "system_database_url": f"sqlite:///{STORE}", "log_level": "ERROR"})
    durable = DBOS.workflow()(decide)
    DBOS.launch()
    name = os.environ["WORKFLOW"]
    if await DBOS.get_workflow_status_async(name) is None:
        with SetWorkflowID(name):
            await DBOS.start_workflow_async(durable)
    result = await (await DBOS.retrieve_workflow_async(name)).get_result()
    steps = await DBOS.list_workflow_steps_async(name)
    replay = await DBOS.fork_workflow_async(name, len(steps) + 1)
    assert await replay.get_result() == result
    return result | {"stored": str(steps)}


if __name__ == "__main__":
    audit = []
    logging.getLogger("algenta.audit").setLevel(logging.INFO)
    logging.getLogger("algenta.audit").addFilter(lambda record: audit.append(record.outcome))
    result = asyncio.run(under_temporal() if ENGINE == "temporal" else under_dbos())
    print(json.dumps(result | {"audit": audit}))
