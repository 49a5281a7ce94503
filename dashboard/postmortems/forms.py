"""What people send to a post-mortem."""

from typing import Any, get_args

from django import forms

from dashboard.accounts.edit_form import EditForm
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
    form_opened = forms.JSONField(required=False)

    def clean_form_opened(self) -> str:
        match self.cleaned_data["form_opened"]:
            case {"text": str(text)} if len(text) <= 2 * LONGEST_TEXT:
                return text
        return ""


class CommentForm(forms.Form):
    text = _Text(label="Comment", max_length=10_000)
    packet = forms.CharField(required=False, strip=False)


class ActionForm(forms.Form):
    text = forms.CharField(label="Action", max_length=500)
    owner = forms.CharField(max_length=200, required=False)


class ActionChangeForm(EditForm, ActionForm):
    done = forms.BooleanField(required=False)


class VerdictForm(forms.Form):
    packet = forms.CharField(strip=False)
    verdict = forms.ChoiceField(choices=[(each, each) for each in VERDICTS])
    notes = _Text(max_length=10_000, required=False)
