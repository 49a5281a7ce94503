from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from dashboard.management.base import TransomCommand


class Command(TransomCommand):
    help = "Deliver notifications, apply retention and run large imports, in team mode"

    def handle(self, *arguments: Any, **options: Any) -> None:
        if not settings.REDIS_URL:
            raise CommandError("A worker needs REDIS_URL. Without it, transom serve does this work itself.")
        from dashboard.worker import check_settings, work

        try:
            check_settings()
        except ValueError as error:
            raise CommandError(error) from None
        connection.close()
        self.stdout.write("The worker has started.")
        self.stdout.flush()
        work()
