from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from axes.models import AccessAttempt
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from dashboard.accounts import sign_in_links
from dashboard.accounts.models import SignInLink

OLD, NEW = "correct horse battery", "a rather new phrase"


@pytest.fixture
def user(db):
    return User.objects.create_user("treasurer", password=OLD)


def sign_in(password=OLD, username="treasurer", address="127.0.0.1", **more):
    client = Client(REMOTE_ADDR=address)
    client.reply = client.post("/sign-in/", {"username": username, "password": password, **more})
    return client


def is_in(client):
    return client.get("/account/").status_code == 200


def link_for(user):
    return urlsplit(sign_in_links.create_link(user)).path


def change(client, new=NEW, **current):
    return client.post("/account/", {"new_password1": new, "new_password2": new, **current})


@pytest.mark.parametrize(("wanted", "reached"), [("/account/", "/account/"), ("//elsewhere.invalid/", "/")])
def test_signing_in_leads_back_only_within_the_site(user, wanted, reached):
    assert sign_in(next=wanted).reply.url == reached


def test_a_page_with_an_awkward_id_is_reached_after_signing_in(user):
    wanted = "/p/support/runs/a%252Fb/"  # As the ASGI application hands over a run named a/b.
    form = Client().get(wanted, follow=True)
    assert sign_in(next=form.context["next"]).reply.url == "/p/support/runs/a%2Fb/"


def test_five_wrong_passwords_shut_one_address_out_for_a_while(user):
    replies = [sign_in("wrong").reply for _ in range(5)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 429]
    assert "15 minutes" in replies[-1].text
    assert not is_in(sign_in())
    assert is_in(sign_in(address="127.0.0.2"))

    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=16))
    assert is_in(sign_in())


@pytest.mark.parametrize("username", ["nobody", "a\0b", "x" * 5000, ""])
def test_an_odd_username_is_only_a_failed_attempt(user, username):
    assert sign_in(username=username).reply.status_code == 200


def test_a_link_works_once_with_a_plain_get_and_a_head_does_not_use_it(user):
    path, first, second = link_for(user), Client(), Client()
    Client().head(path)
    first.get(path)

    assert "used already" in second.get(path, follow=True).text
    assert (is_in(first), is_in(second)) == (True, False)


def test_a_link_expires(user, client):
    path = link_for(user)
    SignInLink.objects.update(expires_at=timezone.now())
    client.get(path)
    assert not is_in(client)


def test_the_first_admin_sets_a_password_without_an_old_one(db, client):
    client.force_login(User.objects.create_superuser("admin"), "django.contrib.auth.backends.ModelBackend")
    assert change(client).status_code == 302
    assert is_in(sign_in(NEW, "admin"))


def test_changing_a_password_needs_the_old_one_and_ends_every_other_way_in(user):
    here, there, spare_link, later = sign_in(), sign_in(), link_for(user), Client()
    assert change(here).status_code == change(here, current="wrong").status_code == 422
    assert change(here, "password123", current=OLD).status_code == 422

    assert change(here, current=OLD).status_code == 302
    later.get(spare_link)
    assert [is_in(each) for each in (here, there, later, sign_in(OLD), sign_in(NEW))] == [1, 0, 0, 0, 1]


def test_guessing_the_current_password_is_throttled_too(user):
    client = sign_in()
    for _ in range(5):
        change(client, current="wrong")
    assert change(client, current=OLD).status_code == 429
    assert User.objects.get().check_password(OLD)


def test_a_link_lets_a_lost_password_be_replaced_once_and_soon(user, client, monkeypatch):
    client.get(link_for(user))
    assert change(client).status_code == 302
    assert change(client, "yet another phrase").status_code == 422

    client.get(link_for(user))
    later = timezone.now() + timedelta(minutes=16)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert change(client, "yet another phrase").status_code == 422


def test_only_a_post_signs_out(user):
    client = sign_in()
    client.get("/sign-out/")
    assert is_in(client)
    client.post("/sign-out/")
    assert not is_in(client)


def test_someone_with_no_project_is_told_what_to_do_and_cannot_make_one(user):
    client = sign_in()
    assert "invitation link" in client.get("/").text
    assert client.post("/projects/new/", {"name": "mine"}).status_code == 403
