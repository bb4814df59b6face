from concurrent.futures import ThreadPoolExecutor

from haystack.tools.errors import ToolInvocationError

from haystack_algenta import (
    create_algenta_tools,
    extract_execution_outcome_from_tool_result,
)

tools = {tool.name: tool for tool in create_algenta_tools(profile="execute")}


def execute(decision_id):
    try:
        raw = tools["execute_decision"].invoke(
            decision_id=decision_id, webhook_url="https://hooks.example/orders"
        )
    except (
        ToolInvocationError
    ) as error:  # An unknown outcome can be read from the error.
        return extract_execution_outcome_from_tool_result(error) or error
    return extract_execution_outcome_from_tool_result(raw)


with ThreadPoolExecutor() as pool:
    for outcome in pool.map(execute, ["dec_0001", "dec_0002", "dec_missing"]):
        print(type(outcome).__name__)
