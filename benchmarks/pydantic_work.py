"""The Pydantic AI cases."""

import asyncio
import itertools
import json

from measure import (
    HEADERS,
    URL,
    VARIANT,
    declared,
    in_new_process,
    local_rows,
    main,
    next_in_a_decision,
    next_with_action,
    query,
    requests_in,
    timed,
)
from pydantic_ai import (
    Agent,
    FunctionToolset,
    ModelResponse,
    RequestUsage,
    TextPart,
    ToolCallPart,
    UsageLimits,
)
from pydantic_ai.models.function import FunctionModel

if VARIANT == "floor":
    from pydantic_ai.mcp import MCPToolset  # noqa: F401  Any MCP toolset pays for this import.
else:
    import pydantic_ai_algenta as adapter

runner = asyncio.Runner()
offered = []


def toolset(rows=5, **options):
    if VARIANT != "floor":
        return adapter.AlgentaToolset(base_url=URL, **{"headers": HEADERS, **options})
    payload = local_rows(rows)

    async def query_data(dataset_id: str, group_by: list[str], limit: int):
        return payload

    return FunctionToolset([query_data])


def agent(tools, steps=1, rows=5):
    async def respond(messages, info):
        offered[:] = info.function_tools
        done = len(messages) > 2 * steps
        part = TextPart("Done.") if done else ToolCallPart("query_data", query(rows))
        # Without a usage, FunctionModel estimates one from the whole history, which swamps the rest.
        return ModelResponse([part], usage=RequestUsage(input_tokens=1))

    return Agent(
        FunctionModel(respond, profile={"supported_native_tools": frozenset()}),
        toolsets=tools,
        name="benchmark",
    )


async def run(built, **options):
    result = await built.run("Go.", usage_limits=UsageLimits(request_limit=None), **options)
    assert result.all_messages()[-2].parts[0].content["result"]


def steps(count, rows):
    built = agent([toolset(rows)], count, rows)
    return timed(lambda: runner.run(run(built)))


def full():
    built = agent([toolset(profile="full")])
    return timed(lambda: runner.run(run(built)))


def at_once(count):
    built = agent([toolset()])

    async def together():
        await asyncio.gather(*(run(built) for _ in range(count)))

    return timed(lambda: runner.run(together()))


def key_per_run(users):
    """`users` take turns. With 0, each run has a key that was never seen."""
    keys = (f"de_test_user_{n % users if users else n}" for n in itertools.count())
    if VARIANT == "ours":
        built = agent([toolset(headers=None, api_key=lambda ctx: ctx.deps)])
        for _ in range(users):
            runner.run(run(built, deps=next(keys)))
        return timed(lambda: runner.run(run(built, deps=next(keys))))
    built = agent([])
    return timed(
        lambda: runner.run(run(built, toolsets=[toolset(headers={"Authorization": f"Bearer {next(keys)}"})]))
    )


def requests():
    built = agent([toolset()])
    return requests_in(lambda: runner.run(run(built)))


def order(by_action, model_ms):
    """A whole order, with a model that takes `model_ms` to answer. 0.1.4 has only the three calls."""
    by_action = by_action and VARIANT == "ours"
    choose = next_with_action if by_action else next_in_a_decision

    async def respond(messages, info):
        await asyncio.sleep(model_ms / 1000)
        call = choose([str(message.parts[0].content) for message in messages[2::2]])
        return ModelResponse(
            [ToolCallPart(*call) if call else TextPart("Done.")], usage=RequestUsage(input_tokens=1)
        )

    tools = toolset(profile="execute", **declared(adapter) if by_action else {})
    built = Agent(FunctionModel(respond), toolsets=[tools], name="benchmark")
    return timed(lambda: runner.run(built.run("Go.")))


def schemas():
    tools = toolset(profile="full")
    runner.run(agent([tools.defer_loading() if VARIANT == "ours" else tools], steps=0).run("Go."))
    specs = [
        {"name": t.name, "description": t.description, "parameters": t.parameters_json_schema}
        for t in offered
        if not t.defer_loading
    ]
    return [len(json.dumps(specs))]


main(
    {
        "steps": steps,
        "full": full,
        "at_once": at_once,
        "key": key_per_run,
        "requests": requests,
        "order": order,
        "schemas": schemas,
        "import": lambda: in_new_process("nothing"),
        "first": lambda: in_new_process("once"),
        "nothing": list,
        "once": lambda: runner.run(run(agent([toolset()]))),
    }
)
