"""Ids that were once shown keep answering, though inference has since replaced their packet or their run."""

from collections.abc import Collection, Mapping
from typing import Literal

from handoffs.models import AliasRow
from handoffs.store import sql

Subject = Literal["packet", "run"]


def successor(project_id: int, subject: Subject, old_id: str) -> str | None:
    rows = AliasRow.objects.filter(project_id=project_id, key=f"{subject} {old_id}")
    return rows.values_list("successor", flat=True).first()


def add(project_id: int, subject: Subject, successors: Mapping[str, tuple[str, str]]) -> None:
    """Each old id has a successor and the run that that is in. Ids that led to an old one lead to its successor."""
    renamed = {f"{subject} {old}": new for old, new in successors.items()}
    earlier = sql.select(AliasRow, "key, successor", project_id, "successor", successors)
    renamed |= {key: successors[old] for key, old in earlier if key.startswith(subject)}
    sql.upsert(AliasRow, "key", "successor, run_id", [(project_id, key, *new) for key, new in renamed.items()])


def forget_runs(project_id: int, run_ids: Collection[str]) -> None:
    sql.delete(AliasRow, project_id, "run_id", run_ids)
