from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "handoffs.notifications"

    def ready(self) -> None:
        from handoffs.notifications import outbox  # noqa: F401  (connects its receiver)
