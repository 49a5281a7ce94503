from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "dashboard.accounts"

    def ready(self) -> None:
        from dashboard.accounts import audit  # noqa: F401  (connects its receivers)
