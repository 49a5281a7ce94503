"""What people send to a post-mortem."""

from typing import Any, get_args

from django import forms

from dashboard.postmortems.models import LONGEST_TEXT, Part
from handoffs.protocol.fields import VerdictName

VERDICTS = get_args(get_args(VerdictName)[0])


class _Text(forms.CharField):
    def to_python(self, value: Any) -> str:
        """A browser sends every line break as CR LF."""
        return (super().to_python(value) or "").replace("\r\n", "\n")


class RevisionForm(forms.Form):
    part = forms.ChoiceField(choices=Part.choices)
    text = _Text(max_length=LONGEST_TEXT, required=False, strip=False)
    based_on = forms.IntegerField(min_value=0, max_value=2**63 - 1)


class CommentForm(forms.Form):
    text = _Text(label="Comment", max_length=10_000)
    packet = forms.CharField(required=False, strip=False)


class ActionForm(forms.Form):
    text = forms.CharField(label="Action", max_length=500)
    owner = forms.CharField(max_length=200, required=False)


class ActionChangeForm(forms.Form):
    """Only the fields that are sent change, so one person's tick never undoes another's new owner."""

    text = forms.CharField(label="Action", max_length=500, required=False)
    owner = forms.CharField(max_length=200, required=False)
    done = forms.BooleanField(required=False)


class VerdictForm(forms.Form):
    packet = forms.CharField(strip=False)
    verdict = forms.ChoiceField(choices=[(each, each) for each in VERDICTS])
    notes = _Text(max_length=10_000, required=False)
