from typing import Any

from django.contrib.auth.models import User
from django.core.management import CommandError, CommandParser

from dashboard.accounts.first_start import first_admin
from dashboard.accounts.sign_in_links import create_link
from dashboard.management.base import TransomCommand


class Command(TransomCommand):
    help = "Print a one-time sign-in link"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username", nargs="?", help="by default, the admin that the first start created")

    def handle(self, *arguments: Any, **options: Any) -> None:
        username = options["username"]
        user = User.objects.filter(username=username, is_active=True).first() if username else first_admin()
        if user is None:
            raise CommandError(f"There is no user named {username}." if username else "Run `transom serve` first.")
        self.stdout.write(create_link(user))
