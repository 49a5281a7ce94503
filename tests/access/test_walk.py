"""Every URL and socket, as a stranger, as each role and as the admin of another project.

The routes come from the resolvers, so a new one is walked without being listed. `policy.py` says what is expected.
"""

import json
import re
from urllib.parse import urlsplit

import pytest
from asgiref.sync import async_to_sync
from channels.testing import WebsocketCommunicator
from django.conf import settings
from django.test import Client
from django.urls import URLResolver, get_resolver

from dashboard import asgi
from dashboard.live.feeds import PAGES
from handoffs.models import Role
from handoffs.store.writer import writer
from tests.access import policy
from tests.access.world import SECRET, Tenant, World

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.filterwarnings("ignore:StreamingHttpResponse must")]

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
PAGE_METHODS = ("GET", "POST", "DELETE")  # A view tells no more apart than these, and pages are slow to render.
BODY = {"role": "admin", "decision": "approve", "verdict": "PASS", "action": "pause", "event": "run.finished"}
DECLARE = "If that is meant, declare it in tests/access/policy.py."


def discover(patterns, prefix=""):
    for each in patterns:
        route = prefix + re.sub(r"<\w+:", "<", str(each.pattern))
        if isinstance(each, URLResolver):
            yield from discover(each.url_patterns, route)
        else:
            yield route, each.callback


# Of two with one spelling, the first is the one that answers.
ROUTES = dict(reversed(list(discover(get_resolver().url_patterns))))
SOCKETS = dict(discover(asgi.socket_urls))


def ask(client, method, url, token=None):
    if token or not url.startswith("/p/"):
        body, kind = json.dumps(BODY), "application/json"
    else:
        body, kind = "&".join(map("=".join, BODY.items())), "application/x-www-form-urlencoded"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    reply = client.generic(method, url, "" if method == "GET" else body, kind, headers=headers)
    reply.said = b"".join(reply).decode(errors="replace")
    return reply


def asks_to_sign_in(reply):
    return reply.status_code == 302 and urlsplit(reply.url).path == settings.LOGIN_URL


