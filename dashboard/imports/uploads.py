"""A request's body as a file to import, for the API and the drop zone."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from django.http import HttpRequest

from dashboard.imports.staged import run_import
from handoffs.ingest.imports import Imported
from handoffs.ingest.submit import limits
from handoffs.protocol.events import Sender
from handoffs.protocol.refusals import MIB


class Upload:
    """Holds the body on disk until it has been imported."""

    def __init__(self, request: HttpRequest, filename: str) -> None:
        self.name = re.split(r"[/\\]", filename)[-1].strip() or "upload"
        self._folder = tempfile.TemporaryDirectory(prefix="transom-")
        self._path = Path(self._folder.name, "upload")
        with self._path.open("wb") as file:
            # A byte past the limit is enough for the import to refuse it.
            while file.tell() <= limits().import_bytes and (chunk := request.read(MIB)):
                file.write(chunk)

    def import_into(
        self,
        project_id: int,
        sender: Sender,
        is_admin: bool,
        run_id: str | None = None,
        progress: Callable[[float], object] | None = None,
    ) -> Imported:
        with self._folder:
            return run_import(
                project_id, self._path, self.name, sender, is_admin=is_admin, run_id=run_id, progress=progress
            )
