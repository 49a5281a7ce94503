"""The API, put together."""

from django.urls import URLPattern, URLResolver
from ninja import NinjaAPI, Swagger

from dashboard.api import (
    approval_rules,
    contracts,
    escalations,
    events,
    figures,
    heartbeat,
    hooks,
    imports,
    problems,
    records,
    reports,
    runs,
    traces,
)
from dashboard.api.auth import BearerToken
from dashboard.api.errors import explaining_methods, handle_errors
from dashboard.api.requests import QueryParser


class _Api(NinjaAPI):
    @property
    def urls(self) -> tuple[list[URLResolver | URLPattern], str, str]:
        patterns, app, namespace = super().urls
        for pattern in patterns:
            if isinstance(pattern, URLPattern):
                pattern.callback = explaining_methods(pattern.callback)
        return patterns, app, namespace


api = _Api(
    title="Transom",
    version="1",
    description="Send events, read runs and decide escalations. Agents can also send over the WebSocket /ws/v1/events.",
    auth=BearerToken(),
    parser=QueryParser(),
    docs=Swagger(settings={"validatorUrl": None}),
    docs_url="/api/v1/docs",
    openapi_url="/api/v1/openapi.json",
    urls_namespace="api",
)
handle_errors(api)
for module in (
    events,
    runs,
    problems,
    escalations,
    approval_rules,
    contracts,
    imports,
    records,
    hooks,
    figures,
    reports,
):
    api.add_router("/api/v1", module.router)
api.add_router("/v1", traces.router)
api.add_router("/v1", heartbeat.router)
api.add_router("/.well-known", approval_rules.keys_router)
