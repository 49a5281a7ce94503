"""Large imports, run by a worker while the server that took the file in waits for the receipt.

Whoever runs an import keeps renewing a lease on it. If they die, another worker or the waiting server starts again
from the top, which is safe because a file that is imported twice stores nothing twice.
"""

import contextlib
import logging
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from datetime import timedelta
from typing import IO, Any

import msgspec
from django.db import connection
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from dashboard.operations.models import StagedChunk, StagedImport
from dashboard.operations.pulses import worker_is_alive
from handoffs.imports import import_file
from handoffs.ingest import Receipt
from handoffs.protocol.events import Sender
from handoffs.protocol.refusals import MIB, Refused
from handoffs.protocol.values import DECODER, clean, dump
from handoffs.store.writer import DATABASE_AWAY, Unavailable, database_away, release_connection

logger = logging.getLogger(__name__)

LARGE = 8 * MIB
_CHUNK = MIB
_LEASE = timedelta(seconds=15)
_RENEWAL_SECONDS = 3
_POLL_SECONDS = 0.25
_ABANDONED = timedelta(minutes=5)


def run_import(project_id: int, name: str, file: IO[bytes], sender: Sender, is_admin: bool) -> Receipt:
    """`import_file`, on a worker if the file is large and one is alive."""
    if not worker_is_alive():
        return import_file(project_id, name, file, sender, is_admin)
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        size = copy.tell()
        copy.seek(0)
        if size < LARGE:
            return import_file(project_id, name, copy, sender, is_admin)
        arguments = [project_id, clean(name), msgspec.to_builtins(sender), is_admin]
        staged = StagedImport.objects.create(arguments=arguments, awaited=Now())
        ours = StagedImport.objects.filter(pk=staged.pk)
        try:
            with _renewing(ours, "awaited"):
                while data := copy.read(_CHUNK):
                    StagedChunk.objects.create(staged=staged, data=data)
                ours.update(ready=True)
                return _receipt(_await(ours))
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


def _await(ours: QuerySet[StagedImport]) -> str:
    while (outcome := ours.values_list("outcome", flat=True).get()) is None:
        if worker_is_alive() or not _run_one(ours):
            release_connection()
            time.sleep(_POLL_SECONDS)
    return outcome


def _run_one(candidates: QuerySet[StagedImport]) -> bool:
    free = candidates.filter(Q(held=None) | Q(held__lt=Now() - _LEASE), ready=True, outcome=None)
    staged, holder = free.order_by("pk").first(), uuid.uuid4().hex
    if staged is None or not free.filter(pk=staged.pk).update(holder=holder, held=Now()):
        return False
    ours = StagedImport.objects.filter(pk=staged.pk, holder=holder)
    with _renewing(ours, "held"):
        ours.update(outcome=dump(_outcome(staged)))
    return True


def _outcome(staged: StagedImport) -> dict[str, Any]:
    project_id, name, sender, is_admin = staged.arguments
    try:
        with tempfile.TemporaryFile() as file:
            for chunk_id in staged.chunks.order_by("pk").values_list("pk", flat=True):
                file.write(StagedChunk.objects.get(pk=chunk_id).data)
            file.seek(0)
            receipt = import_file(project_id, name, file, msgspec.convert(sender, Sender), is_admin)
    except Refused as refusal:
        return {"refused": [refusal.code, refusal.message]}
    except (*DATABASE_AWAY, Unavailable):
        return {"unavailable": True}
    except Exception:
        logger.exception("An import failed")
        return {}
    logger.info("import", extra={"fields": {"accepted": receipt.accepted, "duplicates": receipt.duplicates}})
    return {"receipt": msgspec.to_builtins(receipt)}


def _receipt(text: str) -> Receipt:
    match DECODER.decode(text):
        case {"receipt": receipt}:
            return msgspec.convert(receipt, Receipt)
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