class Walk:
    def __init__(self):
        self.ours, self.theirs = World(), Tenant()
        self.stranger = Client(raise_request_exception=False)
        self.problems = []

    def expect(self, holds, who, reply, wanted):
        if not holds:
            method = reply.request["REQUEST_METHOD"]
            self.problems.append(f"{method} /{self.route} as {who} gave {reply.status_code}: {wanted}")

    def visit(self, route, view):
        if unknown := set(re.findall(r"<(\w+)>", route)) - self.ours.examples.keys():
            self.problems.append(
                f"/{route} takes {unknown}. Add such an object to `examples` in tests/access/world.py."
            )
            return
        self.route, self.url = route, self.ours.url(route)
        before = self.ours.contents()
        if route in policy.PUBLIC:
            allowed = self.public()
        elif hasattr(view, "role"):
            allowed = self.page(view.role)
        elif hasattr(view, "personal"):
            allowed = self.personal()
        elif view.__module__.startswith("ninja."):
            allowed = self.api()
        else:
            self.problems.append(f"/{route} has neither @project_page nor @personal_page. {DECLARE}")
            return
        if changed := [table for table, rows in self.ours.contents().items() if rows != before[table]]:
            self.problems.append(f"/{route} changed {changed} on a read, or for someone who may not write")
        self.let_in(allowed)
        if self.ours.contents() != before:
            self.ours = World()

    def public(self):
        for method in METHODS:
            reply = ask(self.stranger, method, self.url)
            self.expect(reply.status_code < 500 and SECRET not in reply.said, "a stranger", reply, "it tells too much")
        return []

    def personal(self):
        for method in METHODS:
            reply = ask(self.stranger, method, self.url)
            self.expect(asks_to_sign_in(reply), "a stranger", reply, "it must ask them to sign in")
            reply = ask(self.theirs.people["admin"], method, self.url)
            told = self.ours.project.name in reply.said + reply.get("Location", "")
            self.expect(reply.status_code < 500 and not told, "an outsider", reply, "it names our project")
        return []

    def page(self, reader):
        if self.route.startswith(policy.ADMIN_READS):
            reader = Role.ADMIN
        outsider = self.theirs.people["admin"]
        for method in PAGE_METHODS:
            for who, token in (("a stranger", None), ("a token", self.ours.tokens["admin"])):
                reply = ask(self.stranger, method, self.url, token)
                self.expect(
                    asks_to_sign_in(reply) or reply.status_code == 405, who, reply, "it must ask them to sign in"
                )
            reply = ask(outsider, method, self.url)
            self.expect(reply.status_code in (404, 405), "an outsider", reply, "it must be 404")
            self.keeps_apart(ask(outsider, method, self.ours.url(self.route, project=self.theirs.project.name)))

        forged = Client(enforce_csrf_checks=True)
        forged.cookies = self.ours.people["admin"].cookies
        reply = ask(forged, "POST", self.url)
        self.expect(reply.status_code == 403, "an admin with no CSRF token", reply, "it must be 403")
        return self.roles({role: (client, None) for role, client in self.ours.people.items()}, reader)

    def api(self):
        strangers = {
            "a stranger": (self.stranger, None),
            "an unknown token": (self.stranger, "trn_unknown"),
            "a session": (self.ours.people["admin"], None),
        }
        for method in METHODS:
            for who, (client, token) in strangers.items():
                reply = ask(client, method, self.url, token)
                self.expect(reply.status_code in (401, 405), who, reply, f"it must be 401. {DECLARE}")
            self.keeps_apart(ask(self.stranger, method, self.url, self.theirs.tokens["admin"]))
        return self.roles({role: (self.stranger, token) for role, token in self.ours.tokens.items()}, Role.VIEWER)

    def keeps_apart(self, reply):
        """An admin of another project asked, in that project, for one of our objects."""
        self.expect(reply.status_code < 500 and SECRET not in reply.said, "an outsider", reply, "it shows our data")
        if "_id>" in self.route:
            self.expect(reply.status_code in (404, 405), "an outsider", reply, "another project's object must be 404")

    def roles(self, callers, reader):
        """Make the requests that must change nothing, and return the rest."""
        least, writes = Role(policy.WRITERS.get(self.route, "admin")), []
        self.found = False
        for role, (client, token) in callers.items():
            for method in METHODS if token else PAGE_METHODS:
                may = Role(role).covers(reader) and (method == "GET" or Role(role).covers(least))
                if may and method != "GET" and role != "viewer":
                    writes.append((role, client, method, token))
                    continue
                reply = ask(client, method, self.url, token)
                if may:
                    self.admitted(role, reply)
                else:
                    # A page that looks at neither the method nor the body has only been read.
                    only_read = Role(role).covers(reader) and not token and not reply.wsgi_request._read_started
                    refused = reply.status_code in (403, 405) or (only_read and reply.status_code == 200)
                    self.expect(refused, role, reply, f"it must be 403. {DECLARE}")
        return writes

    def let_in(self, writes):
        for role, client, method, token in writes:
            self.admitted(role, ask(client, method, self.url, token))
        if writes and not self.found and self.route not in policy.NEEDS_NO_EXAMPLE:
            self.problems.append(
                f"/{self.route} is 404 for everyone, so nothing was tested. Give it an object in tests/access/world.py."
            )

    def admitted(self, role, reply):
        self.found |= reply.status_code not in (404, 405)
        welcome = reply.status_code not in (401, 403) and reply.status_code < 500 and not asks_to_sign_in(reply)
        self.expect(welcome, role, reply, "that role must be served")

    def open_socket(self, url, person=None, token=None, origin="http://testserver", frame=None):
        """The first thing that the socket says, or None if it turns the caller away."""
        headers = {"host": "testserver", "origin": origin, "authorization": f"Bearer {token}" if token else ""}
        if person:
            headers["cookie"] = f"{settings.SESSION_COOKIE_NAME}={person.session.session_key}"

        async def talk():
            socket = WebsocketCommunicator(
                asgi.application, url, [(k.encode(), v.encode()) for k, v in headers.items()]
            )
            socket.scope["raw_path"] = socket.scope["path"].encode()
            try:
                if not (await socket.connect(60))[0]:
                    return None
                if frame:
                    await socket.send_json_to(frame)
                return (await socket.receive_output(60)).get("text")
            finally:
                await socket.disconnect(timeout=60)

        return async_to_sync(talk)()

    def check_socket(self, holds, url, wanted):
        if not holds:
            self.problems.append(f"{url}: {wanted}")

    def agent_socket(self, route):
        url, frame = self.ours.url(route), {"event": "message.posted", "details": {"text": "Hello"}}
        for who in ({}, {"token": "trn_unknown"}, {"person": self.ours.people["admin"]}):
            self.check_socket(self.open_socket(url, frame=frame, **who) is None, route, f"it let in {list(who)}")
        for role, token in [*self.ours.tokens.items(), ("outsider", self.theirs.tokens["admin"])]:
            before = self.ours.contents()
            answer = json.loads(self.open_socket(url, token=token, frame=frame))
            stored = self.ours.contents() != before
            self.check_socket(stored == (role in ("agent", "admin")), route, f"{role} was answered {answer}")

    def page_socket(self, route):
        admin, outsider = self.ours.people["admin"], self.theirs.people["admin"]
        unwelcome = {
            "a stranger": {},
            "a token": {"token": self.ours.tokens["admin"]},
            "an outsider": {"person": outsider},
            "another site's page": {"person": admin, "origin": "http://testserver:8001"},
        }
        for name, page in PAGES.items():
            named = route.replace("<page>", name)
            url = self.ours.url(named)
            for who, how in unwelcome.items():
                self.check_socket(self.open_socket(url, **how) is None, named, f"it let in {who}")
            for role, person in self.ours.people.items():
                served = self.open_socket(url, person) is not None
                self.check_socket(served == Role(role).covers(page.role), named, f"served is {served} for {role}")
            said = self.open_socket(self.ours.url(named, project=self.theirs.project.name), outsider)
            self.check_socket(SECRET not in (said or ""), named, "it shows our data in another project")


def test_every_url_and_socket_admits_only_whom_it_should(request):
    walk = Walk()
    for route, view in ROUTES.items():
        walk.visit(route, view)
    ways = {"ws/v1/events": walk.agent_socket, "ws/p/<project>/<page>/": walk.page_socket}
    writer.start()  # A socket cannot write from its event loop.
    request.addfinalizer(writer.stop)
    for route in SOCKETS:
        assert route in ways, f"The socket /{route} is new. Say here who may open it."
        ways[route](route)

    assert not walk.problems, "\n".join(["", *walk.problems])


def test_the_policy_names_only_routes_that_exist():
    assert {*policy.PUBLIC, *policy.WRITERS, *policy.NEEDS_NO_EXAMPLE} - ROUTES.keys() == set()
    assert all(any(route.startswith(prefix) for route in ROUTES) for prefix in policy.ADMIN_READS)
