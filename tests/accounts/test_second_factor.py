import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.db import connection
from django.utils import timezone

from dashboard.accounts import second_factor
from handoffs.protocol.refusals import Refused
from tests.support.sign_in import app_code

CODE, NEW, CHANGE = "/second-factor/", "/second-factor/new/", "/account/second-factor/"


@pytest.fixture
def owner(visitor, treasurer):
    person = visitor().with_password()
    person.key, person.codes = person.set_up_app()
    return person


def test_a_password_alone_opens_nothing(owner, visitor, audited):
    person = visitor().with_password(next="/p/support/inbox/")
    asking = person.url
    assert (person.at, person.name, person.role) == (CODE, None, None)
    for path in (NEW, CHANGE, "/p/support/inbox/"):
        assert person.visit(path).at == CODE

    half_way, code = person.session.session_key, app_code(owner.key, 1)
    assert person.visit(asking, code=f" {code[:3]} {code[3:]}").at == "/p/support/inbox/"
    assert person.session.session_key != half_way
    assert [detail.splitlines()[1] for _, detail in audited("signed in")] == ["From: 127.0.0.1", "Second factor: yes"]


def test_a_link_and_the_provider_need_the_code_too(owner, visitor, sso):
    owner.connect(sso, sso.knows("t"))
    for person, code in zip((visitor().with_link("treasurer"), visitor().through(sso, "t")), owner.codes, strict=False):
        assert (person.at, person.name) == (CODE, None)
        assert person.visit(CODE, code=code).name == "treasurer"


def test_one_persons_code_does_not_carry_over_to_the_next_sign_in(owner):
    assert owner.with_password().at == CODE and owner.name is None


def test_a_wrong_code_sets_nothing_up(visitor, treasurer):
    person = visitor().with_password()
    assert "not the code" in person.visit(NEW, code="abc").text and visitor().with_password().name


def test_setting_up_takes_a_recent_sign_in_and_ends_the_other_sessions(visitor, treasurer, monkeypatch):
    here, there = visitor().with_password(), visitor().with_password()
    moment = timezone.now() + timedelta(minutes=16)
    monkeypatch.setattr(timezone, "now", lambda: moment)
    assert "Sign in again" in here.visit(NEW).text
    here.with_password().set_up_app()
    assert (here.name, there.name) == ("treasurer", None)


def test_no_code_works_twice(owner, visitor):
    assert visitor().with_password().visit(CODE, code=owner.first_code).name is None
    for code in (app_code(owner.key, 1), owner.codes[0]):
        assert [visitor().with_password().visit(CODE, code=code).name for _ in "12"] == ["treasurer", None]
    assert second_factor.recovery_codes_left(owner.page.context["user"]) == 9


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("kind", ["app", "recovery"])
def test_of_many_who_race_with_one_code_one_gets_in(owner, treasurer, kind):
    def attempt(code):
        try:
            return bool(second_factor.check(treasurer, code))
        except Refused:
            return False
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(attempt, [app_code(owner.key, 1) if kind == "app" else owner.codes[0]] * 4)) == 1


def test_guessing_is_slowed_for_the_account_from_any_address(owner, visitor, audited, monkeypatch):
    for minutes in (15, 30):
        for n in range(5):
            visitor(REMOTE_ADDR=f"127.0.0.{n + 2}").with_password().visit(CODE, code="１２３")
        person = visitor().with_password().visit(CODE, code=owner.codes[0])
        assert f"Try again in {minutes} minutes" in person.text and person.name is None
        moment = time.time() + minutes * 60 + 1
        monkeypatch.setattr(time, "time", lambda moment=moment: moment)
    assert person.visit(CODE, code=owner.codes[0]).name and len(audited("failed to sign in")) == 10


def test_changing_it_takes_a_code(owner, visitor):
    assert "wrong" in owner.visit(CHANGE, code="0", action="remove").text
    fresh = owner.visit(CHANGE, code=owner.codes[0], action="codes").recovery_codes
    assert visitor().with_password().visit(CODE, code=owner.codes[1]).name is None
    owner.visit(CHANGE, code=fresh[0], action="remove")
    assert visitor().with_password().name == "treasurer"


def test_the_operator_can_reset_it(owner, visitor, audited):
    assert visitor().with_link("treasurer", "--reset-second-factor").name == "treasurer"
    assert "(command line)" in audited("removed second factor")[0][0]


def test_where_it_is_required_every_way_in_leads_to_setting_it_up(visitor, treasurer, signed_in, settings, sso):
    older = signed_in("admin")
    page = older.post("/p/support/settings/members/", {"invitee": "x", "role": "approver"}, follow=True)
    invitation = urlsplit(re.search(r'id="secret">(.*?)<', page.text)[1]).path
    settings.TRANSOM_REQUIRE_SECOND_FACTOR = True
    assert older.get(NEW).url.startswith("/sign-in/") and older.get("/p/support/").status_code == 302

    invited = visitor().visit(invitation, username="new", password1="a long phrase", password2="a long phrase")
    for person in (visitor().with_password(), visitor().with_link("treasurer"), visitor().through(sso, "s"), invited):
        assert (person.at, person.name, person.role) == (NEW, None, None)
    _, codes = invited.set_up_app()
    assert invited.role == "approver"
    assert invited.visit(CHANGE, code=codes[0], action="remove").at == NEW and invited.role is None


def test_with_both_required_the_code_comes_before_connecting(owner, visitor, sso, settings):
    settings.TRANSOM_REQUIRE_SSO = settings.TRANSOM_REQUIRE_SECOND_FACTOR = True
    person = visitor().with_password()
    assert person.visit("/sso/connect/", next="").at == CODE
    assert person.visit(CODE, code=owner.codes[0]).at == "/sso/connect/" and person.name is None
    assert person.connect(sso, sso.knows("t")).name == "treasurer"
