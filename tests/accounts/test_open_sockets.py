"""Access that ends takes open sockets with it, on a real server."""

import re
import sys
import uuid

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.agents import Api
from tests.support.server import ROOT, Server

PASSWORD = "a long enough phrase"
# With the periodic check put off for an hour, only an announcement can close a socket.
LAUNCHER = """
import os, django
os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
django.setup()
import dashboard.live.base_socket, dashboard.cli
dashboard.live.base_socket.RECHECK_SECONDS = 3600
dashboard.cli.main()
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    started = Server(tmp_path_factory.mktemp("server"), PYTHONPATH=str(ROOT))
    started.command = [sys.executable, "-c", LAUNCHER]
    yield started.start()
    started.kill()


class Person:
    def __init__(self, server):
        self.server = server
        self.http = httpx.Client(base_url=server.url, timeout=90, trust_env=False, follow_redirects=True)

    def submit(self, url, **fields):
        self.http.get("/sign-in/")
        reply = self.http.post(url, data={"csrfmiddlewaretoken": self.http.cookies["transom_csrf"], **fields})
        assert reply.status_code == 200, reply.text
        return reply.text

    def action(self, tab, name, verb):
        """Where the button in a named row of a settings page posts to."""
        page = self.http.get(f"/p/default/settings/{tab}/").text
        return re.search(rf'<bdi>{name}</bdi>.*?action="([^"]*/{verb}/)"', page, re.DOTALL)[1]

    def watch(self):
        cookie = {"Cookie": f"transom_session={self.http.cookies['transom_session']}"}
        url = f"ws://127.0.0.1:{self.server.port}/ws/p/default/runs/"
        return connect(url, origin=self.server.url, additional_headers=cookie, proxy=None, open_timeout=60)


def secret_on(page):
    return re.search(r'id="secret">(.*?)<', page)[1]


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        for _ in range(5):  # A rendering or a heartbeat may be on its way.
            socket.recv(30)
    return closed.value.rcvd.code


@pytest.fixture(scope="module")
def admin(server):
    person = Person(server)
    person.http.get(server.sign_in_link())
    return person


@pytest.fixture
def member(server, admin):
    person = Person(server)
    person.name = f"approver-{uuid.uuid4().hex[:6]}"
    url = secret_on(admin.submit("/p/default/settings/members/", invitee="a colleague", role="approver"))
    person.submit(url, username=person.name, password1=PASSWORD, password2=PASSWORD)
    return person


def test_revoking_a_token_closes_its_socket_and_no_other(server, admin):
    doomed, spared = (
        Api(server.http, secret_on(admin.submit("/p/default/settings/tokens/", name=name, role="agent")))
        for name in ("doomed", "spared")
    )
    with server.socket(doomed) as first, server.socket(spared) as second:
        admin.submit(admin.action("tokens", "doomed", "revoke"))

        assert close_code(first) == 4401
        second.send('{"event": "run.started", "runId": "r1"}')
        assert '"accepted":1' in second.recv(30)


@pytest.mark.parametrize(("verb", "code"), [("remove", 4401), ("role", 4409)])
def test_removing_or_demoting_a_member_closes_their_page(admin, member, verb, code):
    with member.watch() as socket:
        socket.recv(30)
        admin.submit(admin.action("members", member.name, verb), role="viewer")
        assert close_code(socket) == code


def test_signing_out_closes_the_other_tabs(member):
    with member.watch() as socket:
        socket.recv(30)
        member.submit("/sign-out/")
        assert close_code(socket) == 4401


def test_a_new_password_closes_the_pages_of_other_browsers(server, member):
    elsewhere = Person(server)
    elsewhere.submit("/sign-in/", username=member.name, password=PASSWORD)
    with elsewhere.watch() as socket:
        socket.recv(30)
        member.submit("/account/", current=PASSWORD, new_password1="another phrase", new_password2="another phrase")
        assert close_code(socket) == 4401
