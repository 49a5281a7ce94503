from django.apps import AppConfig


class ProblemsConfig(AppConfig):
    name = "handoffs.problems"

    def ready(self) -> None:
        from handoffs.problems import pending  # noqa: F401  (connects its receivers)
