"""Servers on loopback to be notified, and a resolver that knows no other address."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from dashboard.notifications.jobs import deliver_notifications
from handoffs.notifications import addresses, channels, deliveries
from handoffs.notifications.models import Rule, Trigger


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The names that resolve, each to loopback. Any other fails, so no test can leave the machine."""
    known, real = {"127.0.0.1"}, addresses.resolve

    def resolve(host, *arguments, **options):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(addresses, "resolve", resolve)
    monkeypatch.setenv("no_proxy", "*")
    return known


@pytest.fixture
def receiver():
    """Keeps each request in `heard`, and gives the (status, headers) in `replies` before it gives 200."""
    state = SimpleNamespace(heard=[], replies=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            message = json.loads(body or "null")
            state.heard.append(SimpleNamespace(path=self.path, headers=dict(self.headers), body=body, json=message))
            status, headers = state.replies.pop(0) if state.replies else (200, {})
            self.send_response(status)
            for name, value in {**headers, "content-length": "0"}.items():
                self.send_header(name, value)
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.port = server.server_port
        state.url = f"http://127.0.0.1:{state.port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        server.shutdown()


@pytest.fixture
def add_rule(project, receiver, settings):
    settings.TRANSOM_NOTIFY_PRIVATE_ADDRESSES = True
    settings.TRANSOM_URL = "https://transom.test"

    def add(*triggers, url=receiver.url, project=project):
        channel = "webhook" if url.startswith("http:") else "apprise"
        return project.notification_rules.create(
            name=f"rule {Rule.objects.count()}",
            triggers=" ".join(triggers or Trigger.values),
            channel=channel,
            url=url,
            destination="the receiver",
            secret=channels.new_secret(),
        )

    return add


@pytest.fixture
def after(clock, transactional_db):
    """Lets so many seconds pass, and runs the job until it is idle. Its threads see only what is committed."""

    def wait(seconds):
        clock.advance(seconds)
        while deliver_notifications(clock.now()) or deliveries.senders:
            for thread in deliveries.senders.values():
                thread.join()

    return wait
