from haystack.tools.errors import ToolInvocationError

from haystack_algenta import (
    create_algenta_tools,
    extract_execution_outcome_from_tool_result,
)

tools = {tool.name: tool for tool in create_algenta_tools(profile="execute")}

for decision_id in ("dec_0001", "dec_0002", "dec_missing"):
    try:
        raw = tools["execute_decision"].invoke(decision_id=decision_id)
    except ToolInvocationError as error:
        raw = error  # An unknown outcome can be read from the error.
    outcome = extract_execution_outcome_from_tool_result(raw)
    print(decision_id, type(outcome or raw).__name__)
