"""The engine's refusals."""

from typing import Any

Json = dict[str, Any]


class ApiError(Exception):
    """A REST error: a status, and the body that goes with it."""

    def __init__(self, status: int, code: str, message: str, **more: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code
        self.body: Json = {"error": {"code": code, "message": message, **more}}


def invalid(message: str) -> ApiError:
    """The error for a request that does not make sense."""
    return ApiError(422, "validation_error", message)
