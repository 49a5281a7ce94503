"""Projects, members, invitations, tokens and settings, through their pages."""

import io
import re

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from dashboard.accounts import audit, members
from dashboard.accounts.models import AuditEntry, Invitation
from dashboard.operations.retention import apply_retention
from handoffs.models import Project
from handoffs.protocol.refusals import Refused
from tests.support.agents import Agents, Api

SETTINGS = "/p/support/settings/"
NEWCOMER = {"username": "newcomer", "password1": "a long enough phrase", "password2": "a long enough phrase"}


@pytest.fixture
def admin(signed_in):
    return signed_in("admin")


def secret_on(page):
    shown = re.search(r'id="secret">(.*?)<', page.text)
    return shown and shown[1]


def invite(admin, role="approver"):
    return secret_on(admin.post(f"{SETTINGS}members/", {"invitee": "the night shift", "role": role}, follow=True))


def set_role(admin, member, role):
    action = "role" if role else "remove"
    return admin.post(f"{SETTINGS}members/{member.memberships.get().pk}/{action}/", {"role": role or ""}, follow=True)


def roles(project):
    return dict(project.memberships.values_list("user__username", "role"))


def audited():
    return list(AuditEntry.objects.order_by("pk").values_list("action", "subject", "detail"))


def test_whoever_creates_a_project_is_its_admin(admin):
    assert admin.post("/projects/new/", {"name": "billing/EU 100%"}).url == "/p/billing%2FEU%20100%25/"
    assert roles(Project.objects.get(name="billing/EU 100%")) == {admin.user.username: "admin"}


@pytest.mark.parametrize("name", ["theirs", "..", " ", "x" * 201, "a\0b"])
def test_a_name_that_is_taken_or_unusable_makes_no_project(admin, name):
    theirs = Project.objects.create(name="theirs")
    assert admin.post("/projects/new/", {"name": name}).status_code == 422
    assert (Project.objects.count(), roles(theirs)) == (2, {})


def test_an_invitation_makes_one_account_with_its_role(project, admin, client):
    url = invite(admin)
    assert secret_on(admin.get(f"{SETTINGS}members/")) is None
    assert client.get(url).status_code == 200
    assert client.post(url, NEWCOMER | {"password2": "mistyped"}).status_code == 422

    assert client.post(url, NEWCOMER | {"role": "admin", "is_superuser": "on"}, follow=True).status_code == 200
    assert Client().post(url, NEWCOMER | {"username": "second"}).status_code == 404
    assert roles(project) == {admin.user.username: "admin", "newcomer": "approver"}
    assert not User.objects.get(username="newcomer").is_superuser
    assert [action for action, _, _ in audited()] == ["invited", "joined", "signed in"]


def test_an_invitation_cannot_take_over_or_mimic_an_account(admin, client):
    assert client.post(invite(admin), NEWCOMER | {"username": admin.user.username.upper()}).status_code == 422


def test_someone_with_an_account_joins_with_it_and_a_member_does_not_use_the_link_up(project, admin, signed_in):
    url, outsider = invite(admin, "viewer"), signed_in("admin", Project.objects.create(name="other"))
    admin.post(url)
    outsider.post(url)
    assert roles(project) == {admin.user.username: "admin", outsider.user.username: "viewer"}


def test_of_two_who_accept_at_once_the_second_gets_no_account(admin):
    invite(admin)
    first, second = Invitation.objects.get(), Invitation.objects.get()
    members.accept(first, User(username="first"))
    with pytest.raises(Refused):
        members.accept(second, User(username="second"))
    assert not User.objects.filter(username="second").exists()


@pytest.mark.parametrize("ending", ["revoked", "expired", "inviter demoted", "inviter removed"])
def test_an_invitation_ends(admin, signed_in, client, ending):
    url = invite(admin, "admin")
    if ending == "revoked":
        admin.post(f"{SETTINGS}invitations/{Invitation.objects.get().pk}/revoke/")
    elif ending == "expired":
        Invitation.objects.update(expires_at=timezone.now())
    else:
        set_role(signed_in("admin"), admin.user, "approver" if ending == "inviter demoted" else None)
    assert client.post(url, NEWCOMER).status_code == 404


@pytest.mark.parametrize("role", ["viewer", None])
def test_the_last_admin_cannot_step_down_until_there_is_another(project, admin, signed_in, role):
    heir = signed_in("viewer").user
    assert "is the last admin" in set_role(admin, admin.user, role).text
    assert roles(project)[admin.user.username] == "admin"

    set_role(admin, heir, "admin")
    assert set_role(admin, admin.user, role).status_code == 200
    assert roles(project).get(admin.user.username) == role


def test_the_admin_of_every_project_can_remove_a_projects_last_admin(project, admin, client):
    client.force_login(User.objects.create_superuser("admin"), "django.contrib.auth.backends.ModelBackend")
    set_role(client, admin.user, None)
    assert admin.get(SETTINGS).status_code == 404
    assert audited() == [("removed member", admin.user.username, "Role: admin")]


