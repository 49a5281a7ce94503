"""Finding settled requests by their words."""

import unicodedata
from collections.abc import Collection, Iterator
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.dispatch import receiver

from dashboard.approvals.models import SearchText
from handoffs.actions.deletion import deleting
from handoffs.models import EscalationRow
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.json_values import Json, clean, dump
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import committing

_LONGEST = 100_000


def matching(rows: QuerySet[EscalationRow], text: str) -> QuerySet[EscalationRow]:
    """Those that have every word of the text."""
    texts = SearchText.objects.filter(project=OuterRef("project"), raised_seq=OuterRef("raised_seq"))
    for word in clean(text)[:200].split()[:8]:
        rows = rows.filter(Q(run_id__icontains=word) | Exists(texts.filter(words__contains=_folded(word))))
    return rows


def words_of(escalation: Escalation, details: Collection[Json]) -> str:
    """Names, and the values in the details of its events. Keys are left out: every request has much the same."""
    names = [escalation.id, escalation.asker, escalation.decided_by, *(each.by for each in escalation.approvals)]
    said = [[each.get(field) for each in details] for field in ("question", "note", "proposal")]
    return _folded(" ".join(dict.fromkeys(_values([names, *said]))))[:_LONGEST]


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    elif value is not None:
        yield clean(value[: _LONGEST // 5]) if isinstance(value, str) else dump(value)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@receiver(committing)
def _index_settled(project_state: StoredProjectState, **signal: Any) -> None:
    texts = []
    for changes in project_state.saved:
        first_seq = changes.events[0].seq if changes.events else project_state.last_seq + 1
        for each in changes.escalations.values():
            if each.raised_seq and each.settled_seq and max(each.raised_seq, each.settled_seq) >= first_seq:
                words = words_of(each, [project_state.event(seq).details for seq in each.seqs])
                texts.append(SearchText(project_id=project_state.project_id, raised_seq=each.raised_seq, words=words))
    SearchText.objects.bulk_create(texts, ignore_conflicts=True)


@receiver(deleting)
def _forget_runs(project_id: int, run_ids: Collection[str], **signal: Any) -> None:
    gone = EscalationRow.objects.filter(project_id=project_id, run_id__in=run_ids)
    SearchText.objects.filter(project_id=project_id, raised_seq__in=gone.values("raised_seq")).delete()
