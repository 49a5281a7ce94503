import re
from argparse import ArgumentTypeError
from datetime import timedelta
from typing import Any

from django.core.management import CommandError, CommandParser

from dashboard.accounts import tokens
from dashboard.management.base import TransomCommand, name, operator
from handoffs.actions.tokens import tokens_in_force
from handoffs.models import Project, Role

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LONGEST = timedelta(days=36_500)


def _duration(text: str) -> timedelta:
    if match := re.fullmatch(r"(\d{1,10}) *([smhdw]?)", text.strip().lower()):
        unit = timedelta(**{_UNITS[match[2] or "s"]: 1})
        if 0 < int(match[1]) <= _LONGEST / unit:
            return int(match[1]) * unit
    raise ArgumentTypeError("must be a time from a second to 100 years, such as 45s, 30m, 12h, 90d or 2w")


class Command(TransomCommand):
    help = "Create, list or revoke a project's tokens"

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(required=True, dest="action")
        create = actions.add_parser("create", help="print a new token")
        create.add_argument("--project", required=True, type=name, help="created if need be")
        create.add_argument("--role", required=True, choices=Role.values, type=str.lower)
        create.add_argument("--name", required=True, type=name, help="decisions made with it are by this name")
        create.add_argument("--agent", type=name, help="the only agent that it may speak as")
        create.add_argument("--expires-in", type=_duration, help="such as 12h or 90d; by default it never does")
        actions.add_parser("list", help="list the tokens in force").add_argument("--project", required=True, type=name)
        revoke = actions.add_parser("revoke", help="revoke one token")
        revoke.add_argument("--project", required=True, type=name)
        revoke.add_argument("which", type=name, help="its name, or its first characters as `list` shows them")

    def handle(self, *arguments: Any, **options: Any) -> None:
        if options["action"] == "create":
            project, _ = Project.objects.get_or_create(name=options["project"])
            role, agent = Role(options["role"]), options["agent"] or ""
            secret = tokens.issue(
                project, operator().name, role, options["name"], agent, expires_in=options["expires_in"]
            )
            self.stdout.write(secret)
            return
        found = Project.objects.filter(name=options["project"]).first()
        if found is None:
            raise CommandError(f"There is no project named {options['project']}.")
        in_force = tokens_in_force().filter(project=found).order_by("pk")
        if options["action"] == "list":
            for token in in_force:
                used = f"{token.last_used_at:%Y-%m-%dT%H:%MZ}" if token.last_used_at else "never used"
                until = f"  (expires {token.expires_at:%Y-%m-%dT%H:%MZ})" if token.expires_at else ""
                self.stdout.write(f"{token.hint}  {token.role:<8}  {used:<17}  {token.name}{until}")
            return
        meant = [token for token in in_force if options["which"] in (token.name, token.hint)]
        if len(meant) != 1:
            raise CommandError(f"{len(meant)} tokens in force match that. Give one's start, as `token list` shows it.")
        tokens.revoke(meant[0], operator().name)
        self.stdout.write(f"Revoked {meant[0].name} ({meant[0].hint}).")
