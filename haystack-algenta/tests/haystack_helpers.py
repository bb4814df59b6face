"""What this package's tests share."""

from haystack_algenta import Guardrails

LOOSE = Guardrails(require_evidence=False, allowed_hosts=["hooks.example"])
"""Lets a script write the numbers and the URL, for tests of something other than the guardrails."""