def test_a_person_cannot_be_given_the_agent_role(project, admin, signed_in):
    member = signed_in("viewer").user
    set_role(admin, member, "agent")
    assert roles(project)[member.username] == "viewer"


def test_a_token_is_shown_once_kept_nowhere_and_works_until_revoked(project, admin):
    made = admin.post(f"{SETTINGS}tokens/", {"name": "desk", "role": "agent", "agent": "clerk"})
    assert secret_on(admin.get(f"{SETTINGS}members/")) is None
    page = admin.get(made.url)
    secret = secret_on(page)
    assert "no-store" in page["Cache-Control"]
    assert secret not in admin.get(made.url).text + str(audited())
    assert secret not in str([each.get_decoded() for each in Session.objects.all()])

    agents = Agents(Api(Client(), secret))
    agents.say("clerk", "Hello")
    assert agents.refusal("message.posted", actor="boss", text="Hello")["code"] == "wrong_agent"
    token = project.tokens.get()
    assert token.last_used_at is not None

    for _ in range(2):
        admin.post(f"{SETTINGS}tokens/{token.pk}/revoke/")
    assert agents.api.get("runs").status_code == 401
    assert [action for action, _, _ in audited()] == ["created token", "revoked token"]


def test_tokens_are_listed_and_revoked_on_the_command_line(project, monkeypatch):
    monkeypatch.setattr("dashboard.management.base.migrate", lambda: None)

    def token(action, *words):
        call_command("token", action, "--project", "support", *words, stdout=(printed := io.StringIO()))
        return printed.getvalue()

    first, second = (token("create", "--role", "agent", "--name", "desk")[:10] for _ in range(2))
    with pytest.raises(CommandError, match="2 tokens"):
        token("revoke", "desk")
    token("revoke", first)
    assert token("list").split() == [second, "agent", "never", "used", "desk"]
    assert [action for action, _, _ in audited()] == ["created token", "created token", "revoked token"]


def test_settings_bind_new_packets_and_each_change_is_audited(admin, agents, clock):
    typed = {"ack_timeout": "2.5", "vague_phrases": "\r\n  Sort it out! \r\nsort it out\r\n", "retention_days": "30"}
    for _ in range(2):
        assert admin.post(SETTINGS, typed | {"confirmed": "30"}).status_code == 302
    packet = agents.hand_off(objective="Please sort it out.")
    clock.advance(seconds=3)

    assert agents.findings(packet) == {"underspecified", "unacknowledged"}
    deadline, phrases, retention = audited()
    assert (deadline[2], retention[2]) == ("From 60 s to 2.5 s", "From for ever to 30 days")
    assert phrases[2].startswith("Added: Sort it out!\nRemoved: look into this")


@pytest.mark.parametrize(
    "mistake",
    [
        *({"ack_timeout": value} for value in ("-1", "NaN", "1e30", "0.0001", "")),
        {"retention_days": "0"},
        {"vague_phrases": "???"},
        {"vague_phrases": "word " * 50},
    ],
)
def test_a_bad_setting_saves_nothing_and_keeps_what_was_typed(admin, mistake):
    page = admin.post(SETTINGS, {"ack_timeout": "7.125", "retention_days": "4321"} | mistake)
    assert page.status_code == 422
    assert "4321" in page.text or "7.125" in page.text
    assert audited() == []


def test_an_older_tab_does_not_turn_retention_back_on(admin, project):
    admin.post(SETTINGS, {"ack_timeout": "60", "retention_days": "1", "confirmed": "1"})
    older = {field.name: field.value() for field in admin.get(SETTINGS).context["form"]}
    admin.post(SETTINGS, {"ack_timeout": "60", "retention_days": ""})

    refused = admin.post(SETTINGS, older | {"retention_days": "2"})
    admin.post(SETTINGS, older | {"ack_timeout": "5"})

    project.refresh_from_db()
    assert "Someone cleared this meanwhile" in refused.text
    assert (project.ack_timeout_ms, project.retention_days) == (5_000, None)


def test_retention_says_how_many_runs_go_asks_first_and_is_audited(admin, agents, clock):
    agents.work(agents.hand_off())
    clock.advance(3 * 86_400)
    typed = {"ack_timeout": "60", "retention_days": "2"}

    asked = admin.post(SETTINGS, typed)
    assert "deletes 1 run for good" in " ".join(asked.text.split())
    assert not apply_retention(clock.now())
    admin.post(SETTINGS, typed | {"confirmed": "2"})
    apply_retention(clock.now())

    assert audited()[-1] == ("deleted by retention", "1 run with no event for 2 days", agents.run)


def test_the_audit_is_searched_in_any_case_of_any_alphabet(admin, project):
    audit.note(project, "Émile", "renamed room", "Склад (север)")

    for text in ("éMILE", "склад (СЕВЕР"):
        assert "Склад (север)" in admin.get("/p/support/settings/audit/", {"q": text}).text
