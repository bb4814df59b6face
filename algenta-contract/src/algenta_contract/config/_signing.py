"""Signing an order's terms, so that a webhook can tell that a request came through our rules."""

import json
import os
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Final

from pydantic import BaseModel, ConfigDict, SecretStr

from ..types._errors import ConfigurationError, InvalidDelivery
from ..types._order import Order

SECRET_VARIABLE: Final = "ALGENTA_WEBHOOK_SECRET"
TOKEN_FIELD: Final = "order_token"

_ALGORITHM, _AUDIENCE = "HS256", "algenta-order"
_SHORTEST_SECRET = 32  # RFC 7518 wants a key as long as the hash.
_LIFETIME = timedelta(minutes=10)
_CLOCKS_DIFFER_BY = timedelta(minutes=2)


class SignedOrder(BaseModel):
    """The terms of an order, as they were signed. Act on these, and not on the rest of the payload.

    ```python
    order = verify_delivery(body, secret)
    book_once(order.order_id, order.action, order.arguments)
    ```
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    order_id: str
    """Use it as an idempotency key. It is the same if a person has the order sent again."""
    decision_id: str
    """The engine's id for the decision."""
    tenant: str | None
    """The name in the `Caller`."""
    action: str | None
    """The declared action's name. Without one, the words of whoever logged the decision."""
    arguments: dict[str, Any]
    """The action's validated arguments. Without a declared action, the call's `metadata`."""
    amount: float | None
    """The order's amount."""


def verify_delivery(payload: Mapping[str, Any] | str | bytes, secret: str | SecretStr) -> SignedOrder:
    """Check a request to your webhook, and give the terms that were signed.

    ```python
    order = verify_delivery(await request.body(), os.environ["ALGENTA_WEBHOOK_SECRET"])
    ```

    Args:
        payload: The request's body, as it came or parsed.
        secret: The value that `ALGENTA_WEBHOOK_SECRET` has where the toolset runs.

    Raises:
        InvalidDelivery: The signature is missing, wrong or over ten minutes old.
        ConfigurationError: The secret is too short.
    """
    import jwt  # noqa: PLC0415  Slow to import.

    key = _checked(secret)
    try:
        match json.loads(payload) if isinstance(payload, str | bytes) else payload:
            # The engine merges our metadata into its payload, and does not say at which depth.
            case {"order_token": str(token)} | {"metadata": {"order_token": str(token)}}:
                options: Any = {"require": ["exp"]}
                claims = jwt.decode(
                    token, key, [_ALGORITHM], options, audience=_AUDIENCE, leeway=_CLOCKS_DIFFER_BY
                )
                return SignedOrder.model_validate(claims)
    except (ValueError, RecursionError, jwt.InvalidTokenError) as error:
        reason = error if isinstance(error, jwt.InvalidTokenError) else "It is not the JSON of an order"
        raise InvalidDelivery(f"The delivery is not valid: {reason}.") from None
    raise InvalidDelivery(f"The delivery has no {TOKEN_FIELD}. Set {SECRET_VARIABLE} where the toolset runs.")


def sign(order: Order, secret: SecretStr, now: datetime) -> str:
    """An order's terms as a JSON Web Token. It is made at each send, so a long approval does not age it."""
    import jwt  # noqa: PLC0415  Slow to import.

    terms = {name: getattr(order, name.removeprefix("order_")) for name in SignedOrder.model_fields}
    claims = terms | {"aud": _AUDIENCE, "iat": now, "exp": now + _LIFETIME}
    return jwt.encode(claims, secret.get_secret_value(), _ALGORITHM)


def secret_from_environment() -> SecretStr | None:
    """The secret to sign with, if one is set."""
    text = os.environ.get(SECRET_VARIABLE, "").strip()
    return SecretStr(_checked(text)) if text else None


def _checked(secret: object) -> str:
    text = secret.get_secret_value() if isinstance(secret, SecretStr) else secret
    if not isinstance(text, str) or len(text.strip()) < _SHORTEST_SECRET:
        raise ConfigurationError(
            f"{SECRET_VARIABLE} must be text of at least {_SHORTEST_SECRET} characters. "
            "Make one with: openssl rand -hex 32"
        )
    return text.strip()
