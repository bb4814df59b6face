"""A worker for `test_durable.py`, in a process of its own so that it can be killed.

Its arguments are the durable engine, its store, `first` or `second`, and the workflows to run. A workflow's
name is a route and a scenario, and is also the action that it decides on. The worker prints a line of JSON.
The first worker then starts the workflows in which it is to be killed, and the second resumes those.
"""

import asyncio
import base64
import gc
import json
import logging
import os
import sys
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserError,
)
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel

from pydantic_ai_algenta import Algenta, AlgentaToolset, Guardrails, Scenario, action, execution_outcomes

ENGINE, STORE, TURN, *NAMES = sys.argv[1:]
KILLED = [name for name in NAMES if "killed" in name]


def variable_of(name):
    """A simulation is known by its variable, which must be a plain word."""
    return name.replace(":", "__").replace("-", "_")


@action
def restock(workflow: str) -> Scenario:
    """Order more."""
    return Scenario(variable_of(workflow), {variable_of(workflow): (1, 2)})


async def respond(messages, info):
    name = messages[0].parts[-1].content
    step = sum(isinstance(message, ModelResponse) for message in messages)
    found = {"run_id": None, "decision_id": None}
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolReturnPart) and isinstance(part.content, dict):
            found |= part.content
    if name.endswith("killed-thinking") and step == 1 and TURN == "first":
        print(json.dumps({"thinking": name}), flush=True)
        await asyncio.Event().wait()
    simulate = (
        "simulate",
        {"variables": [{"name": variable_of(name), "low": 1, "high": 2}], "n_simulations": 100},
    )
    log = "log_decision", {"chosen_action": name, "run_id": found["run_id"]}
    execute = "execute_decision", {"decision_id": found["decision_id"], "force": True}
    steps = [[simulate], [log], [execute]]
    if name.endswith("plain"):
        steps = [[simulate, ("get_contract", {})], [log, log], [execute], [execute]]
    elif name.endswith("keyless-later"):
        steps = [[simulate], [log], [execute], [execute]]
    elif name.endswith("long"):
        steps = [[simulate]] * 12
    elif "action" in name.split(":")[0]:  # This model asks again, whatever it is told.
        steps = [[("restock", {"workflow": name})]] * 2
    return ModelResponse([ToolCallPart(*c) for c in steps[step]] if steps[step:] else [TextPart("Done.")])


def key_of_user(ctx):
    if ctx.deps.endswith("keyless") and ctx.tool_name == "execute_decision":
        raise LookupError(f"The vault is down, and holds {os.environ['USER_KEY']}.")
    if ctx.deps.endswith("keyless-later") and TURN == "second" and ctx.run_step == 3 and ctx.tool_name:
        raise LookupError
    return os.environ["USER_KEY"]


def durability():
    """Each engine is told to try a failed unit again."""
    if ENGINE == "temporal":
        return TemporalDurability()
    if ENGINE == "dbos":
        return DBOSDurability(mcp_step_config={"retries_allowed": True, "interval_seconds": 0})
    return PrefectDurability(mcp_task_config={"retries": 1, "retry_delay_seconds": 0})


def agent_for(route):
    options = {"api_key": key_of_user}
    if route == "wrapped":
        login = {"Authorization": f"Bearer {os.environ['USER_KEY']}"}
        options = {
            "wrapped": MCPToolset(os.environ["ALGENTA_BASE_URL"], headers=login, id="own", init_timeout=120)
        }
    as_capability = route == "action"
    algenta = (Algenta if as_capability else AlgentaToolset)(
        profile="execute",
        guardrails=Guardrails(require_approval=lambda pending: "asking" in str(pending)),
        actions=[restock] * ("action" in route),
        # In memory, each worker has a ledger of its own, as on two machines.
        ledger_url=os.environ["LEDGER"] if "database" in route else "memory",
        connect_timeout=120,
        read_timeout=300,
        **options,
    )
    return Agent(
        FunctionModel(respond),
        name=route,
        deps_type=str,
        output_type=[str, DeferredToolRequests],
        toolsets=[] if as_capability else [algenta],
        capabilities=[algenta, durability()] if as_capability else [durability()],
    )


