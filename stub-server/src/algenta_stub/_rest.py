"""The REST face: the routes that `algenta-mcp` and `algenta-sdk` call."""

import json

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from ._engine import Engine
from ._errors import ApiError, Json, invalid

_ROUTES = {
    "get_contract": "GET /v1/meta/contract",
    "get_me": "GET /v1/me",
    "query_data": "POST /v1/query",
    "query_batch": "POST /v1/query/batch",
    "list_data": "GET /v1/data",
    "get_data_schema": "GET /v1/data/{dataset_id}",
    "simulate": "POST /v1/simulate",
    "recommend": "POST /v1/recommend",
    "plan_decision": "POST /v1/decisions/plan",
    "log_decision": "POST /v1/decisions",
    "list_decisions": "GET /v1/decisions",
    "get_decision": "GET /v1/decisions/{decision_id}",
    "delete_decision": "DELETE /v1/decisions/{decision_id}",
    "execute_decision": "POST /v1/decisions/{decision_id}/execute",
    "record_outcome": "PATCH /v1/decisions/{decision_id}/outcome",
    "get_run": "GET /v1/runs/{run_id}",
    "get_execution_policy": "GET /v1/execution/policy",
    "update_execution_policy": "PATCH /v1/execution/policy",
}
_TEXT = ("search", "status", "source_name")


def key_of(headers: Headers) -> str | None:
    """The API key of a request to either face."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" and token else headers.get("x-api-key")


def rest_routes(engine: Engine) -> list[Route]:
    """One route for each operation, named after its tool."""

    def route(tool: str, method: str, path: str) -> Route:
        async def endpoint(request: Request) -> JSONResponse:
            try:
                arguments = await _arguments(request)
                return JSONResponse(
                    await run_in_threadpool(engine.handle, tool, arguments, key_of(request.headers))
                )
            except ApiError as error:
                return JSONResponse(error.body, error.status)

        return Route(path, endpoint, methods=[method], name=tool)

    return [route(tool, *line.split()) for tool, line in _ROUTES.items()]


async def _arguments(request: Request) -> Json:
    try:
        query = {
            name: value if name in _TEXT else json.loads(value.lower())
            for name, value in request.query_params.items()
        }
        return {**query, **json.loads(await request.body() or "{}"), **request.path_params}
    except (ValueError, TypeError, RecursionError):
        raise invalid("The body must be a JSON object, and the query hold numbers or booleans.") from None
