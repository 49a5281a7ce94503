from datetime import timedelta
from decimal import Decimal
from typing import Any

from django import forms
from django.contrib.auth import authenticate
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import User
from django.core.validators import DomainNameValidator
from django.http import HttpRequest

from dashboard.accounts.edit_form import EditForm
from dashboard.accounts.members import possible_deciders
from dashboard.accounts.models import MEMBER_ROLES, RoleGrant
from handoffs.models import Project, Role
from handoffs.protocol.fields import MAX_NAME, read_name
from handoffs.protocol.gate import plain

_PASSWORD_HELP = "At least 10 characters, not a common password, and not like your username."


class _NoColons:
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **{"label_suffix": "", **options})


class NameField(forms.CharField):
    """The name of a project, a token, an agent or a room."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=MAX_NAME, **options)
        self.widget.attrs |= {"autocapitalize": "none", "autocomplete": "off"}

    def clean(self, value: Any) -> str:
        name = super().clean(value)
        try:
            return read_name(name) if name else ""
        except ValueError as error:
            raise forms.ValidationError(f"A name {error}.") from None


class SignInForm(_NoColons, auth_forms.AuthenticationForm):
    error_messages = auth_forms.AuthenticationForm.error_messages | {
        "invalid_login": "That username and password do not match. Capitals matter in both."
    }


class NewAccountForm(_NoColons, auth_forms.UserCreationForm):  # type: ignore[type-arg]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.fields["username"].help_text = "Your decisions will carry this name. Use letters, digits and “@.+-_”."
        self.fields["password1"].help_text = _PASSWORD_HELP
        self.fields["password2"].label, self.fields["password2"].help_text = "Password again", ""


class PasswordForm(_NoColons, auth_forms.SetPasswordForm):  # type: ignore[type-arg]
    current = forms.CharField(
        label="Current password", strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"})
    )
    field_order = ["current"]

    def __init__(self, request: HttpRequest, user: User, asks_current: bool) -> None:
        super().__init__(user, request.POST if request.method == "POST" else None)
        self.request = request
        self.fields["new_password1"].help_text = _PASSWORD_HELP
        self.fields["new_password2"].label, self.fields["new_password2"].help_text = "New password again", ""
        if not asks_current:
            del self.fields["current"]

    def clean_current(self) -> None:
        # Through the backends, so that guessing here is throttled as it is at sign-in.
        if authenticate(self.request, username=self.user.username, password=self.cleaned_data["current"]) is None:
            raise forms.ValidationError("That is not your current password.")


class CodeForm(_NoColons, forms.Form):
    code = forms.CharField(
        max_length=40,
        widget=forms.TextInput({"autocomplete": "one-time-code", "inputmode": "numeric", "autofocus": True}),
    )

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST if request.method == "POST" else None)


class ProjectForm(_NoColons, forms.Form):
    name = NameField(help_text="It appears in the project's addresses, and cannot be changed.")


class SettingsForm(EditForm):
    ack_timeout = forms.DecimalField(
        label="Acknowledgement deadline, in seconds",
        min_value=0,
        max_value=365 * 86_400,
        decimal_places=3,
        help_text="For new handoffs, when neither they nor a contract state one. 0 means no deadline.",
    )
    vague_phrases = forms.CharField(
        required=False,
        max_length=20_000,
        widget=forms.Textarea({"rows": 8}),
        help_text="One a line. A new handoff whose whole objective is one of these is flagged as underspecified. "
        "Capitals, punctuation and “please” are ignored.",
    )
    retention_days = forms.IntegerField(
        label="Keep runs for, in days",
        required=False,
        min_value=1,
        max_value=36_500,
        help_text="Runs with no event for this long are deleted for good, unless they have an open request or a "
        "post-mortem. Leave it empty to keep them all. The audit is always kept.",
    )

    def __init__(self, project: Project, data: Any = None) -> None:
        initial = {
            "ack_timeout": Decimal(project.ack_timeout_ms) / 1000,
            "vague_phrases": "\n".join(project.vague_phrases),
            "retention_days": project.retention_days,
        }
        super().__init__(data, initial=initial)

    def clean_vague_phrases(self) -> list[str]:
        phrases: dict[str, str] = {}
        for line in filter(None, map(str.strip, self.cleaned_data["vague_phrases"].splitlines())):
            if len(line) >= 200:
                raise forms.ValidationError(f"“{line[:40]}…” is too long: a phrase has under 200 characters.")
            if not plain(line):
                raise forms.ValidationError(f"“{line}” has no word to match.")
            phrases.setdefault(plain(line), line)
        return list(phrases.values())

    def project_fields(self) -> dict[str, Any]:
        values = dict(self.cleaned_data)
        return {"ack_timeout_ms": int(values.pop("ack_timeout") * 1000), **values}


class RoleForm(_NoColons, forms.Form):
    role = forms.TypedChoiceField(choices=MEMBER_ROLES, coerce=Role)


class InvitationForm(RoleForm):
    invitee = NameField(label="Who it is for", help_text="A name or an address, for your records. Nothing is sent.")
    field_order = ["invitee"]


class RoleGrantForm(RoleForm):
    kind = forms.ChoiceField(label="To everyone with", choices=RoleGrant.Kind.choices)
    value = forms.CharField(
        label="Domain or group",
        max_length=255,
        widget=forms.TextInput({"autocapitalize": "none", "autocomplete": "off"}),
        help_text="A domain such as example.com, which does not cover its subdomains, or a group exactly as your "
        "provider names it.",
    )
    field_order = ["role", "kind", "value"]

    def clean_value(self) -> str:
        value: str = self.cleaned_data["value"]
        if self.cleaned_data.get("kind") == RoleGrant.Kind.DOMAIN:
            value = value.removeprefix("@").lower()
            DomainNameValidator(accept_idna=False, message="A domain is what follows the @, as in example.com.")(value)
        return value


class _People(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    widget = forms.CheckboxSelectMultiple
    default_error_messages = {"required": "Choose at least one person."}


class DecidersForm(EditForm):
    room = NameField(widget=forms.TextInput({"list": "known-names"}))

    def __init__(self, project: Project, data: Any = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data, initial=initial)
        self.fields["people"] = _People(possible_deciders(project), label="Only these people may decide")


class TokenForm(_NoColons, forms.Form):
    name = NameField(help_text="What will use it. Its events and decisions carry this name.")
    role = forms.TypedChoiceField(
        coerce=Role,
        choices=[
            (Role.AGENT, "Agent: reads and sends events"),
            (Role.VIEWER, "Viewer: only reads"),
            (Role.APPROVER, "Approver: reads and decides"),
            (Role.ADMIN, "Admin: also sends, and stores contracts"),
        ],
    )
    agent = NameField(
        label="Speaks only as (optional)",
        required=False,
        widget=forms.TextInput({"list": "known-names"}),
        help_text="An agent's name. Without one, the token can send events under any name.",
    )
    expires_in = forms.TypedChoiceField(
        label="Expires",
        required=False,
        coerce=lambda days: timedelta(days=int(days)),
        empty_value=None,
        choices=[("", "Never"), (1, "In a day"), *((days, f"In {days} days") for days in (7, 30, 90, 365))],
    )

    def clean_agent(self) -> str:
        agent: str = self.cleaned_data["agent"]
        if agent and self.cleaned_data.get("role") != Role.AGENT:
            raise forms.ValidationError("Only a token with the agent role can be tied to one agent.")
        return agent
