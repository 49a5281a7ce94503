from typing import Any

from django.core.management import CommandParser

from dashboard.approvals import proofs
from dashboard.approvals.models import ProofKey
from dashboard.management.base import TransomCommand, name, operator


class Command(TransomCommand):
    help = "List, rotate or revoke the keys that sign approvals"

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(required=True, dest="action")
        actions.add_parser("list", help="list the published keys, newest first")
        actions.add_parser("rotate", help="sign with a new key from now on; earlier proofs still verify")
        revoke = actions.add_parser("revoke", help="stop publishing a retired key; its proofs no longer verify")
        revoke.add_argument("kid", type=name, help="its id, as `list` shows it")

    def handle(self, *arguments: Any, **options: Any) -> None:
        if options["action"] == "rotate":
            self.stdout.write(f"Approvals are now signed with the key {proofs.rotate_key(operator().name).kid}.")
        elif options["action"] == "revoke":
            proofs.revoke_key(options["kid"], operator().name)
            self.stdout.write(f"Revoked the key {options['kid']}.")
        else:
            proofs.signing_key()
            for key in ProofKey.objects.order_by("-pk"):
                self.stdout.write(
                    f"{key.kid}  {key.created_at:%Y-%m-%dT%H:%MZ}  {'in use' if key.signs else 'retired'}"
                )
