"""What a webhook is sent, and posting it there, on loopback only."""

import ipaddress
import time

import httpx2

from ._errors import Json, invalid

DEFAULT_TIMEOUT = 10
_LONGEST_TIMEOUT = 86_400  # A socket takes no timeout of any size.


def build_payload(decision: Json, metadata: Json) -> Json:
    """The decision as a plan, with the metadata merged in at the top level."""
    risk = {
        "p5": decision["risk_p5"],
        "p95": decision["risk_p95"],
        "probability_of_loss": decision["risk_pol"],
    }
    plan = {name: decision[name] for name in ("confidence", "expected_value", "rationale")}
    return {
        "decision_id": decision["id"],
        "recommended_action": decision["chosen_action"],
        **plan,
        "risk": risk,
        **metadata,
    }


def require_loopback(url: str) -> None:
    """Refuse a URL that is not on this machine. It is parsed as `post` will, and no name is looked up."""
    try:
        parsed = httpx2.URL(url)
        is_local = parsed.host == "localhost" or ipaddress.ip_address(parsed.host).is_loopback
        if is_local and 0 <= (parsed.port or 0) < 2**16:
            return
    except (httpx2.InvalidURL, ValueError):
        pass
    raise invalid("The stub posts only to a port on localhost, 127.0.0.1 or [::1]. Nothing was sent.")


def post(url: str, payload: Json, timeout: float) -> int | None:
    """Post once, and give the status, or `None` if none came in time. It uses no proxy and no redirect."""
    timeout, started = min(timeout, _LONGEST_TIMEOUT), time.monotonic()
    try:
        with httpx2.stream(
            "POST", url, json=payload, timeout=timeout, trust_env=False, follow_redirects=False
        ) as response:
            # The client's timeout is for each read, so a slow answer can outlast it.
            return response.status_code if time.monotonic() - started <= timeout else None
    except httpx2.HTTPError:
        return None
