"""The engine's reply to a call, or the lack of one, as an outcome."""

from typing import Any

from ..types import _json
from ..types._calls import Blocked, Data, Executed, Failed, Outcome, Pending, Refused, Request, Unknown
from ..types._errors import AlgentaError, CallPostponed, CallRefused, Fault, KeyRefused
from ..types._outcomes import ExecutionBlocked, ExecutionReceipt, without_flags
from ..types._profiles import EXECUTE_DECISION, LOG_DECISION
from ..types._secrets import Redactor
from ._replies import (
    BLOCKED_PREFIX,
    EngineError,
    is_complaint,
    is_plain_data,
    read_error,
    read_execution,
    text_of,
)

_LONGEST_ERROR = 2000


class ReplyParser:
    """Reads one engine's replies, with its secrets taken out."""

    def __init__(self, address: str, redactor: Redactor) -> None:
        self._address, self.redact = address, redactor

    def parse(self, request: Request, envelope: dict[str, Any], *, writing: bool) -> Outcome:
        """The outcome in an MCP result. Raises `Fault` if it does not say what happened."""
        tool, envelope = request.tool, self.redact.data(envelope)
        text, flagged = text_of(envelope), bool(envelope.get("isError"))
        if tool != EXECUTE_DECISION and not flagged and is_plain_data(text):
            return Data(text, envelope=envelope)
        try:
            payload = _json.parse_or_text(text)
            execution = read_execution(payload) if tool == EXECUTE_DECISION else None
            error = read_error(payload, flagged=flagged)
        except _json.TooDeep as cause:
            raise Fault(f"{self._address} sent a reply that is {cause}.", may_have_acted=True) from None
        named = {"decision_id": request.arguments.get("decision_id")}
        if isinstance(execution, ExecutionReceipt):
            return Executed.of({**named, **payload})
        if isinstance(execution, ExecutionBlocked):
            message = self.redact.message(execution.message)
            return Blocked(execution.model_copy(update={**named, "message": message}), envelope=envelope)
        if error is not None:
            return self._parse_engine_error(tool, error, writing)
        if tool == EXECUTE_DECISION or (tool == LOG_DECISION and not isinstance(payload, dict)):
            raise Fault(f"{self._address} sent a reply that is not this tool's.", may_have_acted=True)
        return Data(text, envelope=envelope)

    def parse_error(self, request: Request, error: AlgentaError, *, writing: bool = False) -> Outcome:
        """The outcome of a call that raised one of our errors."""
        message = self.redact.message(str(error))
        match error:
            case CallRefused():
                return Refused.of(request.tool, message)
            case CallPostponed():
                return Pending()
            case Fault(may_have_acted=True) if writing:
                return Unknown.of(request.tool, request.arguments.get("decision_id"), message)
            case Fault():
                forbidden = 403 if error.error_type == "403" else None  # A gateway's rule for this tool.
                return Failed(f"{request.tool} failed: {message}", http_status=forbidden)
        return Failed(str(error), "developer", cause=error)

    def _parse_engine_error(self, tool: str, error: EngineError, writing: bool) -> Failed:
        if error.status == 401:
            raise KeyRefused(self._address)
        text = self.redact.message(str(error))[:_LONGEST_ERROR]
        if tool == EXECUTE_DECISION or BLOCKED_PREFIX in text:
            text = without_flags(text) or str(error.code)
        if is_complaint(tool, error.code, error.message):
            return Failed(f"{tool} failed: {text}", "model")
        # An error without a code or a status does not show that a write did not happen.
        bare = not (error.code or error.status)
        if error.may_have_acted or (bare and writing and (tool == EXECUTE_DECISION or not error.fixable)):
            raise Fault(
                f"{self._address} reported: {text.rstrip('.')}. Check the engine's logs.", may_have_acted=True
            )
        if error.status == 429:
            text += f". {self._address} limits the rate of calls; wait before the next one."
        return Failed(f"{tool} failed: {text}", "model" if error.fixable else None, error.status)
