"""A worker dies with a notification half delivered."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.operations.team import Load, assert_nothing_lost, metric
from tests.support.agents import Agents
from tests.support.server import eventually
from tests.support.services import query

RULE = """
from handoffs.models import Project
from handoffs.notifications.channels import new_secret
Project.objects.get().notification_rules.create(
    name="call", triggers="escalation.raised", channel="webhook", url="{url}", destination="test", secret=new_secret()
)
"""


@pytest.fixture
def webhook():
    """It leaves its first request unanswered."""
    received, ended = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(
                (self.headers["webhook-id"], json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            if len(received) == 1:
                ended.wait(120)
            else:
                self.send_response(204)
                self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/hook", received
        ended.set()
        listener.shutdown()


def test_a_worker_is_killed_in_the_middle_of_a_delivery(team, webhook):
    url, received = webhook
    (server,) = team.servers(1, TRANSOM_NOTIFY_PRIVATE_ADDRESSES="1")
    doomed, api = team.worker(), server.api("admin")
    server.run("shell", "--no-imports", "-c", RULE.format(url=url))
    eventually(lambda: metric(server, "transom_worker_up"))
    with Load([server], api) as load:
        escalation = Agents(api).escalate()
        eventually(lambda: received)
        doomed.kill()
        team.worker()
        load.progress()

    # The lease is ended by hand, as waiting it out would show nothing more.
    query(team.database, "UPDATE notifications_delivery SET due = 1 WHERE due IS NOT NULL")

    eventually(lambda: metric(server, "transom_undelivered_notifications") == 0)
    assert received == [received[0]] * 2
    assert escalation in json.dumps(received[0])
    assert_nothing_lost(server, load)
