from typing import Any

from django.contrib.auth.models import User
from django.core.management import CommandError, CommandParser

from dashboard.accounts import identities, second_factor, sign_in_audit
from dashboard.accounts.first_start import first_admin
from dashboard.accounts.sign_in_links import create_link
from dashboard.management.base import TransomCommand, operator


class Command(TransomCommand):
    help = "Print a one-time sign-in link"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username", nargs="?", help="by default, the admin that the first start created")
        parser.add_argument("--reset-second-factor", action="store_true", help="remove their app and recovery codes")
        parser.add_argument("--reset-sso", action="store_true", help="disconnect them from the OpenID provider")
        parser.add_argument("--bypass-sso", action="store_true", help="let them in for an hour without the provider")

    def handle(self, *arguments: Any, **options: Any) -> None:
        username, who = options["username"], operator().name
        user = User.objects.filter(username=username, is_active=True).first() if username else first_admin()
        if user is None:
            raise CommandError(f"There is no user named {username}." if username else "Run `transom serve` first.")
        if options["reset_second_factor"]:
            second_factor.remove(user, who)
        if options["reset_sso"]:
            identities.disconnect(user, who)
        bypass = ["It bypasses single sign-on."] if options["bypass_sso"] else []
        sign_in_audit.note(user, "made sign-in link", *bypass, who=who)
        self.stdout.write(create_link(user, options["bypass_sso"]))
