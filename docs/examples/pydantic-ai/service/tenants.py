"""Who is calling. Replace the tokens with your own sign-in."""

import os
import secrets

from fastapi import HTTPException

from pydantic_ai_algenta import Caller, Guardrails

ACME = Guardrails(
    webhook_url_env="ACME_WEBHOOK_URL",
    datasets=["acme_sales"],
    require_approval=True,
)
GLOBEX = Guardrails(webhook_url_env="GLOBEX_WEBHOOK_URL", datasets=["globex_sales"])

env = os.environ
CALLERS = {
    "ADA_TOKEN": Caller(user="ada", api_key=env["ACME_KEY"], guardrails=ACME),
    "CAROL_TOKEN": Caller(user="carol", api_key=env["ACME_KEY"], guardrails=ACME),
    "BOB_TOKEN": Caller(user="bob", api_key=env["GLOBEX_KEY"], guardrails=GLOBEX),
}


def authenticate(authorization: str) -> Caller:
    """The token alone decides the user and the tenant."""
    given = authorization.encode()
    for variable, caller in CALLERS.items():
        token = env.get(variable)
        if token and secrets.compare_digest(given, f"Bearer {token}".encode()):
            return caller
    raise HTTPException(401, "Send a valid token.", {"WWW-Authenticate": "Bearer"})
