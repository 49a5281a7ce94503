"""Settings, logs, metrics and a TLS proxy."""

import json
import logging
import platform
import re
import sqlite3
import ssl
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import httpx
import pytest
from django.db import OperationalError
from django.utils import timezone
from websockets.sync.client import connect

from dashboard.operations import heartbeats
from dashboard.operations.models import Pulse
from dashboard.server.logs import Formatter
from tests.operations.team import metric
from tests.support.agents import Agents, Api
from tests.support.server import ROOT, Server, eventually, free_port
from tests.support.services import is_listening, program

MANUAL = (ROOT / "docs/guides/operations.md").read_text()
SETTINGS = (ROOT / "docs/reference/settings.md").read_text()


def test_the_manual_covers_every_setting():
    source = (ROOT / "dashboard/settings.py").read_text()
    limits = re.findall(r"^    (\w+): int = ", (ROOT / "handoffs/protocol/refusals.py").read_text(), re.M)
    names = {*re.findall(r'\(\s*"([A-Z]+_[A-Z_]+)"', source), *(f"TRANSOM_MAX_{each.upper()}" for each in limits)}

    assert len(names) > 15
    assert {name for name in names if f"| `{name}`" not in SETTINGS} == {"HTTP_X_FORWARDED_PROTO"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TRANSOM_MAX_ITEM_BYTES", "8MB"),
        ("DATABASE_URL", "mysql://u:hunter2@db/x"),
        ("TRANSOM_URL", "https://a.test/b"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, name, value):
    done = Server(tmp_path, **{"DATABASE_URL": "", name: value}).run("check", check=False)

    assert done.returncode == 1
    assert done.stderr.startswith(f"transom: {name} must")
    assert "hunter2" not in done.stderr


def test_the_settings_page_warns_only_while_a_worker_is_expected_and_missing(signed_in, settings):
    admin = signed_in()

    def warns():
        return "No worker is alive" in admin.get("/p/support/settings/").text

    settings.REDIS_URL = ""
    assert not warns()
    settings.REDIS_URL = "redis://127.0.0.1:1/0"
    assert warns()
    heartbeats.note_worker(0)
    assert not warns()
    Pulse.objects.update(seen=timezone.now() - timedelta(minutes=1))
    assert warns()


def logged(error):
    try:
        raise error
    except Exception:
        record = logging.LogRecord("handoffs", logging.ERROR, "", 0, "It failed: %s", (error,), sys.exc_info())
    return Formatter(as_json=True).format(record)


def test_an_error_is_logged_without_the_value_that_caused_it():
    line = logged(ValueError("not a card: 4111-1111"))

    assert "4111" not in line
    assert json.loads(line)["stack"][-1] == "ValueError"
    assert "disk is full" in logged(OperationalError("database or disk is full"))
    assert "hunter2" not in logged(OSError("redis://:hunter2@cache:6379 refused"))


def test_logs_and_metrics_tell_of_requests_and_hold_no_secret(alone):
    server = alone(TRANSOM_LOG_LEVEL="info")
    agents, link = Agents(server.api()), server.sign_in_link()
    agents.escalate(agents.hand_off(payload="hunter2"))
    agents.refusal("packet.created", "p", "hunter2", target=["hunter2"])
    server.http.get(link)
    server.http.get("/hunter2?q=hunter2")

    assert server.http.get("/metrics").status_code == agents.api.get("/metrics").status_code == 401
    assert metric(server, "transom_requests_total", route="/api/v1/events", status="200") == 2
    assert metric(server, "transom_events_stored_total") == 2
    assert metric(server, "transom_open_escalations", project="default") == 1
    log = server.log.read_text()
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert {"route": "/api/v1/events", "status": 422, "project": "default"}.items() <= lines[2].items()
    assert [each for each in ("hunter2", agents.api.token, link.split("/")[-2]) if each in log] == []
    assert server.http.get("/healthz", headers={"Host": "server-2:8000"}).status_code == 200


def test_a_download_that_fails_midway_is_cut_off_and_cannot_pass_for_whole(start_server):
    server = start_server(DATABASE_URL="", REDIS_URL="")
    agents = Agents(server.api())
    for number in range(20):
        agents.say("clerk", f"Line {number}")
    with closing(sqlite3.connect(server.folder / "data/transom.sqlite3")) as database, database:
        database.execute("UPDATE event SET body = 'damaged' WHERE seq = 15")

    with pytest.raises((httpx.ReadError, httpx.RemoteProtocolError)):
        agents.api.get(f"runs/{agents.run}/export")


def test_metrics_are_off_without_a_token(client, db):
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404


def test_large_libraries_are_not_loaded_until_they_are_needed(tmp_path):
    code = "import sys, dashboard.asgi, dashboard.urls, dashboard.jobs.schedule; print(*sys.modules)"
    server = Server(tmp_path, DATABASE_URL="", REDIS_URL="")
    server.forks = False

    modules = server.run("shell", "--no-imports", "-c", code).stdout.split()

    assert {"dashboard.server.redis_relay", "celery", "redis", "prometheus_client", "jwt"}.intersection(modules) == {
        "dashboard.server.redis_relay"
    }


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc gives each thread a heap")
def test_the_threads_of_a_server_share_two_heaps(tmp_path):
    code = "import ctypes, dashboard.cli; dashboard.cli.main(); ctypes.CDLL(None).malloc_stats()"
    server = Server(tmp_path, DATABASE_URL="", REDIS_URL="")
    server.environment.pop("MALLOC_ARENA_MAX", None)
    server.command = [sys.executable, "-c", code]

    server.start().process.terminate()
    server.process.wait()

    assert re.findall(r"^Arena (\d+):", server.log.read_text(), re.MULTILINE) == ["0", "1"]


@pytest.fixture
def proxied(alone, tmp_path):
    """A server behind nginx, set up as the manual says."""
    nginx, openssl, port = program("nginx", "/usr/sbin"), program("openssl"), free_port()
    server = alone(TRANSOM_URL=f"https://127.0.0.1:{port}")
    identity = [
        "-subj",
        "/CN=transom",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-keyout",
        "key.pem",
        "-out",
        "cert.pem",
    ]
    subprocess.run([openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes", *identity], cwd=tmp_path, check=True)
    site = re.search(r"```nginx\n(.*?)```", MANUAL, re.S)[1]
    site = site.replace(":8000", f":{server.port}").replace("443", f"127.0.0.1:{port}").replace("/etc/ssl/transom/", "")
    folders = "".join(f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = "daemon off; master_process off; pid nginx.pid; events {}"
    (tmp_path / "nginx.conf").write_text(f"{main} http {{ access_log off; {folders} {site} }}")
    process = subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    try:
        eventually(lambda: is_listening(port))
        yield server, f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=tmp_path / "cert.pem")
    finally:
        process.kill()
        process.wait()


def test_behind_a_tls_proxy(proxied):
    server, url, trust = proxied
    assert "no issues" in server.run("check", "--deploy", "--fail-level", "WARNING").stdout
    assert server.http.get("/sign-in/").headers["Location"] == f"{url}/sign-in/"

    with httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=60) as browser:
        signed_in = browser.get(server.run("login-link").stdout.strip())
        assert "Secure" in signed_in.headers["Set-Cookie"]
        assert "max-age" in signed_in.headers["Strict-Transport-Security"]
        agents = Agents(Api(browser, server.api().token))
        escalation = agents.escalate(proposal="x" * 2_000_000)
        headers = {"Origin": url, "Cookie": f"transom_session={browser.cookies['transom_session']}"}
        address = f"wss{url.removeprefix('https')}/ws/p/default/inbox/"
        with connect(address, ssl=trust, additional_headers=headers, proxy=None, max_size=None) as page:
            assert escalation in page.recv(60)

        browser.get("/sign-in/", follow_redirects=True)
        form = {"csrfmiddlewaretoken": browser.cookies["transom_csrf"]}
        assert browser.post("/sign-out/", data=form, headers={"Origin": url}).status_code == 302


@pytest.mark.parametrize(("proxies", "seen"), [(0, "127.0.0.1"), (1, "192.0.2.2"), (2, "192.0.2.1"), (4, "127.0.0.1")])
def test_a_clients_address_is_taken_only_from_the_proxies_that_are_there(settings, proxies, seen):
    from dashboard.asgi import _client

    settings.TRANSOM_PROXIES = proxies
    scope = {"client": ["127.0.0.1", 5], "headers": [(b"x-forwarded-for", b"claimed, 192.0.2.1, 192.0.2.2")]}

    assert _client(scope)[0] == seen
