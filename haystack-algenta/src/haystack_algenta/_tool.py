"""The class of our tools."""

import uuid
from typing import Any

from haystack.tools.tool import Tool

GIVEN = f"algenta_{uuid.uuid4().hex}"
"""The argument in which an Agent gives our tools its State or `hook_context`.

Haystack lets a model's argument outrank one from the State, so the model must not know this name.
"""


class AlgentaTool(Tool):
    """A `Tool` that lets its function's errors through.

    So an error does not echo the model's arguments, and a refused key is no `ToolInvocationError`, which an
    Agent would hand to the model and not to the developer.
    """

    offered_by: Any = None
    """On a run's own copy, that run's copy of the toolset."""

    def invoke(self, /, **kwargs: Any) -> Any:
        """Call the tool, and return the serialized MCP envelope."""
        assert self.function is not None
        return self.function(**kwargs)

    async def invoke_async(self, /, **kwargs: Any) -> Any:
        """`invoke`, for async callers."""
        assert self.async_function is not None
        return await self.async_function(**kwargs)
