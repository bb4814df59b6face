"""Who is calling. Replace the tokens with your own sign-in."""

import os
import secrets
from collections.abc import Mapping

from fastapi import HTTPException

from pydantic_ai_algenta import Caller

TENANTS = {"ada": "acme", "carol": "acme", "bob": "globex"}
APPROVERS = {"carol", "bob"}
COST_CENTERS = {"acme": "CC-4711", "globex": "CC-0815"}


def authenticate(headers: Mapping[str, str], *, approver: bool = False) -> Caller:
    """The token alone decides the user and the tenant."""
    given = headers.get("authorization", "").encode()
    for user, tenant in TENANTS.items():
        token = os.environ.get(f"{user.upper()}_TOKEN")
        if token and secrets.compare_digest(given, f"Bearer {token}".encode()):
            if approver and user not in APPROVERS:
                raise HTTPException(403, "Only an approver can do that.")
            key = headers.get("idempotency-key") or None
            note = {"cost_center": COST_CENTERS[tenant]}
            return Caller(user=user, tenant=tenant, request_id=key, metadata=note)
    raise HTTPException(401, "Send a valid token.", {"WWW-Authenticate": "Bearer"})
