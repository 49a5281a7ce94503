"""Single sign-on, against a real provider."""

import re
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from dashboard.accounts import identities
from dashboard.accounts.models import Membership, RoleGrant
from tests.support.server import free_port

MEMBERS, GRANTS = "/p/support/settings/members/", "/p/support/settings/role-grants/"
NEW_PASSWORD = {"new_password1": "a rather new phrase", "new_password2": "a rather new phrase"}


@pytest.fixture
def clerk(sso):
    return sso.knows("s1", email="Clerk@Acme.test", email_verified=True, groups=["staff", "finance"])


@pytest.fixture
def admin(signed_in):
    return signed_in("admin")


def invitation(admin, role="approver"):
    page = admin.post(MEMBERS, {"invitee": "someone", "role": role}, follow=True)
    return urlsplit(re.search(r'id="secret">(.*?)<', page.text)[1]).path


def later(monkeypatch, **time):
    moment = timezone.now() + timedelta(**time)
    monkeypatch.setattr(timezone, "now", lambda: moment)


def test_signing_in_grants_nothing_until_an_invitation_does(sso, clerk, visitor, admin, audited):
    person = visitor().through(sso, clerk)
    assert (person.name, person.role) == ("clerk@acme.test", None)
    assert parse_qs(urlsplit(person.authorization_url).query)["code_challenge_method"] == ["S256"]

    path = invitation(admin)
    again = visitor().through(sso, clerk, then=path)
    assert again.at == path and again.visit(path, join="").role == "approver"
    assert audited("signed in")[0] == ("clerk@acme.test", "With: single sign-on\nFrom: 127.0.0.1")


def test_it_leads_back_only_within_the_site(sso, clerk, visitor):
    assert visitor().through(sso, clerk, then="//elsewhere.invalid/").url == "/"


def test_the_subject_and_not_the_address_finds_the_account(sso, clerk, visitor):
    visitor().through(sso, clerk)
    sso.knows(clerk, email="renamed@acme.test", email_verified=True)
    successor = sso.knows("s2", email="clerk@acme.test", email_verified=True)
    assert visitor().through(sso, clerk).name == "clerk@acme.test"
    assert re.fullmatch(r"clerk-\w{4}", visitor().through(sso, successor).name)


@pytest.mark.parametrize("verified", [{}, {"email_verified": False}, {"email_verified": "false"}])
def test_an_unverified_address_joins_no_account_and_gets_no_role(sso, visitor, project, verified):
    owner = User.objects.create_user("cfo@acme.test", "cfo@acme.test")
    Membership.objects.create(project=project, user=owner, role="admin")
    project.role_grants.create(kind="domain", value="acme.test", role="approver")
    person = visitor().through(sso, sso.knows("x", email="cfo@acme.test", preferred_username="admin", **verified))
    assert re.fullmatch(r"cfo-\w{4}", person.name) and person.role is None


def test_a_verified_address_does_not_take_over_the_account_of_that_name(sso, clerk, visitor):
    User.objects.create_user("clerk@acme.test")
    person = visitor().through(sso, clerk)
    assert "and connect it" in person.text and person.name is None


def test_an_account_is_connected_by_proving_both(sso, clerk, visitor, treasurer):
    assert visitor().through(sso, clerk).role is None
    assert "is now connected" in visitor().with_password().connect(sso, clerk).text
    person = visitor().through(sso, clerk)
    assert (person.name, person.role) == ("treasurer", "approver") and visitor().with_password().name == "treasurer"
    assert not User.objects.get(username="clerk@acme.test").is_active

    visitor().with_password().visit("/account/sso/disconnect/", sure="")
    assert person.name is None


def test_an_identity_that_another_account_depends_on_is_not_taken_from_it(sso, clerk, visitor, treasurer, admin):
    visitor().through(sso, clerk).visit(invitation(admin), join="")
    assert "connected to another account" in visitor().with_password().connect(sso, clerk).text
    assert visitor().through(sso, clerk).name == "clerk@acme.test"


