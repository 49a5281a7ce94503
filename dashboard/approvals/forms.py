"""The form for a rule. Its usual condition, a field over a limit, is written as a schema and read back from one."""

import json
from decimal import Decimal
from typing import Any

from django import forms

from dashboard.accounts.forms import NameField
from dashboard.approvals.rules import version_of
from handoffs.protocol.approval_rules import EVERYONE, LONGEST_EXPIRY_MS, MOST_APPROVALS, ApprovalRule, read_rule
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import Refused

_MINUTE_MS = 60_000


def limit_schema(path: str, limit: float, binds_negative: bool = True) -> Json:
    """A payment of -900 moves as much money as one of 900."""
    schema: Json = {"type": "number", **({"minimum": 0} if binds_negative and limit >= 0 else {}), "maximum": limit}
    for depth, key in reversed(list(enumerate(path.split(".")))):
        schema = {**({"type": "object"} if depth else {}), "properties": {key: schema}, "required": [key]}
    return schema


def limit_of(schema: Any) -> tuple[str, float, bool] | None:
    """The field, the limit and whether it binds what is negative, if `limit_schema` would write this very schema."""
    keys, inner = list[str](), schema
    while isinstance(inner, dict) and len(inner.get("properties", ())) == 1:
        ((key, inner),) = inner["properties"].items()
        keys.append(key)
    limit = inner.get("maximum") if isinstance(inner, dict) else None
    if limit is None:
        return None
    found = ".".join(keys), limit, "minimum" in inner
    return found if limit_schema(*found) == schema else None


class RuleForm(forms.Form):
    based_on = forms.CharField(required=False, widget=forms.HiddenInput)
    name = NameField(help_text="A proof names the rules that bound its request.")
    asked_by = NameField(label="Requests of", help_text="An agent, a room, or * for everyone.")
    when = forms.ChoiceField(
        label="Bind a request",
        choices={"over": "when a field is over a limit", "always": "always", "unless": "unless it fits a JSON Schema"},
        widget=forms.RadioSelect,
    )
    field = forms.CharField(
        required=False,
        max_length=200,
        help_text="Of the proposal, such as amount or refund.cents. It binds too if negative, missing or no number.",
    )
    limit = forms.DecimalField(label="Is over", required=False, max_digits=15)
    unless = forms.JSONField(label="JSON Schema", required=False, widget=forms.Textarea({"class": "code", "rows": 8}))
    approvals = forms.IntegerField(label="Different approvers needed", min_value=1, max_value=MOST_APPROVALS)
    allow_edit = forms.BooleanField(label="Approvers may edit the proposal", required=False)
    people_only = forms.BooleanField(label="Only people who are signed in may decide, and no token", required=False)
    minutes = forms.DecimalField(
        label="Expires after, in minutes",
        required=False,
        min_value=0,
        max_value=LONGEST_EXPIRY_MS // _MINUTE_MS,
        help_text="If empty, only the agent sets an expiry.",
    )

    def __init__(self, stored: ApprovalRule | None, data: Any = None) -> None:
        rule = stored or ApprovalRule("", EVERYONE, approvals=2)
        field, limit, _ = limit_of(rule.unless) or ("", None, False)
        initial = {
            "based_on": version_of(stored),
            "name": rule.name,
            "asked_by": rule.asked_by,
            "when": "over" if field or not stored else "always" if rule.unless is None else "unless",
            "field": field,
            "limit": limit,
            "unless": rule.unless,
            "approvals": rule.approvals,
            "allow_edit": rule.allow_edit,
            "people_only": rule.people_only,
            "minutes": rule.expires_in_ms and f"{rule.expires_in_ms / _MINUTE_MS:.12g}",
        }
        super().__init__(data, initial=initial, label_suffix="")
        self.fields["name"].disabled = stored is not None
        self.fields["asked_by"].widget.attrs["list"] = "known-names"

    def clean(self) -> None:
        data, when = self.cleaned_data, self.cleaned_data.get("when")
        needed = {"over": ("field", "limit"), "unless": ("unless",)}.get(when or "", ())
        for name in ("field", "limit", "unless"):
            if name not in needed:
                self.errors.pop(name, None)
            elif data.get(name) in (None, "") and name not in self.errors:
                self.add_error(name, "This field is required.")
        if self.errors:
            return
        unless = limit_schema(data["field"], _number(data["limit"])) if when == "over" else data.get("unless")
        body = {name: data[name] for name in ("asked_by", "approvals", "allow_edit", "people_only")}
        body["unless"] = None if when == "always" else unless
        body["expires_in_ms"] = None if data["minutes"] is None else round(data["minutes"] * _MINUTE_MS)
        try:
            self.rule = read_rule(data["name"], body)
        except Refused as refusal:
            self.add_error(None, refusal.message)


def _number(amount: Decimal) -> Any:
    return json.loads(f"{amount:f}")
