from typing import Any

from django import forms

from dashboard.accounts.edit_form import EditForm
from handoffs.notifications import channels
from handoffs.notifications.models import Channel, Rule, Trigger

_WHEN = {
    Trigger.RAISED: "A request needs approval",
    Trigger.EXPIRING: "A request is about to expire",
    Trigger.REJECTED: "A handoff is rejected",
    Trigger.UNACKNOWLEDGED: "A handoff goes unacknowledged",
    Trigger.FIRST_BREAK: "A run has its first break",
    Trigger.NEW_PROBLEM: "A problem is new (one message, however many runs have it)",
    Trigger.RETURNED: "A resolved problem returns",
    Trigger.RISING: "A problem becomes much more frequent",
}


class RuleForm(EditForm):
    name = forms.CharField(max_length=100, widget=forms.TextInput({"placeholder": "Payments channel"}))
    triggers = forms.MultipleChoiceField(
        label="Notify when",
        choices=list(_WHEN.items()),
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one."},
    )
    channel = forms.ChoiceField(label="Send by", choices=Channel.choices, widget=forms.RadioSelect)
    url = forms.CharField(
        label="URL",
        max_length=2_000,
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}),
        help_text=(
            "For Slack or Discord, the incoming webhook’s address. For e-mail, "
            "<code>mailtos://user:password@smtp.example.com?from=transom@example.com&amp;to=ops@example.com</code>. "
            "Other services take their Apprise URL. It is never shown again."
        ),
    )

    def __init__(self, rule: Rule, data: Any = None) -> None:
        initial = {"name": rule.name, "triggers": rule.triggers.split(), "channel": rule.channel}
        super().__init__(data, initial=initial)
        self.rule = rule
        if rule.pk:
            del self.fields["channel"]
            self.fields["url"].required = False
            self.fields["url"].help_text = "Leave it empty to keep the present one."

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if self.rule.project.notification_rules.filter(name=name).exclude(pk=self.rule.pk).exists():
            raise forms.ValidationError("Another rule has this name.")
        return name

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        if url:
            try:
                self.destination = channels.describe(self.cleaned_data.get("channel", self.rule.channel), url)
            except channels.Undeliverable as problem:
                raise forms.ValidationError(str(problem)) from None
        return url

    def save(self) -> Rule:
        rule, data = self.rule, self.cleaned_data
        rule.name, rule.triggers = data["name"], " ".join(each for each in Trigger if each in data["triggers"])
        rule.channel = data.get("channel", rule.channel)
        if data["url"]:
            rule.url, rule.destination, rule.failing = data["url"], self.destination, False
        if rule.channel == Channel.WEBHOOK and not rule.secret:
            rule.secret = channels.new_secret()
        rule.save()
        return rule
