"""POST /orders/run. Start it in the folder above this one:

HAYHOOKS_DURABLE_MODE=true LOGURU_DIAGNOSE=false hayhooks run --pipelines-dir .

The first setting removes the routes with which anyone could deploy code. The
second keeps variables, such as a request's token, out of logged tracebacks.
"""

from fastapi import HTTPException
from hayhooks import BasePipelineWrapper
from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from starlette.datastructures import Headers

from haystack_algenta import (
    AlgentaReply,
    AlgentaToolDenied,
    AlgentaToolset,
    PendingExecution,
    build_algenta_governance_hooks,
)

from .tenants import authenticate

APPROVERS = {"carol", "bob"}


class PipelineWrapper(BasePipelineWrapper):
    def setup(self) -> None:
        self.toolset = AlgentaToolset(
            profile="execute",
            api_key="",  # Each caller brings its tenant's key.
            ledger_url="sqlite:///ledger.db",
        )
        self.pipeline = Agent(
            chat_generator=OpenAIChatGenerator(),
            tools=self.toolset,
            hooks=build_algenta_governance_hooks(),
        )

    def run_api(
        self,
        question: str = "",
        approve: PendingExecution | None = None,
        reject: PendingExecution | None = None,
        headers: Headers | None = None,
    ) -> AlgentaReply:
        """Ask a question, or send back one of an earlier reply's pending values."""
        caller = authenticate((headers or {}).get("authorization", ""))
        if sum(map(bool, (question, approve, reject))) != 1:
            raise HTTPException(422, "Send one of question, approve and reject.")
        if question:
            try:
                result = self.pipeline.run(
                    messages=[ChatMessage.from_user(question)],
                    hook_context={"algenta": caller},
                )
            except AlgentaToolDenied as denial:
                return AlgentaReply.of(denial)
            return AlgentaReply.of(result)
        if caller.user not in APPROVERS:
            raise HTTPException(403, "Only an approver can approve or reject.")
        answer = self.toolset.approve if approve else self.toolset.reject
        message = answer(approve or reject, by=caller.user, caller=caller)
        return AlgentaReply.of(message)