def test_connecting_takes_a_recent_sign_in(sso, visitor, treasurer, monkeypatch):
    person = visitor().with_password()
    later(monkeypatch, minutes=16)
    assert "Sign in again" in person.visit("/sso/connect/", next="").text


def test_an_answer_works_once_and_only_in_the_browser_that_asked(sso, clerk, visitor, audited):
    asker = visitor()
    back = asker.leave_for(sso, clerk)
    assert visitor().visit(back).name is None and asker.visit(back).name
    assert asker.visit("/sign-out/", sure="").visit(back).name is None
    assert len(audited("failed to sign in")) == 2


def test_failures_are_explained(sso, clerk, visitor, settings):
    denier = visitor()
    assert (
        "did not sign you in (access_denied)"
        in denier.visit(denier.leave_for(sso, clerk) + "&error=access_denied").text
    )
    forged = visitor()
    assert "did not accept Transom" in forged.visit(forged.leave_for(sso, clerk).replace("code=", "code=x")).text
    settings.TRANSOM_OIDC_ISSUER = f"http://127.0.0.1:{free_port()}"
    assert "could not be reached" in visitor().visit("/sso/", next="").text
    assert not User.objects.exists()


def test_a_token_for_another_client_is_refused(sso, clerk, visitor, monkeypatch):
    from allauth.socialaccount.internal import jwtkit

    decode = jwtkit.verify_and_decode
    monkeypatch.setattr(jwtkit, "verify_and_decode", lambda **terms: decode(**terms | {"audience": "another"}))
    person = visitor().through(sso, clerk)
    assert "meant for someone else" in person.text and person.name is None


def test_only_the_stated_domains_may_sign_in_or_connect(sso, clerk, visitor, treasurer, settings):
    settings.TRANSOM_OIDC_DOMAINS = ["acme.test"]
    outsider = sso.knows("o", email="acme.test@notacme.test", email_verified=True)
    assert visitor().through(sso, outsider).name is None and visitor().through(sso, clerk).name
    assert "not a verified address in a domain" in visitor().with_password().connect(sso, outsider).text


def test_another_provider_with_the_same_subject_is_someone_else(sso, clerk, visitor, treasurer, settings):
    person = visitor().with_password().connect(sso, clerk)
    settings.TRANSOM_OIDC_ISSUER = sso.url.replace("127.0.0.1", "localhost")
    assert person.name is None and visitor().through(sso, clerk).name == "clerk@acme.test"


@pytest.mark.parametrize(
    ("issuer", "token", "user_info", "domain"),
    [
        ("https://id.test", {"email": "a@x.test", "email_verified": True}, {"email": "b@y.test"}, ""),
        ("https://id.test", {"email": "a@x.test", "xms_edov": True}, {"email": "a@x.test"}, "x.test"),
        ("https://id.test", {"email": "a@\u212a.test", "email_verified": True}, {}, ""),
        ("https://id.test", {"email": ["a@x.test"], "email_verified": True, "groups": 7}, {}, ""),
        ("https://accounts.google.com", {"email": "a@x.test", "email_verified": True}, {}, ""),
        ("https://accounts.google.com", {"email": "a@x.test", "email_verified": True, "hd": "x.test"}, {}, "x.test"),
    ],
)
def test_which_addresses_count_as_verified(settings, issuer, token, user_info, domain):
    settings.TRANSOM_OIDC_ISSUER = issuer
    assert identities.read_claims({"sub": "s", **token}, user_info).domain == domain


def test_a_role_follows_the_domain_and_the_groups(sso, clerk, visitor, admin, project, audited):
    person = visitor().through(sso, clerk)
    admin.post(GRANTS, {"kind": "domain", "value": " @ACME.test ", "role": "viewer"})
    assert person.role == "viewer"
    admin.post(GRANTS, {"kind": "group", "value": "finance", "role": "approver"})
    assert person.role == "approver"
    user = User.objects.get(username=person.name)
    admin.post("/p/support/settings/deciders/", {"room": "payments", "people": [user.pk]})
    assert "through the group finance" in admin.post(f"{MEMBERS}{user.memberships.get().pk}/remove/", follow=True).text

    sso.knows(clerk, email="clerk@acme.test", email_verified=True, groups=["Finance"])
    visitor().through(sso, clerk)
    assert person.role == "viewer" and not project.room_deciders.get().people.exists()
    admin.post(f"{GRANTS}{RoleGrant.objects.get(kind='domain').pk}/remove/")
    assert person.role is None
    assert audited("removed member") == [("single sign-on", "Role: viewer")]


