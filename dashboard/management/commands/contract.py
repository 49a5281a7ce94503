from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from dashboard.accounts.first_start import FIRST_PROJECT
from dashboard.management.base import TransomCommand, name, operator
from handoffs.actions.contracts import all_contracts, store_contracts
from handoffs.formats.contract_files import MAX_BYTES, read_contracts
from handoffs.models import Project
from handoffs.protocol.contracts import Contract
from handoffs.protocol.refusals import Refused


class Command(TransomCommand):
    help = "Store contracts from YAML or JSON files"

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(required=True, dest="action")
        apply = actions.add_parser("apply", help="store every contract in the files, or none if one is at fault")
        apply.add_argument("files", nargs="+", type=Path, metavar="FILE")
        apply.add_argument("--project", default=FIRST_PROJECT, type=name, help="created if need be")

    def handle(self, *arguments: Any, **options: Any) -> None:
        contracts = [contract for path in options["files"] for contract in _read(path)]
        project, created = Project.objects.get_or_create(name=options["project"])
        if created:
            self.stdout.write(f"Created the project {project.name}")
        for contract, is_new in zip(contracts, store_contracts(project.pk, contracts, operator()), strict=True):
            self.stdout.write(f"{contract.ref}: {'stored' if is_new else 'unchanged'}")
        applied = {contract.ref for contract in contracts}
        in_force = {contract.name: contract for contract in all_contracts(project.pk)}
        for newest in (in_force[each] for each in sorted({contract.name for contract in contracts})):
            if newest.ref not in applied:
                self.stderr.write(f"{newest.ref} stays in force. To roll back, apply the text under a higher version.")


def _read(path: Path) -> list[Contract]:
    try:
        with path.open("rb") as file:
            return read_contracts(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}. Nothing was stored.") from None
    except Refused as refusal:
        raise CommandError(f"{path}: {refusal.message}\nNothing was stored.") from None
