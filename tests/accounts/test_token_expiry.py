import io
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from websockets.exceptions import ConnectionClosed

from dashboard.management.commands import token
from handoffs.models import Token
from tests.support.agents import Agents, Api

PAGE = "/p/support/settings/tokens/"


def run(*words):
    command, printed = token.Command(), io.StringIO()
    command.migrates = False
    call_command(command, *words, "--project", "support", stdout=printed)
    return printed.getvalue()


def create(lifetime):
    return run("create", "--role", "agent", "--name", "desk", f"--expires-in={lifetime}").strip()


@pytest.mark.parametrize(("text", "seconds"), [("45", 45), ("30m", 1800), (" 12 H", 43_200), ("90d", 90 * 86_400)])
def test_the_command_takes_a_time(db, text, seconds):
    create(text)
    made = Token.objects.get()
    assert (made.expires_at - made.created_at).total_seconds() == pytest.approx(seconds, abs=10)
    assert f"(expires {made.expires_at:%Y-%m-%d}" in run("list")


@pytest.mark.parametrize("text", ["0", "-1d", "soon", "1.5d", "9999999999w", ""])
def test_any_other_makes_no_token(db, text):
    with pytest.raises(CommandError, match="such as"):
        create(text)
    assert not Token.objects.exists()


def test_a_token_from_the_page_shows_its_use_and_then_expires(signed_in, client, audited):
    admin = signed_in()
    page = admin.post(PAGE, {"name": "desk", "role": "agent", "expires_in": "7"}, follow=True)
    api, made = Api(client, re.search(r'id="secret">(.*?)<', page.text)[1]), Token.objects.get()
    assert round((made.expires_at - made.created_at) / timedelta(days=1)) == 7
    assert "Expires: " in audited("created token")[0][1]
    assert api.request("GET", "runs").status_code == 200
    assert Token.objects.get().last_used_at.isoformat() in admin.get(PAGE).text

    Token.objects.update(expires_at=timezone.now())
    assert api.request("GET", "runs").status_code == 401
    page = admin.get(PAGE).text
    assert "No tokens in force" in page and "Expired" in page and run("list") == ""


def test_expiry_ends_an_open_socket_and_a_long_poll(server):
    escalation = Agents(server.api()).escalate()
    words = ("token", "create", "--project", "default", "--role", "agent", "--name", "brief", "--expires-in", "8s")
    api = Api(server.http, server.run(*words).stdout.strip())
    with server.socket(api) as socket, ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.request, "GET", f"escalations/{escalation}?wait=60")
        with pytest.raises(ConnectionClosed, match="4401"):
            socket.recv(60)
        assert waiting.result().status_code == 401
