import email
import email.policy
import json
import re
import socket
import socketserver
import threading

import pytest
import requests

from handoffs.notifications import addresses, channels, deliveries
from handoffs.notifications.models import Trigger
from tests.support.server import ROOT

UNRULY = "<!channel> @everyone &lt;!here&gt; <@U1> [pay](https://elsewhere.test)\r\nBcc: x@elsewhere.test\u202e\x00"


def assert_inert(text):
    ours = text.replace("https://transom.test/", "")
    assert "everyone" in ours
    assert not [each for each in ("@", "<", "&lt;", "&amp;lt;", "](", "://", "\nBcc", "\u202e") if each in ours]


@pytest.fixture
def unruly(after, agents):
    def ask():
        agents.send("run.started", name=UNRULY)
        agents.send("escalation.raised", None, "@here", escalationId="@all <!channel>", question=UNRULY)
        after(0)

    return ask


@pytest.fixture
def mailbox():
    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"RCPT"):
                    server.recipients.append(line.decode().partition(":")[2].strip())
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    raw = b"".join(iter(self.rfile.readline, b".\r\n"))
                    server.letters.append(email.message_from_bytes(raw, policy=email.policy.default))
                self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Smtp) as server:
        server.letters, server.recipients = [], []
        server.url = f"mailto://127.0.0.1:{server.server_address[1]}?from=transom@example.com&to=ops@example.com"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_agents_text_mentions_nobody_in_mattermost(add_rule, receiver, unruly):
    add_rule(Trigger.RAISED, url=f"mmost://127.0.0.1:{receiver.port}/token")
    unruly()
    assert_inert(receiver.heard[0].json["text"])


def test_agents_text_mentions_nobody_in_slack(add_rule, receiver, unruly, monkeypatch):
    sent = []

    def answer(adapter, request, **options):
        sent.append(json.loads(request.body))
        reply = requests.Response()
        reply.status_code, reply._content = 200, b"ok"
        return reply

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)
    rule = add_rule(Trigger.RAISED, url="https://hooks.slack.com/services/T000/B000/secret")
    unruly()

    assert channels.describe("apprise", rule.url) == "Slack"
    (attachment,) = sent[0]["attachments"]
    assert attachment["title"] == "Needs approval in support"
    assert_inert(attachment["text"])
    assert rule.deliveries.get().state == "sent"


def test_agents_text_adds_no_header_to_an_email(add_rule, mailbox, unruly):
    add_rule(Trigger.RAISED, url=mailbox.url)
    unruly()

    (letter,) = mailbox.letters
    assert mailbox.recipients == ["<ops@example.com>"]
    assert letter["Subject"] == "Needs approval in support" and "elsewhere" not in str(letter.items())
    assert_inert(letter.get_body(["plain"]).get_content())


@pytest.mark.parametrize("url", ["http://{}/hook", "json://{}/hook", "json://{}/hook?redirect=yes"])
def test_a_redirect_is_a_failure_and_is_not_followed(add_rule, receiver, url):
    receiver.replies = [(307, {"Location": receiver.url + "/elsewhere"})]
    delivery = deliveries.send_test(add_rule(url=url.format(f"127.0.0.1:{receiver.port}")), "https://transom.test/")
    assert "307" in delivery.error
    assert [each.path for each in receiver.heard] == ["/hook"]


@pytest.mark.parametrize(("channel", "scheme"), [("webhook", "http"), ("apprise", "json")])
def test_a_name_that_turns_private_after_it_was_saved_is_refused(add_rule, receiver, names, settings, channel, scheme):
    rule = add_rule(url=f"{scheme}://hooks.test:{receiver.port}/hook")
    settings.TRANSOM_NOTIFY_PRIVATE_ADDRESSES = False
    assert channels.describe(channel, rule.url)

    names.add("hooks.test")
    assert "hooks.test is a private address" in deliveries.send_test(rule, "").error
    with pytest.raises(channels.Undeliverable, match="private address"):
        channels.describe(channel, rule.url)
    assert receiver.heard == []

    settings.TRANSOM_NOTIFY_PRIVATE_ADDRESSES = True
    assert deliveries.send_test(rule, "").state == "sent" and len(receiver.heard) == 1


def test_a_private_mail_server_is_refused_too(add_rule, mailbox, settings):
    rule = add_rule(url=mailbox.url)
    settings.TRANSOM_NOTIFY_PRIVATE_ADDRESSES = False
    assert "private address" in deliveries.send_test(rule, "").error
    assert mailbox.letters == []


def test_the_check_leaves_the_servers_other_connections_alone():
    found = []
    with addresses.public_only():
        other = threading.Thread(target=lambda: found.extend(socket.getaddrinfo("127.0.0.1", None)))
        other.start()
        other.join()
    assert found and socket.getaddrinfo("127.0.0.1", None)


def test_which_addresses_are_public():
    private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 100.64.0.1 169.254.0.1 224.0.0.1 :: ::1 fe80::1%1"
    private += " fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert [each for each in private.split() if addresses.is_public(each)] == []
    assert all(map(addresses.is_public, ["11.0.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"]))


@pytest.mark.parametrize(
    ("channel", "url", "reason"),
    [
        ("webhook", "ftp://hooks.test/", "http or https"),
        ("webhook", "http://hooks.test:port/", "http or https"),
        ("apprise", "pigeon://loft", "cannot read"),
        ("apprise", "rsyslog://hooks.test", "only services over HTTP and SMTP"),
        ("apprise", "slack://T000/B000/secret?blocks=yes&Templ%61te=layout.json", "read a file"),
    ],
)
def test_a_url_that_cannot_work_is_explained(channel, url, reason):
    with pytest.raises(channels.Undeliverable, match=reason):
        channels.describe(channel, url)


def test_the_urls_in_the_manual_are_understood():
    manual = (ROOT / "docs/guides/notifications.md").read_text()
    urls = re.findall(r"^\| ([\w-]+) \| `(\w+://.+)` \|$", manual, re.MULTILINE)
    assert [channels.describe("apprise", url).lower() for _, url in urls] == [name.lower() for name, _ in urls] != []
