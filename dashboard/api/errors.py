"""Every error of the API is `{"code", "message"}`."""

import logging
from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.views.defaults import page_not_found
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError

from handoffs.protocol.json_values import dump
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import DATABASE_AWAY, Unavailable, database_away

logger = logging.getLogger(__name__)

_STATUS = {
    "invalid_json": 400,
    "invalid_body": 400,
    "forbidden": 403,
    "not_found": 404,
    "contract_conflict": 409,
    "limit_exceeded": 413,
}


def reply(value: object, status: int = 200) -> HttpResponse:
    return HttpResponse(dump(value), status=status, content_type="application/json")


def error(status: int, code: str, message: str, **more: object) -> HttpResponse:
    response = reply({"code": code, "message": message, **more}, status)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


def missing(kind: str, name: str) -> Refused:
    return Refused("not_found", f"This project has no {kind} {name}.")


def respond_to(request: HttpRequest, problem: Exception) -> HttpResponse:
    if isinstance(problem, DATABASE_AWAY):
        problem = database_away()
    match problem:
        case Refused():
            return error(_STATUS.get(problem.code, 422), problem.code, problem.message)
        case Unavailable():
            response = error(problem.status, problem.code, problem.message)
            response["Retry-After"] = problem.retry_after
            return response
        case AuthenticationError():
            message = "Send a valid token, as Authorization: Bearer <token>. Yours may be expired, revoked or mistyped."
            return error(401, "unauthorized", message)
        case ValidationError():
            first = problem.errors[0]
            return error(422, "invalid_request", f"{first['loc'][-1]}: {first['msg'].removeprefix('Value error, ')}")
        case HttpError():
            return error(problem.status_code, "invalid_request", str(problem))
        case Http404():
            return error(404, "not_found", "There is nothing here.")
    logger.error("%s failed", request.resolver_match and request.resolver_match.route, exc_info=problem)
    return error(500, "server_error", "Something went wrong in Transom. Its log has the details.")


def handle_errors(api: NinjaAPI) -> None:
    for kind in (Exception, Http404, HttpError, ValidationError, AuthenticationError):
        api.add_exception_handler(kind, respond_to)  # type: ignore[arg-type]


def explaining_methods(view: Callable[..., Any]) -> Callable[..., Any]:
    """Ninja answers a wrong method in plain text, and before any handler of errors is asked."""

    @wraps(view)
    def plain(request: HttpRequest, **ids: str) -> HttpResponse:
        return _explain_method(request, view(request, **ids))

    @wraps(view)
    async def waiting(request: HttpRequest, **ids: str) -> HttpResponse:
        return _explain_method(request, await view(request, **ids))

    return waiting if iscoroutinefunction(view) else plain


def _explain_method(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    if response.status_code != 405:
        return response
    explained = error(405, "method_not_allowed", f"This route takes {response['Allow']}, not {request.method}.")
    explained["Allow"] = response["Allow"]
    return explained


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith(("/api/", "/v1/")):
        return error(404, "not_found", "There is no such route. They are listed at /api/v1/docs.")
    return page_not_found(request, exception)
