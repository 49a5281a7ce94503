from typing import Any

from django.core.management import CommandParser

from dashboard.management.base import TransomCommand, name
from handoffs.models import Project, Role
from handoffs.tokens import create_token


class Command(TransomCommand):
    help = "Create a token for a project"

    def add_arguments(self, parser: CommandParser) -> None:
        create = parser.add_subparsers(required=True, dest="action").add_parser("create", help="print a new token")
        create.add_argument("--project", required=True, type=name, help="created if need be")
        create.add_argument("--role", required=True, choices=Role.values, type=str.lower)
        create.add_argument("--name", required=True, type=name, help="decisions made with it are by this name")
        create.add_argument("--agent", type=name, help="the only agent that it may speak as")

    def handle(self, *arguments: Any, **options: Any) -> None:
        project, _ = Project.objects.get_or_create(name=options["project"])
        self.stdout.write(create_token(project, Role(options["role"]), options["name"], options["agent"] or "")[1])
