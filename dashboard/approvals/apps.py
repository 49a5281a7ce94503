from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "dashboard.approvals"

    def ready(self) -> None:
        from dashboard.approvals import rules, search  # noqa: F401  (connects their receivers)
