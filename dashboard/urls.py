from django.urls import include, path

from dashboard import links  # noqa: F401  (registers the `id` converter)
from dashboard.api import health
from dashboard.api.routes import api

project_pages = [
    path("", include("dashboard.runs.urls")),
    path("", include("dashboard.problems.urls")),
    path("", include("dashboard.inbox.urls")),
    path("", include("dashboard.approvals.urls")),
    path("", include("dashboard.contracts.urls")),
    path("", include("dashboard.imports.urls")),
    path("", include("dashboard.connecting.urls")),
    path("", include("dashboard.figures.urls")),
    path("", include("dashboard.postmortems.urls")),
    path("", include("dashboard.notifications.urls")),
    path("", include("dashboard.operations.urls")),
    path("", include("dashboard.demo.urls")),
]

urlpatterns = [
    path("healthz", health.healthz),
    path("metrics", health.metrics),
    # Before the API, whose root would hide the home page.
    path("", include("dashboard.accounts.urls")),
    path("", api.urls),
    path("p/<id:project>/", include(project_pages)),
]
handler404 = "dashboard.api.errors.not_found"
