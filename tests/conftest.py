"""Fixtures. `agents`, `api` and `signed_in` work in this process; `server` and `page` use a real one."""

import gc
import shutil

import pytest
from django.contrib.auth.models import User
from django.contrib.contenttypes.management import create_contenttypes
from django.db.models.signals import post_migrate
from django.test import Client
from hypothesis import HealthCheck, settings

from dashboard.accounts.models import Membership
from handoffs import clock as transom_clock
from handoffs.actions.deadlines import sweep_deadlines
from handoffs.actions.tokens import create_token
from handoffs.models import Project, Role
from tests.support.agents import START, Agents, Api
from tests.support.server import Server
from tests.support.services import Postgres

pytest_plugins = ["tests.support.selection"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

BROWSER_PATIENCE_MS = 90_000
# The first has no window, tabs or profile to set up for each test.
CHROMIUMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def pytest_collection_finish():
    """As in the server, the collector need not walk all that is loaded after every 700 new objects."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup):
    """Django would fill two tables again after each test that commits. Transom reads neither."""
    post_migrate.disconnect(create_contenttypes)
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")


class Clock:
    def __init__(self):
        self.moment = START * 1_000_000

    def now(self):
        return self.moment

    def advance(self, seconds):
        """Move on, and fire the deadlines that have passed."""
        self.moment += int(seconds * 1_000_000)
        sweep_deadlines(self.moment)


@pytest.fixture
def clock(monkeypatch):
    fake = Clock()
    monkeypatch.setattr(transom_clock, "now", fake.now)
    return fake


@pytest.fixture
def project(db):
    return Project.objects.create(name="support")


@pytest.fixture
def api(project):
    """api("approver") is a client with a new token of that role."""

    def with_role(role="agent", project=project, agent=""):
        return Api(Client(), create_token(project, Role(role), role, agent)[1])

    return with_role


@pytest.fixture
def agents(api):
    return Agents(api())


@pytest.fixture
def signed_in(project):
    """signed_in("viewer") is a browser-like client for a new member with that role."""

    def with_role(role="admin", project=project):
        user = User.objects.create_user(f"{role}-{User.objects.count() + 1}")
        Membership.objects.create(project=project, user=user, role=role)
        client = Client()
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        client.user = user
        return client

    return with_role


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    started = Server(tmp_path_factory.mktemp("server")).start()
    yield started
    started.kill()


@pytest.fixture
def start_server(tmp_path):
    """Starts servers of a test's own, which share a data folder, with the given environment."""
    servers = []

    def start(*arguments, empty=False, **environment):
        first = servers[0].environment if servers else {}
        shared = {"DATABASE_URL": first["DATABASE_URL"]} if "DATABASE_URL" in first else {}
        servers.append(Server(tmp_path, **shared | environment))
        return servers[-1].start(*arguments, empty=empty)

    yield start
    for each in servers:
        each.kill()


@pytest.fixture(scope="session")
def postgres():
    started = Postgres()
    yield started.start()
    started.remove()


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running in this thread, in which Django refuses to query: keep tests that use
    # the browser in modules apart from those that use `db`.
    executable = next(filter(None, map(shutil.which, CHROMIUMS)), None)
    if executable is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=BROWSER_PATIENCE_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield launched
        launched.close()


@pytest.fixture(scope="session")
def admin_cookies(server):
    with server.http.stream("GET", server.sign_in_link()) as reply:
        cookies = [{"name": name, "value": value, "url": server.url} for name, value in reply.cookies.items()]
    server.http.cookies.clear()
    return cookies


@pytest.fixture
def page(browser, server, admin_cookies):
    """A tab that is signed in to `server` as its admin. A script error or a CSP violation fails the test."""
    context = browser.new_context(base_url=server.url, viewport={"width": 1440, "height": 960})
    context.set_default_timeout(BROWSER_PATIENCE_MS)
    context.add_cookies(admin_cookies)
    tab, problems = context.new_page(), []
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("console", lambda line: problems.append(line.text) if "Content Security Policy" in line.text else None)
    yield tab
    context.close()
    assert problems == []
