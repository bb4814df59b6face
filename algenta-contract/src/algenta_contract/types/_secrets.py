"""Keeping secrets out of texts."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import httpx2

from . import _json

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|passw|sig|credential", re.IGNORECASE)
_SHORTEST_UNMISTAKABLE = 12
_TOKEN = re.compile(r"(?=.*[\dA-Z]).{12,}")
_URL_GOES_ON = r"(?![\w~%-]|[./][\w~%-])"


def names_a_secret(name: str) -> bool:
    """Whether a header or query parameter of this name holds a credential."""
    return bool(_SECRET_NAME.search(name))


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    """The credentials among some headers, without a scheme such as `Bearer`."""
    return [value.rpartition(" ")[2] for name, value in headers.items() if names_a_secret(name)]


def digest_url(url: str) -> str:
    """Stands for a webhook's URL in the ledger. It ignores what a server may change when it stores one."""
    try:
        return _json.digest(str(httpx2.URL(url.strip())).rstrip("/"))
    except (httpx2.InvalidURL, UnicodeError):
        return _json.digest(url)


class Redactor:
    """Replaces known secrets and webhooks, also where JSON has escaped them once or twice."""

    def __init__(self, secrets: Iterable[str], webhooks: Iterable[str] = ()) -> None:
        urls = {text: httpx2.URL(text) for text in webhooks}
        self._urls = _forms([*urls, *map(str, urls.values())])
        self._long = [form for form in _forms(secrets) if len(form) >= _SHORTEST_UNMISTAKABLE]
        self._in_errors = [*secrets, *(part for url in urls.values() for part in _parts_of(url))]

    def data(self, value: Any) -> Any:
        """Redact a JSON value. A short secret or a part of a URL could be the user's data, and is left."""
        if not (self._long or self._urls):
            return value
        if isinstance(value, str):
            for form in self._urls:
                if form in value:
                    value = re.sub(re.escape(form) + _URL_GOES_ON, REDACTED, value)
            for form in self._long:
                value = value.replace(form, REDACTED)
        elif isinstance(value, dict):
            return {key: self.data(item) for key, item in value.items()}
        elif isinstance(value, list):
            return [self.data(item) for item in value]
        return value

    def message(self, text: str) -> str:
        """Redact an error's text. A short secret goes too, where it stands as a word."""
        text = self.data(text)
        for form in _forms(self._in_errors):
            if len(form) >= _SHORTEST_UNMISTAKABLE:
                text = text.replace(form, REDACTED)
            else:
                text = re.sub(rf"(?<![\w.]){re.escape(form)}(?!\.?\w)", REDACTED, text)
        return text


def _forms(secrets: Iterable[str]) -> list[str]:
    forms = {secret for secret in secrets if secret}
    for _ in range(2):
        forms |= {json.dumps(form)[1:-1] for form in forms}
    return sorted(forms, key=len, reverse=True)


def _parts_of(url: httpx2.URL) -> list[str]:
    """The parts of a webhook's URL where a secret would be."""
    tokens = [part for part in (*url.path.split("/"), *url.params.values()) if _TOKEN.fullmatch(part)]
    target = url.raw_path.decode() if len(url.raw_path) >= 20 else ""
    return [target, url.query.decode(), url.password, *tokens]
