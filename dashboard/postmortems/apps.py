from django.apps import AppConfig


class PostMortemsConfig(AppConfig):
    name = "dashboard.postmortems"

    def ready(self) -> None:
        from dashboard.postmortems import successors  # noqa: F401  (connects its receiver)
