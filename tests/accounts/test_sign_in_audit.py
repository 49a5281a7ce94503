from django.contrib.auth.models import User

from dashboard.accounts.models import AuditEntry
from handoffs.models import Project

AUDIT = "/p/support/settings/audit/"


def test_a_sign_in_is_recorded_only_in_that_persons_projects(visitor, treasurer, project):
    Project.objects.create(name="other")
    visitor().with_password()
    visitor().with_link("treasurer")
    assert list(AuditEntry.objects.order_by("pk").values_list("project", "action", "detail")) == [
        (project.pk, "signed in", "With: password\nFrom: 127.0.0.1"),
        (project.pk, "made sign-in link", ""),
        (project.pk, "signed in", "With: one-time link\nFrom: 127.0.0.1"),
    ]


def test_wrong_passwords_are_recorded_until_the_address_is_shut_out(visitor, treasurer, audited):
    for _ in range(8):
        visitor(REMOTE_ADDR="127.0.0.9").with_password(password="wrong")
    assert (
        audited("failed to sign in")
        == [("treasurer", "The username and the password did not match.\nFrom: 127.0.0.9")] * 5
    )


def test_what_a_stranger_typed_is_not_kept_and_only_the_first_admin_sees_the_attempt(visitor, signed_in):
    visitor().with_password("my-real-password")
    assert "my-real-password" not in str(list(AuditEntry.objects.values()))
    assert "someone unknown" not in signed_in("admin").get(AUDIT).text
    User.objects.create_superuser("admin")
    assert "someone unknown" in visitor().with_link().visit(AUDIT).text


def test_strangers_cannot_fill_the_audit(client, db, audited):
    for n in range(70):
        client.get(f"/sign-in/guess-{n}/")
    assert len(audited("failed to sign in")) == 60
