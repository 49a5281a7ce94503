"""Large imports, run by a worker while the server that took the file in waits for the receipt.

Whoever runs an import keeps renewing a lease on it. If they die, another worker or the waiting server starts again
from the top, which is safe because a file that is imported twice stores nothing twice.
"""

import contextlib
import logging
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec
from django.db import connection
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from dashboard.operations.heartbeats import worker_is_alive
from dashboard.operations.models import StagedChunk, StagedImport
from handoffs.ingest.imports import Imported, import_file
from handoffs.protocol.events import Sender
from handoffs.protocol.json_values import DECODER, clean, dump
from handoffs.protocol.refusals import MIB, Refused
from handoffs.store.writer import DATABASE_AWAY, Unavailable, database_away, release_connection

logger = logging.getLogger(__name__)

Progress = Callable[[float], object]

_LARGE = 8 * MIB
_CHUNK = MIB
_LEASE = timedelta(seconds=15)
_RENEWAL_SECONDS = 3
_POLL_SECONDS = 0.25
_ABANDONED = timedelta(minutes=5)


def run_import(
    project_id: int,
    path: Path,
    name: str,
    sender: Sender,
    *,
    is_admin: bool = False,
    run_id: str | None = None,
    progress: Progress | None = None,
) -> Imported:
    """`import_file`, on a worker if the file is large and one is alive."""
    if path.stat().st_size < _LARGE or not worker_is_alive():
        return import_file(project_id, path, name, sender, is_admin=is_admin, run_id=run_id, progress=progress)
    arguments = [project_id, clean(name), msgspec.to_builtins(sender), is_admin, run_id]
    staged = StagedImport.objects.create(arguments=arguments, awaited=Now())
    ours = StagedImport.objects.filter(pk=staged.pk)
    try:
        with _renewing(ours, "awaited"), path.open("rb") as file:
            while data := file.read(_CHUNK):
                StagedChunk.objects.create(staged=staged, data=data)
            ours.update(ready=True)
            return _imported(_await(ours, progress or (lambda share: None)))
    finally:
        with contextlib.suppress(*DATABASE_AWAY):
            ours.delete()


def run_staged(now: int) -> bool:
    """A worker's job: run one import that nobody else is running."""
    return _run_one(StagedImport.objects.filter(awaited__gt=Now() - _LEASE))


def forget_abandoned(now: int) -> bool:
    """Drop the files whose server died. Their senders got no receipt, and will send them again."""
    if abandoned := StagedImport.objects.filter(awaited__lt=Now() - _ABANDONED).first():
        abandoned.delete()
    return bool(abandoned)


def _await(ours: QuerySet[StagedImport], progress: Progress) -> str:
    while True:
        share, outcome = ours.values_list("share", "outcome").get()
        progress(share)
        if outcome is not None:
            return outcome
        if worker_is_alive() or not _run_one(ours):
            release_connection()
            time.sleep(_POLL_SECONDS)


def _run_one(candidates: QuerySet[StagedImport]) -> bool:
    free = candidates.filter(Q(held=None) | Q(held__lt=Now() - _LEASE), ready=True, outcome=None)
    staged, holder = free.order_by("pk").first(), uuid.uuid4().hex
    if staged is None or not free.filter(pk=staged.pk).update(holder=holder, held=Now()):
        return False
    ours = StagedImport.objects.filter(pk=staged.pk, holder=holder)
    with _renewing(ours, "held"):
        ours.update(outcome=dump(_outcome(staged, lambda share: ours.update(share=share))))
    return True


def _outcome(staged: StagedImport, progress: Progress) -> dict[str, Any]:
    project_id, name, sender, is_admin, run_id = staged.arguments
    try:
        with tempfile.NamedTemporaryFile() as file:
            for chunk_id in staged.chunks.order_by("pk").values_list("pk", flat=True):
                file.write(StagedChunk.objects.get(pk=chunk_id).data)
            file.flush()
            source = (Path(file.name), name, msgspec.convert(sender, Sender))
            imported = import_file(project_id, *source, is_admin=is_admin, run_id=run_id, progress=progress)
    except Refused as refusal:
        return {"refused": [refusal.code, refusal.message]}
    except (*DATABASE_AWAY, Unavailable):
        return {"unavailable": True}
    except Exception:
        logger.exception("An import failed")
        return {}
    logger.info("import", extra={"fields": {"accepted": imported.accepted, "duplicates": imported.duplicates}})
    return {"imported": asdict(imported)}


def _imported(text: str) -> Imported:
    match DECODER.decode(text):
        case {"imported": fields}:
            return Imported(**fields)
        case {"refused": [code, message]}:
            raise Refused(code, message)
        case {"unavailable": True}:
            raise database_away()
    raise RuntimeError("The import failed on a worker, whose log has the details.")


@contextlib.contextmanager
def _renewing(rows: QuerySet[StagedImport], column: str) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(_RENEWAL_SECONDS):
            with contextlib.suppress(*DATABASE_AWAY):
                rows.update(**{column: Now()})
            connection.close()

    threading.Thread(target=renew, name="lease", daemon=True).start()
    try:
        yield
    finally:
        done.set()
