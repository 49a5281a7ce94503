import json
import socket
from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.db import connection

from dashboard.accounts.first_start import FIRST_PROJECT, first_admin, set_up
from dashboard.accounts.sessions import identities_of
from dashboard.accounts.sign_in_links import create_link
from dashboard.links import link, public_url
from dashboard.management.base import TransomCommand, alone
from dashboard.management.loading import without_collecting, without_unused_protocols
from dashboard.server import memory, open_files

_EVERYWHERE = ("0.0.0.0", "::")
_FIRST_EVENT = {
    "event": "packet.created",
    "runId": "hello",
    "packetId": "hello-1",
    "actor": "planner",
    "details": {"target": "coder", "objective": "Add CSV export", "expectedOutput": "A pull request"},
}


class Command(TransomCommand):
    help = "Migrate, then serve"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", default=8000, type=int)
        parser.add_argument("--demo", action="store_true", help="play a scripted run in a project of its own")

    def handle(self, *arguments: Any, **options: Any) -> None:
        memory.share_arenas()
        # Importing these starts Twisted's reactor and loads every view, which no other command should pay for.
        with without_collecting(), without_unused_protocols():
            from dashboard.api.heartbeat import hear_if_usual
            from dashboard.asgi import application
            from dashboard.jobs import schedule
            from dashboard.server import daphne_limits

            if settings.REDIS_URL:
                import_module("channels_redis.pubsub")

        host = options["host"]
        listener = _listen(host, options["port"])
        shown = "127.0.0.1" if host in _EVERYWHERE else f"[{host}]" if ":" in host else host
        settings.ALLOWED_HOSTS.append("*" if host in _EVERYWHERE and not settings.TRANSOM_URL else shown)
        (settings.TRANSOM_DATA_DIR / "address").write_text(f"http://{shown}:{listener.getsockname()[1]}")
        with alone():
            token = set_up()
        self._welcome(token)
        with schedule.running():
            if options["demo"]:
                from dashboard.demo.player import start_demo

                start_demo()
            connection.close()
            open_files.raise_limit()
            daphne_limits.serve(application, listener, hear_if_usual)

    def _welcome(self, token: str | None) -> None:
        lines = [f"Transom is at {public_url()} and keeps its data in {settings.TRANSOM_DATA_DIR}"]
        admin = first_admin()
        if admin and not admin.has_usable_password() and not identities_of(admin).exists():
            lines += ["", f"Sign in as {admin.username} (the link works once):", f"  {create_link(admin)}"]
        if token:
            request = f"-H 'Authorization: Bearer {token}' --data '{json.dumps(_FIRST_EVENT)}'"
            lines += ["", f'Send a first handoff to the project "{FIRST_PROJECT}" (this token is shown only now):']
            lines += [f"  curl -sS -w '\\n' {public_url()}/api/v1/events {request}"]
            lines += [f"Then see it at {public_url()}{link('run', FIRST_PROJECT, _FIRST_EVENT['runId'])}"]
        self.stdout.write("\n".join(lines) + "\n\n")
        self.stdout.flush()


def _listen(host: str, port: int) -> socket.socket:
    """Bound before anything is created, so that a taken port does not swallow the first start's token."""
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host} port {port}: {error}. Choose another with --port.") from None
