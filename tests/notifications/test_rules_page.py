import pytest

from dashboard.accounts.models import AuditEntry
from handoffs.models import Project
from handoffs.notifications.models import Rule, Trigger

PAGE = "/p/support/settings/notifications/"
HOOK = {"name": "Pager", "triggers": [Trigger.RAISED], "channel": "webhook", "url": " https://hooks.test/s3cret "}


@pytest.fixture
def admin(signed_in):
    return signed_in("admin")


def test_a_rules_life_is_audited_and_its_secrets_are_shown_once(admin):
    added = admin.post(PAGE, HOOK, follow=True)
    rule = Rule.objects.get()
    assert rule.secret in added.text and rule.url == "https://hooks.test/s3cret"
    assert "Another rule has this name" in admin.post(PAGE, HOOK).text

    admin.post(f"{PAGE}{rule.pk}/", {"name": "Pager", "triggers": [Trigger.REJECTED], "url": ""})
    assert Rule.objects.values_list("triggers", "url").get() == (Trigger.REJECTED, rule.url)
    later = admin.get(PAGE).text + admin.get(f"{PAGE}{rule.pk}/").text
    for action in ("pause", "resume", "replace-secret"):
        admin.post(f"{PAGE}{rule.pk}/act/", {"action": action})
    assert Rule.objects.get().secret != rule.secret
    admin.post(f"{PAGE}{rule.pk}/act/", {"action": "remove"})

    entries = AuditEntry.objects.filter(subject="Pager").order_by("pk")
    assert [each.action.split()[0] for each in entries] == [
        "added",
        "changed",
        "paused",
        "resumed",
        "changed",
        "removed",
    ]
    later += str(list(entries.values()))
    assert "s3cret" not in later and rule.secret not in later and not Rule.objects.exists()


def test_a_private_destination_is_refused_when_it_is_added(admin, receiver):
    page = admin.post(PAGE, HOOK | {"url": receiver.url})
    assert page.status_code == 422 and "TRANSOM_NOTIFY_PRIVATE_ADDRESSES" in page.text
    assert not Rule.objects.exists()


def test_another_projects_rule_is_out_of_reach(admin, add_rule, receiver):
    rule = add_rule(project=Project.objects.create(name="other"))
    assert admin.post(f"{PAGE}{rule.pk}/act/", {"action": "test"}).status_code == 404
    assert receiver.heard == []


def test_a_test_says_what_happened(admin, add_rule, receiver):
    act = f"{PAGE}{add_rule().pk}/act/"
    receiver.replies = [(403, {})]
    assert "The test did not reach rule 0. It answered 403." in admin.post(act, {"action": "test"}, follow=True).text
    assert "A test was sent" in admin.post(act, {"action": "test"}, follow=True).text
    assert [each.json["type"] for each in receiver.heard] == ["test", "test"]


def test_a_failure_is_seen_in_the_settings_and_the_inbox_and_can_be_retried(after, admin, agents, add_rule, receiver):
    add_rule(Trigger.RAISED)
    receiver.replies = [(503, {"Retry-After": "3600"})]
    agents.escalate()
    after(0)
    assert "It answered 503." in admin.get(PAGE).text
    assert "Notifications are failing" in admin.get("/p/support/inbox/").text

    admin.post(f"{PAGE}retry/")
    after(0)
    assert 'data-delivery-state="sent"' in admin.get(PAGE).text
    assert "Notifications are failing" not in admin.get("/p/support/inbox/").text


def test_reloading_after_replacing_the_secret_replaces_nothing(admin):
    admin.post(PAGE, HOOK)

    shown = admin.post(f"{PAGE}{Rule.objects.get().pk}/act/", {"action": "replace-secret"}, follow=True)
    reloaded = admin.get(shown.redirect_chain[-1][0])

    assert [Rule.objects.get().secret in each.text for each in (shown, reloaded)] == [True, False]


def test_two_admins_change_one_rule_and_neither_undoes_the_other(admin):
    admin.post(PAGE, HOOK, follow=True)
    path = f"{PAGE}{Rule.objects.get().pk}/"
    opened = {field.name: field.value() or "" for field in admin.get(path).context["form"]}

    admin.post(path, opened | {"name": "On call", "triggers": [Trigger.REJECTED]})
    admin.post(path, opened | {"triggers": [Trigger.RAISED, Trigger.EXPIRING]})

    rule = Rule.objects.get()
    assert (rule.name, set(rule.triggers.split())) == ("On call", {Trigger.REJECTED, Trigger.EXPIRING})
