"""A small working stand-in for the Algenta engine, to develop and test against."""

from ._engine import Delivery, Engine, EngineCall, Policy
from ._faults import Fault, Faults, Request
from ._server import StubServer
from ._tools import Listing

__all__ = [
    "Delivery",
    "Engine",
    "EngineCall",
    "Fault",
    "Faults",
    "Listing",
    "Policy",
    "Request",
    "StubServer",
]
