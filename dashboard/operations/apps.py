import os
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.core import checks


class OperationsConfig(AppConfig):
    name = "dashboard.operations"

    def ready(self) -> None:
        checks.register(_check_team_mode, deploy=True)


def _check_team_mode(**options: Any) -> list[checks.CheckMessage]:
    problems: list[checks.CheckMessage] = []
    if "postgresql" in settings.DATABASES["default"]["ENGINE"] and not os.environ.get("TRANSOM_SECRET_KEY"):
        message = "TRANSOM_SECRET_KEY is not set, so a sign-in on one server will not hold on another."
        problems.append(checks.Warning(message, id="transom.W001"))
    if not settings.TRANSOM_URL.startswith("https://"):
        message = "TRANSOM_URL is not an https address. Setting it to one switches on secure cookies and HSTS."
        problems.append(checks.Warning(message, id="transom.W002"))
    return problems