def test_a_domain_that_is_an_address_is_refused(admin):
    assert admin.post(GRANTS, {"kind": "domain", "value": "a@acme.test", "role": "admin"}).status_code == 422


def test_an_invitation_outlasts_a_grant(sso, clerk, visitor, admin, project):
    grant = project.role_grants.create(kind="group", value="staff", role="admin")
    person = visitor().through(sso, clerk).visit(invitation(admin, "viewer"), join="")
    assert visitor().through(sso, clerk).role == "viewer"
    admin.post(f"{GRANTS}{grant.pk}/remove/")
    assert person.role == "viewer"


def test_someone_whom_the_provider_drops_cannot_stay(sso, clerk, visitor, treasurer, project, monkeypatch):
    treasurer.memberships.all().delete()
    project.role_grants.create(kind="group", value="finance", role="approver")
    connected = visitor().with_password().connect(sso, clerk)
    other = visitor().through(sso, sso.knows("s3", groups="finance"))
    other.visit("/account/", **NEW_PASSWORD)
    assert (
        connected.role == other.role == "approver" and not User.objects.get(username=other.name).has_usable_password()
    )

    later(monkeypatch, hours=12, seconds=1)
    by_password = visitor().with_password()
    assert (connected.name, other.name, by_password.name, by_password.role) == (None, None, "treasurer", None)


class TestRequired:
    @pytest.fixture
    def require(self, sso, settings):
        return lambda: setattr(settings, "TRANSOM_REQUIRE_SSO", True)

    def test_a_password_or_a_link_leads_only_to_connecting_and_then_nowhere(
        self, sso, clerk, visitor, treasurer, require
    ):
        require()
        for person in (visitor().with_link("treasurer"), visitor().with_password()):
            assert (person.at, person.name, person.role) == ("/sso/connect/", None, None)
            assert person.visit("/second-factor/new/").at == "/sso/connect/"
        assert person.connect(sso, clerk).role == "approver"

        for person in (visitor().with_link("treasurer"), visitor().with_password()):
            assert "only through Acme ID" in person.text and person.visit("/sso/connect/", next="").at == "/sign-in/"

    def test_older_sessions_end(self, sso, clerk, visitor, treasurer, require, admin):
        by_password, by_sso = visitor().with_password(), visitor().with_password().connect(sso, clerk)
        require()
        assert (by_password.name, by_sso.name) == (None, "treasurer")
        assert admin.get("/sso/connect/").url.startswith("/sign-in/") and admin.get(MEMBERS).status_code == 302
        assert "no other way" in by_sso.visit("/account/sso/disconnect/", sure="").text

    def test_an_invitation_makes_no_password_account(self, sso, clerk, visitor, admin, require):
        path = invitation(admin)
        require()
        person = visitor().visit(path, username="x", password1="a long phrase", password2="a long phrase")
        assert person.name is None and User.objects.count() == 1
        assert person.through(sso, clerk, then=path).visit(path, join="").role == "approver"

    def test_the_operator_has_a_way_back_in(self, sso, clerk, visitor, treasurer, require, audited, monkeypatch):
        require()
        stolen = visitor().with_password().connect(sso, clerk)
        assert visitor().with_link("treasurer", "--reset-sso").connect(sso, sso.knows("new")).name == "treasurer"
        assert stolen.name is None

        person = visitor().with_link("treasurer", "--bypass-sso")
        assert person.role == "approver" and "bypasses" in audited("signed in")[-1][1]
        later(monkeypatch, minutes=61)
        assert person.name is None
