"""A person at a browser-like client, who can use a password, a link, the provider and an authenticator app."""

import html
import io
import re
from urllib.parse import urlsplit

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

from dashboard.accounts.models import AuditEntry, Membership
from dashboard.management.commands import login_link
from tests.support.sign_in import app_code, running_provider

PASSWORD = "correct horse battery"


@pytest.fixture(scope="session")
def provider():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        with running_provider() as running:
            yield running


@pytest.fixture
def sso(provider, settings, monkeypatch, db):
    monkeypatch.setenv("no_proxy", "*")
    settings.TRANSOM_OIDC_ISSUER, settings.TRANSOM_OIDC_NAME = provider.url, "Acme ID"
    settings.TRANSOM_OIDC_CLIENT_ID, settings.TRANSOM_OIDC_CLIENT_SECRET = "transom", "secret"
    return provider


class Visitor(Client):
    """Follows redirects, and keeps the page that it ends on."""

    def visit(self, url, **fields):
        self.page = self.post(url, fields, follow=True) if fields else self.get(url, follow=True)
        self.text, chain = html.unescape(self.page.text), self.page.redirect_chain
        self.url = chain[-1][0] if chain else url
        self.at = urlsplit(self.url).path
        return self

    def with_password(self, username="treasurer", password=PASSWORD, **more):
        return self.visit("/sign-in/", username=username, password=password, **more)

    def with_link(self, *words):
        command, printed = login_link.Command(), io.StringIO()
        command.migrates = False
        call_command(command, *words, stdout=printed)
        return self.visit(urlsplit(printed.getvalue().strip()).path)

    def leave_for(self, provider, subject, start="/sso/", then="", **more):
        """Returns the address with which the provider sends them back."""
        self.authorization_url = html.unescape(
            re.search(r'id="provider" href="(.*?)"', self.post(start, {"next": then}).text)[1]
        )
        back = urlsplit(provider.http.post(self.authorization_url, data={"sub": subject, **more}).headers["location"])
        return f"{back.path}?{back.query}"

    def through(self, provider, subject, start="/sso/", then="", **more):
        return self.visit(self.leave_for(provider, subject, start, then, **more))

    def connect(self, provider, subject):
        return self.through(provider, subject, "/sso/connect/")

    def set_up_app(self):
        """Returns the key and the recovery codes."""
        key = re.search(r'id="key">(.*?)<', self.visit("/second-factor/new/").text)[1]
        self.first_code = app_code(key)
        return key, self.visit("/second-factor/new/", code=self.first_code).recovery_codes

    @property
    def recovery_codes(self):
        return re.search(r'id="secret">(.*?)<', self.text, re.DOTALL)[1].split()

    @property
    def name(self):
        """None unless they are signed in."""
        page = self.get("/account/")
        return page.context["user"].username if page.status_code == 200 else None

    @property
    def role(self):
        page = self.get("/p/support/settings/members/")
        return page.context["viewer"].role if page.status_code == 200 else None


@pytest.fixture
def visitor(db):
    return Visitor


@pytest.fixture
def treasurer(project):
    user = User.objects.create_user("treasurer", password=PASSWORD)
    Membership.objects.create(project=project, user=user, role="approver")
    return user


@pytest.fixture
def audited():
    def entries(action):
        return list(AuditEntry.objects.filter(action=action).order_by("pk").values_list("who", "detail"))

    return entries
