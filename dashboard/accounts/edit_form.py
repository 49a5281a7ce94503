"""The base of every form that edits something that another person can edit too."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpRequest
from django.utils.datastructures import MultiValueDict

from handoffs.models import Project
from handoffs.protocol.json_values import brief
from handoffs.store import sql

OPENED = "form_opened"


class EditForm(forms.Form):
    """Saves only what its writer changed, and refuses a field that someone else has changed too.

    `initial` must be what is stored now. The page carries what was stored when it was opened, and a field that the
    writer left as it was then is taken as it is now. So `cleaned_data` can be saved whole.
    """

    form_opened = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any = None, **options: Any) -> None:
        super().__init__(data, **{"label_suffix": "", **options})
        self.fields[OPENED].initial = lambda: json.dumps(self.stored)
        self.conflicts: dict[str, Any] = {}
        """By field, what someone else saved meanwhile."""

    @cached_property
    def stored(self) -> dict[str, Any]:
        return {
            name: _comparable(field, field.prepare_value(self.initial.get(name)))
            for name, field in self.fields.items()
            if name != OPENED
        }

    def full_clean(self) -> None:
        if self.is_bound:
            self._merge()
        super().full_clean()
        for name, theirs in self.conflicts.items():
            change = f"changed this to “{brief(theirs, 200)}”" if theirs else "cleared this"
            self.add_error(name, f"Someone {change} meanwhile, so nothing is saved. Save again to replace theirs.")
        if self.is_bound:
            self.cleaned_data.pop(OPENED, None)

    def _merge(self) -> None:
        opened = self.stored
        with suppress(ValueError, TypeError, RecursionError):
            opened = opened | json.loads(self.data.get(OPENED, ""))
        merged: MultiValueDict[str, Any] = MultiValueDict({OPENED: [json.dumps(self.stored)]})
        for name, now in self.stored.items():
            field = self.fields[name]
            sent = field.widget.value_from_datadict(self.data, self.files, name)
            ours, then = _comparable(field, sent), _comparable(field, opened[name])
            if isinstance(now, list):
                merged.setlist(name, sorted({*now, *(set(ours) - set(then))} - (set(then) - set(ours))))
            elif ours == then or field.disabled:
                merged[name] = now
            else:
                merged[name] = sent
                if now not in (then, ours):
                    self.conflicts[name] = now
        self.data = merged


@contextmanager
def saving(request: HttpRequest, project: Project) -> Iterator[None]:
    """Around reading what is stored and saving the form, so that two saves at one moment take turns."""
    if request.method != "POST":
        yield
        return
    with transaction.atomic():
        sql.lock_project(project.pk)
        yield


def _comparable(field: forms.Field, value: Any) -> Any:
    """As it would come back from a browser, which sends text, and every line break as CR LF."""
    if getattr(field.widget, "allow_multiple_selected", False):
        return sorted(map(str, value)) if isinstance(value, list) else []
    if isinstance(field, forms.BooleanField):
        return bool(value)
    return "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n").strip()
