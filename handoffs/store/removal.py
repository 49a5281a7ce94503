"""Removing the rows of deleted runs, a bounded number to a transaction. Each step needs the project's lock."""

from collections.abc import Collection, Iterator
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Left

from handoffs.formats import otlp
from handoffs.models import Deletion, EventRow, NoteRow, PacketRow, RecordRow, RunRow, TraceRunRow
from handoffs.store import aliases, bodies, log, sql, traces
from handoffs.store.splitting import LIST, is_key

_ROWS = 2_500
_LARGE_BODY = 40
"""One that is in pieces counts as so many rows."""
_GROUPS = 200


def step(deletion: Deletion) -> bool:
    """Returns whether there is more to remove. Only then is the deletion kept in the database."""
    removed = 0
    for count in _remove(deletion):
        if (removed := removed + count) >= _ROWS:
            deletion.save()
            return True
    if deletion.pk:
        deletion.delete()
    return False


def _remove(deletion: Deletion) -> Iterator[int]:
    """It can stop at any yield, and start again from the beginning. Events go first, as they name the records."""
    project_id, run_ids = deletion.project_id, deletion.run_ids
    ours = {"project_id": project_id, "run_id__in": run_ids}
    while (events := _some(EventRow.objects.filter(**ours), "seq", "basis"))[0]:
        deletion.groups = sorted(_forget_records(project_id, events[0]).union(deletion.groups))
        log.delete(project_id, "seq", [seq for seq, _ in events[0]])
        yield events[1]
    while packets := list(PacketRow.objects.filter(**ours).values_list("packet_id", flat=True)[: _ROWS // 2]):
        sql.delete(PacketRow, project_id, "packet_id", packets)
        yield len(packets)
    while groups := set(deletion.groups[:_GROUPS]):
        # A trace that another run rests on stays.
        groups.difference_update(traces.runs_of(project_id, groups))
        traces.forget(project_id, groups)
        while (records := _some(RecordRow.objects.filter(project_id=project_id, group_key__in=groups), "key"))[0]:
            bodies.delete(RecordRow, project_id, "key", [key for (key,) in records[0]])
            yield records[1]
        sql.delete(NoteRow, project_id, "family", groups)
        del deletion.groups[:_GROUPS]
        yield len(groups)
    sql.delete(TraceRunRow, project_id, "run_id", run_ids)
    aliases.forget_runs(project_id, run_ids)


def _some(rows: QuerySet[Any], *columns: str) -> tuple[list[tuple[Any, ...]], int]:
    """Half of what a step may remove, and how many rows that counts as."""
    found, weight = [], 0
    for *row, start in rows.values_list(*columns, Left("body", len(LIST)))[: _ROWS // 2]:
        found.append(tuple(row))
        if (weight := weight + (_LARGE_BODY if is_key(start) else 1)) >= _ROWS // 2:
            break
    return found, weight


def _forget_records(project_id: int, events: list[tuple[Any, ...]]) -> set[str]:
    """Of formats other than spans. Returns the groups of all the records that these events rest on."""
    groups = {trace_id for _, basis in events if basis and (trace_id := traces.named_by(basis))}
    others = log.find(project_id, "seq", [seq for seq, basis in events if basis and not traces.named_by(basis)])
    keys = {key for event in others for key in (event.basis, event.content.get("record")) if key}
    found = dict(sql.select(RecordRow, "key, group_key", project_id, "key", keys))
    for column in ("key", "link"):
        bodies.delete(RecordRow, project_id, column, found)
    return groups.union(filter(None, found.values()))


def groups_of(project_id: int, run_ids: Collection[str]) -> list[str]:
    """The groups of records that belong to these runs, whether or not an event names them."""
    linked = {each for (each,) in sql.select(TraceRunRow, "trace_id", project_id, "run_id", run_ids)}
    return sorted(linked.union(map(otlp.group_of, run_ids)))


def find_strays(project_id: int, before: int, most: int) -> list[str]:
    """Up to `most` old traces that are in no run, such as a framework's own traffic. It needs no lock."""
    notes = NoteRow.objects.filter(project_id=project_id)
    spans = RecordRow.objects.filter(project_id=project_id, format=otlp.FORMAT)
    old = {
        *spans.filter(received__lt=before).values_list("group_key", flat=True).distinct(),
        *notes.filter(updated__lt=before, key__endswith="/trace").values_list("family", flat=True),
    }
    runs = RunRow.objects.filter(project_id=project_id).values_list("run_id", flat=True)
    groups = {group for group in old if group}.difference(map(otlp.group_of, runs.iterator()))
    return sorted(groups.difference(traces.runs_of(project_id, groups)))[:most]
