"""Reading what the engine answers, in every form that its releases use."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from ..types import _json
from ..types._outcomes import EXECUTION_GATES, ExecutionBlocked, ExecutionReceipt, without_flags
from ..types._profiles import PROFILE_TOOLS

BLOCKED_PREFIX = "execution_blocked_"
_NOTICE = "server_notice"
_ERROR_KEYS = frozenset({"error", "request_id", "status_code", "message", _NOTICE})
_FIXABLE_CODES = frozenset({"invalid_argument", "invalid_arguments", "validation_error"})
# The wording of every check that a handler of algenta-mcp makes before its first request.
_COMPLAINT = re.compile(
    r"[\w.\[\]]+( or \w+| month| name| mode)? "
    r"(must be |requires |is required|does not accept arguments|contains unsupported fields)"
)
# These handlers can raise the same errors after a request, which may have been a write.
_LATE_CHECKS = frozenset({"run_repository_fix", "register_source"})


@dataclass(frozen=True)
class EngineError:
    """An error that the engine gave in place of a tool's result."""

    message: str
    code: str | None = None
    status: int | None = None
    fixable: bool = False
    """Other arguments could make the call work."""

    @property
    def may_have_acted(self) -> bool:
        """A server's own failure does not say how far the call got."""
        return (
            self.code == "mcp_upstream_unavailable" or self.status in (408, 499) or (self.status or 0) >= 500
        )

    def __str__(self) -> str:
        label = ", ".join(str(part) for part in (self.code, self.status) if part)
        return f"{self.message} ({label})" if label else self.message


def text_of(envelope: Mapping[str, Any]) -> str:
    """The text of an MCP tool result.

    A gateway may put a notice of its own beside the engine's one object, such as "only the first page".
    It becomes the object's first field, so that the text stays JSON and the model still reads the notice.
    """
    blocks = envelope.get("content") or ()
    texts: list[str] = [block["text"] for block in blocks if block.get("type") == "text"]
    objects = [text for text in texts if text.lstrip().startswith("{")]
    if (structured := envelope.get("structuredContent")) is not None:
        # FastMCP boxes a result that is not a plain object.
        boxed = isinstance(structured, dict) and structured.keys() == {"result"}
        value = structured["result"] if boxed else structured
        whole = own = value if isinstance(value, str) else _json.dump(value)
    else:
        whole = "\n".join(
            block["text"] if block.get("type") == "text" else _json.dump(block) for block in blocks
        )
        own = objects[0] if len(objects) == 1 else whole
    # The first object is the result itself, or a copy of the structured one.
    notice = "\n".join(text for text in texts if text not in objects[:1]).strip()
    return (_json.prepend(own, _NOTICE, notice) or whole) if notice else own


def text_envelope(text: str, *, is_error: bool = False) -> dict[str, Any]:
    """An MCP tool result with one text block."""
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


class _NoError(msgspec.Struct):
    error: None = None


_skim = msgspec.json.Decoder(_NoError).decode


def is_plain_data(text: str) -> bool:
    """Whether a text is a JSON object with no `error`. It builds none of the values."""
    try:
        _skim(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return False
    return True


def read_error(payload: Any, *, flagged: bool) -> EngineError | None:
    """The error in a payload, whether or not `isError` flagged it."""
    error = payload.get("error") if isinstance(payload, dict) else None
    # A record may have an `error` column of its own, such as a job that failed. An error stands alone.
    if not flagged and not (error and payload.keys() <= _ERROR_KEYS):
        return None
    if isinstance(error, str) and error:
        status = _first(payload, "status_code", int)
        message = ": ".join(filter(None, (error, _first(payload, "message", str))))
        return EngineError(message, status=status, fixable=status in (None, 400, 422))
    code, status = _first(payload, "code", str), _first(payload, "status_code", int)
    message = _reason(payload) or (payload if isinstance(payload, str) else _json.dump(payload))
    if details := _first(payload, "details", (list, dict)):
        message = f"{message} {_json.dump(details)}"
    fixable = code in _FIXABLE_CODES or (status in (400, 422) and "configuration" not in (code or ""))
    return EngineError(message, code, status, fixable)


def read_execution(payload: Any) -> ExecutionReceipt | ExecutionBlocked | None:
    """The receipt or denial in a payload. Pass only `execute_decision`'s own."""
    if not isinstance(payload, dict):
        return None
    if payload.get("execution_status") not in ("delivered", "failed"):
        if blocked := _read_denial(payload):
            return blocked
        if "execution_status" not in payload or payload.get("error"):
            return None
    return ExecutionReceipt.from_payload(payload)


def _read_denial(payload: dict[str, Any]) -> ExecutionBlocked | None:
    codes = (layer.get(key) for layer in _layers(payload) for key in ("code", "error"))
    code = next((c for c in codes if isinstance(c, str) and c.startswith(BLOCKED_PREFIX)), "")
    gate = _first(payload, "gate", str) or code.removeprefix(BLOCKED_PREFIX)
    if not gate:
        return None
    hint = _first(payload, "override_hint", str)
    flag = EXECUTION_GATES.get(gate)
    if flag and flag not in (hint or ""):
        hint = f"{hint or ''} An operator can lift this gate with {flag}=True.".lstrip()
    return ExecutionBlocked(
        gate=gate,
        code=code or _first(payload, "code", str) or BLOCKED_PREFIX + gate,
        message=without_flags(_reason(payload) or "") or f"The {gate} gate denied this decision.",
        decision_id=payload.get("decision_id") if isinstance(payload.get("decision_id"), str) else None,
        override_hint=hint,
    )


def _layers(payload: Any) -> Iterator[dict[str, Any]]:
    """An error and the errors that it wraps, from the outside in. Never the data beside them."""
    if not isinstance(payload, dict):
        return
    yield payload
    for inner in (payload.get("error"), payload.get("detail"), _rest_body(payload.get("message"))):
        yield from _layers(inner)


def _rest_body(message: Any) -> Any:
    """The MCP server quotes a REST error as `API error 409: {...}`."""
    if isinstance(message, str) and message.startswith("API error "):
        return _json.parse_or_text(message.partition(": ")[2])
    return None


def _first(payload: Any, key: str, kind: type | tuple[type, ...]) -> Any:
    return next((v for layer in _layers(payload) if (v := layer.get(key)) and isinstance(v, kind)), None)


def _reason(payload: Any) -> str | None:
    """The innermost message, which is the engine's own."""
    found = [layer.get(key) for layer in _layers(payload) for key in ("message", "detail")]
    return next((text for text in reversed(found) if text and isinstance(text, str)), None)


def is_complaint(tool: str, code: str | None, message: str) -> bool:
    """Whether an error is the MCP server's complaint about the arguments, made before it asked the engine."""
    match code:
        case "invalid_arguments":
            return message.startswith(f"Invalid arguments for tool '{tool}'")
        case "invalid_argument":
            return tool == "simulate" and bool(_COMPLAINT.match(message))
        case "unknown_tool":  # Up to 1.0.17, any KeyError of a handler.
            return tool not in _LATE_CHECKS and message == f"Unknown tool: {tool}"
        case "tool_error" if tool == "get_contract" or tool not in PROFILE_TOOLS | _LATE_CHECKS:
            return bool(_COMPLAINT.match(message))
    return False
