"""What an adapter needs beyond the public names. Applications do not import this."""

from ._call import Call, Result, text_envelope
from ._errors import Fault
from ._evidence import Evidence, PastCall, find_evidence
from ._gateway import Gateway
from ._guardrails import check_guardrails
from ._json import compact, dump, parse_or_text
from ._policy import Policy
from ._profiles import EXECUTE_DECISION, LOG_DECISION, PROFILE_WRITES, SIMULATE, is_read, tools_of
from ._replies import text_of
from ._secrets import Redactor, names_a_secret
from ._transcript import read_outcome, write_outcome
from .transport import close_idle_connections, interrupt_with_this_thread, of_mcp_error
from .transport._endpoint import (
    API_KEY_VARIABLE,
    BASE_URL_VARIABLE,
    DEFAULT_CONNECT_TIMEOUT,
    DEFAULT_MAX_REPLY_BYTES,
    DEFAULT_READ_TIMEOUT,
    resolve_endpoint,
    url_holds_a_secret,
)

__all__ = [
    "API_KEY_VARIABLE",
    "BASE_URL_VARIABLE",
    "DEFAULT_CONNECT_TIMEOUT",
    "DEFAULT_MAX_REPLY_BYTES",
    "DEFAULT_READ_TIMEOUT",
    "EXECUTE_DECISION",
    "LOG_DECISION",
    "PROFILE_WRITES",
    "SIMULATE",
    "Call",
    "Evidence",
    "Fault",
    "Gateway",
    "PastCall",
    "Policy",
    "Redactor",
    "Result",
    "check_guardrails",
    "close_idle_connections",
    "compact",
    "dump",
    "find_evidence",
    "interrupt_with_this_thread",
    "is_read",
    "names_a_secret",
    "of_mcp_error",
    "parse_or_text",
    "read_outcome",
    "resolve_endpoint",
    "text_envelope",
    "text_of",
    "tools_of",
    "url_holds_a_secret",
    "write_outcome",
]