async def decide(name):
    agent, shown = AGENTS[name.split(":")[0]], []
    try:
        for _ in range(2 if name.endswith("twice") else 1):
            result = await agent.run(name, deps=name, user_id=name)
    except UserError as error:
        return {"error": str(error)}
    if isinstance(asked := result.output, DeferredToolRequests):
        shown = [metadata["algenta_pending"].action for metadata in asked.metadata.values()]
        answers = DeferredToolResults(
            approvals=dict.fromkeys(asked.metadata, "rejected" not in name),
            answered_by=dict.fromkeys(asked.metadata, "Ada"),
            metadata=asked.metadata,
        )
        history = result.all_messages()
        result = await agent.run(
            message_history=history, deferred_tool_results=answers, deps=name, user_id=name
        )
    messages = result.all_messages()
    parts = [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
    outcomes = execution_outcomes(messages)
    return {
        "outcomes": [type(outcome).__name__ for outcome in outcomes],
        "read_back": [outcome.read_back for outcome in outcomes if hasattr(outcome, "read_back")],
        "parts": [[p.outcome, type(p.content).__name__] for p in parts if p.tool_name == "execute_decision"],
        "shown": shown,
    }


async def run_all(run):
    """`run` starts or resumes a workflow, and gives its result with all that the engine stores of it."""
    names = [name for name in NAMES if (name in KILLED) == (TURN == "second")]
    results = await asyncio.gather(*map(run, names))
    print(json.dumps({n: r | {"audit": audit[n]} for n, r in zip(names, results, strict=True)}), flush=True)
    if TURN == "first":
        await asyncio.gather(*map(run, KILLED))
    os._exit(0)  # Each engine takes seconds to shut down.


async def under_temporal():
    client = await Client.connect(STORE, plugins=[PydanticAIPlugin()])

    async def run(name):
        handle = client.get_workflow_handle(name)
        if TURN == "first":
            await client.start_workflow(
                Decide.run, name, id=name, task_queue="tests", task_timeout=timedelta(seconds=60)
            )
        else:  # As Temporal would, once the dead worker's activity has timed out.
            for lost in (await handle.describe()).raw_description.pending_activities:
                activity = client.get_async_activity_handle(
                    workflow_id=name, run_id=None, activity_id=lost.activity_id
                )
                await activity.fail(TimeoutError())
        result = await handle.result()
        events = (await handle.fetch_history()).events
        inputs = (event.activity_task_scheduled_event_attributes.input for event in events)
        sizes = [
            one.ByteSize() for one in inputs if one.payloads and b'"kind":"call"' in one.payloads[0].data
        ]
        return result | {"stored": str([event.SerializeToString() for event in events]), "unit_sizes": sizes}

    # Debug mode turns off the 2 s deadlock check, which a busy machine trips.
    async with Worker(
        client,
        task_queue="tests",
        workflows=[Decide],
        debug_mode=True,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),  # The wait for the killed worker.
        workflow_failure_exception_types=[Exception],
    ):
        await run_all(run)


async def under_dbos():
    DBOS(config={"name": "planner", "system_database_url": f"sqlite:///{STORE}", "log_level": "ERROR"})
    durable = DBOS.workflow()(decide)
    DBOS.launch()

    async def run(name):
        if TURN == "first":
            with SetWorkflowID(name):
                await DBOS.start_workflow_async(durable, name)
        result = await (await DBOS.retrieve_workflow_async(name)).get_result(polling_interval_sec=0.1)
        steps = await DBOS.list_workflow_steps_async(name)
        if name.endswith("plain"):
            replay = await DBOS.fork_workflow_async(name, len(steps) + 1)
            assert await replay.get_result(polling_interval_sec=0.1) == result
        return result | {"stored": str(steps)}

    await run_all(run)


async def under_prefect():
    @flow(retries=1)
    async def durable(name):
        result = await decide(name)
        if name.endswith("plain") and flow_run.run_count == 1:
            raise RuntimeError("The flow fails after its order, and is retried.")
        return result

    def stored():
        texts = (path.read_text() for path in Path(STORE, "storage").glob("?" * 32))
        return str([base64.b64decode(json.loads(text)["result"]) for text in texts if text.endswith("}")])

    async def run(name):
        async with get_client() as client:
            if TURN == "first":
                await client.create_flow_run(durable, name=name, parameters={"name": name})
            [own] = [one for one in await client.read_flow_runs() if one.name == name]
            await client.set_flow_run_state(own.id, Pending(), force=True)
            result = await run_flow_async(durable, await client.read_flow_run(own.id), {"name": name})
        return result | {"stored": stored()}

    await run_all(run)


if ENGINE == "temporal":
    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
    from temporalio import workflow
    from temporalio.client import Client
    from temporalio.worker import Worker
elif ENGINE == "dbos":
    from dbos import DBOS, SetWorkflowID
    from pydantic_ai.durable_exec.dbos import DBOSDurability
else:
    from prefect import flow, get_client
    from prefect.flow_engine import run_flow_async
    from prefect.runtime import flow_run
    from prefect.states import Pending
    from pydantic_ai.durable_exec.prefect import PrefectDurability

AGENTS = {route: agent_for(route) for route in ("own", "wrapped", "database", "action", "databaseaction")}

if ENGINE == "temporal":

    @workflow.defn
    class Decide(PydanticAIWorkflow):
        __pydantic_ai_agents__ = tuple(AGENTS.values())

        @workflow.run
        async def run(self, name: str) -> dict:
            return await decide(name)


def keep(record):
    """A log that fails is one way for a unit to fail after its write has been sent."""
    audit[record.user].append(record.outcome)
    if record.user.endswith("retried") and audit[record.user] == ["ok", "ok", "delivered"]:
        raise OSError("The disk is full.")


if __name__ == "__main__":
    from algenta_contract.engine import _lookup

    gc.freeze()  # As in the root `conftest.py`.
    gc.set_threshold(10_000)
    _lookup.PAUSES = (0, 0.1, 0.5)  # Where the records show nothing, few tests can wait 15 s.
    audit = defaultdict(list)
    logging.getLogger("algenta.audit").setLevel(logging.INFO)
    logging.getLogger("algenta.audit").addFilter(keep)
    asyncio.run({"temporal": under_temporal, "dbos": under_dbos, "prefect": under_prefect}[ENGINE]())
