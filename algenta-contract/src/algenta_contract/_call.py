"""One tool call, from the model's arguments to a result that any framework can signal."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Literal, Self

from mcp.types import Tool

from . import _audit, _json
from ._arguments import flag_named
from ._errors import CallRefused, ConfigurationError, Fault, KeyRefused
from ._evidence import Evidence
from ._outcomes import ExecutionBlocked, ExecutionOutcome, ExecutionReceipt, ExecutionUnknown, without_flags
from ._policy import Policy
from ._profiles import EXECUTE_DECISION, LOG_DECISION, PROFILE_WRITES, is_read
from ._replies import BLOCKED_PREFIX, EngineError, is_plain_data, read_error, read_execution, text_of
from ._secrets import REDACTED, Redactor
from ._transcript import unknown_message, write_outcome

Status = Literal["ok", "delivered", "failed", "blocked", "unknown", "refused", "error"]
_LONGEST_ERROR = 2000


@dataclass(frozen=True)
class Result:
    """How a call ended.

    Attributes:
        status: The audit log's outcome.
        payload: The parsed reply, for `ok`, `delivered` and `failed`, unless the caller did without.
        message: What the model is told, for the others.
        mender: Who can make the call work, if anyone: the model with other arguments, or the developer.
        outcome: The typed outcome, for `execute_decision`.
        envelope: The engine's MCP result, where it sent a payload or a denial.
    """

    status: Status
    payload: Any = None
    message: str = ""
    mender: Literal["model", "developer"] | None = None
    outcome: ExecutionOutcome | None = None
    envelope: Mapping[str, Any] = field(default_factory=dict, repr=False)


def _unanswered(tool: str, arguments: Mapping[str, Any], cause: str) -> Result:
    """The result of a write that was sent and got no answer."""
    message = unknown_message(tool, cause)
    if tool != EXECUTE_DECISION:
        return Result("unknown", message=message)
    outcome = ExecutionUnknown(decision_id=str(arguments.get("decision_id", "")).strip(), message=message)
    return Result("unknown", message=write_outcome(outcome), outcome=outcome)


class Call:
    """Governs one call, with no I/O of its own.

    Inside `with`, `admit` gives what to send and `settle` takes the reply. On leaving, a contract error
    becomes the `result`, and the call is audited however it ended.
    """

    result: Result

    def __init__(
        self,
        policy: Policy,
        name: str,
        arguments: Mapping[str, Any],
        *,
        address: str,
        redactor: Redactor,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._policy, self._name, self._arguments = policy, name, arguments
        self._address, self._redact = address, redactor
        self._writing = self._unaudited = False
        self._clock, self._started = clock, clock()

    def admit(self, offered: Mapping[str, Tool], evidence: Evidence | None) -> tuple[Tool, dict[str, Any]]:
        """The tool and the arguments to send."""
        if (tool := offered.get(self._name)) is None:
            raise CallRefused(f"The {self._policy.profile!r} toolset has no such tool.", mendable=False)
        arguments = self._policy.admit(tool, self._arguments, evidence)
        self._writing = not is_read(tool)
        return tool, arguments

    def settle(self, envelope: Mapping[str, Any], *, need_payload: bool = True) -> None:
        """Read the engine's MCP result. A caller that passes only the text on need not have it parsed."""
        envelope = self._redact.data(envelope)
        text = text_of(envelope)
        if not (need_payload or self._name in PROFILE_WRITES or envelope.get("isError")) and is_plain_data(
            text
        ):
            self.result = Result("ok", envelope=envelope)
            return
        try:
            payload = _json.parse_or_text(text)
            outcome = read_execution(payload) if self._name == EXECUTE_DECISION else None
            error = read_error(payload, flagged=bool(envelope.get("isError")))
        except _json.TooDeep as cause:
            raise Fault(f"{self._address} sent a reply that is {cause}.", may_have_acted=True) from None
        if isinstance(outcome, ExecutionReceipt):
            self.result = self._receipt(payload, envelope)
        elif isinstance(outcome, ExecutionBlocked):
            self.result = Result(
                "blocked", message=write_outcome(outcome), outcome=outcome, envelope=envelope
            )
        elif error is not None:
            self.result = self._error(error)
        elif self._name == EXECUTE_DECISION or (self._name == LOG_DECISION and not isinstance(payload, dict)):
            raise Fault(f"{self._address} sent a reply that is not this tool's.", may_have_acted=True)
        else:
            self.result = Result("ok", payload, envelope=envelope)

    def abandon(self, cause: str) -> None:
        """Send nothing, because an earlier try at this write may have been sent."""
        self.result = _unanswered(self._name, self._arguments, cause)

    def skip_audit(self) -> None:
        """Leave no record, because the framework makes this call twice and the other time has it."""
        self._unaudited = True

    def _receipt(self, sent: dict[str, Any], envelope: Mapping[str, Any]) -> Result:
        payload = {"decision_id": self._arguments.get("decision_id"), **sent}
        if self._policy.webhook_url is not None:
            payload["webhook_url"] = REDACTED
        if payload != sent or envelope.get("isError"):
            envelope = text_envelope(_json.dump(payload))
        receipt = ExecutionReceipt.from_payload(payload)
        return Result(
            "delivered" if receipt.is_delivered() else "failed", payload, "", None, receipt, envelope
        )

    def _error(self, error: EngineError) -> Result:
        if error.status == 401:
            raise KeyRefused(self._address)
        text = self._redact.message(str(error))[:_LONGEST_ERROR]
        if self._name == EXECUTE_DECISION or BLOCKED_PREFIX in text:
            text = without_flags(text) or str(error.code)
        # An error without a code or a status does not show that a write did not happen.
        bare = not (error.code or error.status)
        unexplained = bare and self._writing and (self._name == EXECUTE_DECISION or not error.mendable)
        if error.may_have_acted or unexplained:
            raise Fault(
                f"{self._address} reported: {text.rstrip('.')}. Check the engine's logs.", may_have_acted=True
            )
        if error.status == 429:
            text += f". {self._address} limits the rate of calls; wait before the next one."
        return Result(
            "error", message=f"{self._name} failed: {text}", mender="model" if error.mendable else None
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        handled = True
        match error:
            case None:
                pass
            case CallRefused():
                message = f"{self._name} was not sent. {error}"
                self.result = Result("refused", message=message, mender="model" if error.mendable else None)
            case KeyRefused() | ConfigurationError():
                self.result = Result("error", message=str(error), mender="developer")
            case Fault() if self._writing and error.may_have_acted:
                self.result = _unanswered(self._name, self._arguments, self._redact.message(str(error)))
            case Fault():
                self.result = Result(
                    "error", message=f"{self._name} failed: {self._redact.message(str(error))}"
                )
            case _:
                self.result, handled = Result("unknown" if self._writing else "error"), False
        if _audit.listening() and not self._unaudited:
            self._record(self.result)
        return handled

    def _record(self, result: Result) -> None:
        logged = self._name == LOG_DECISION and result.status == "ok"
        _audit.record(
            tool=self._name,
            profile=self._policy.profile,
            outcome=result.status,
            gate=result.outcome.gate if isinstance(result.outcome, ExecutionBlocked) else None,
            decision_id=self._redact.data((result.payload if logged else self._arguments).get("decision_id")),
            scrubbed=tuple(
                sorted({f for k, v in self._arguments.items() if v is not None and (f := flag_named(k))})
            ),
            seconds=self._clock() - self._started,
        )


def text_envelope(text: str, *, is_error: bool = False) -> dict[str, Any]:
    """An MCP tool result with one text block."""
    return {"content": [{"type": "text", "text": text}], "isError": is_error}
