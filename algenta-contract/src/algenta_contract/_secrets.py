"""Keeping secrets out of texts."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|passw|sig|credential", re.IGNORECASE)
_SHORTEST_UNMISTAKABLE = 12


def names_a_secret(name: str) -> bool:
    """Whether a header or query parameter of this name holds a credential."""
    return bool(_SECRET_NAME.search(name))


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    """The credentials among some headers, without a scheme such as `Bearer`."""
    return [value.rpartition(" ")[2] for name, value in headers.items() if names_a_secret(name)]


class Redactor:
    """Replaces known secrets, also where JSON has escaped them once or twice."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {secret for secret in secrets if secret}
        for _ in range(2):
            forms |= {json.dumps(form)[1:-1] for form in forms}
        ordered = sorted(forms, key=len, reverse=True)
        self._long = [form for form in ordered if len(form) >= _SHORTEST_UNMISTAKABLE]
        self._short = [form for form in ordered if len(form) < _SHORTEST_UNMISTAKABLE]

    def data(self, value: Any) -> Any:
        """Redact a JSON value. A secret as short as `test` could be the user's data, and is left."""
        if isinstance(value, str):
            for form in self._long:
                value = value.replace(form, REDACTED)
        elif self._long and isinstance(value, dict):
            return {key: self.data(item) for key, item in value.items()}
        elif self._long and isinstance(value, list):
            return [self.data(item) for item in value]
        return value

    def message(self, text: str) -> str:
        """Redact an error's text. A short secret goes too, where it stands as a word."""
        text = self.data(text)
        for form in self._short:
            text = re.sub(rf"(?<![\w.]){re.escape(form)}(?!\.?\w)", REDACTED, text)
        return text
