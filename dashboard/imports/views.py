"""The import page, and the files that are dropped on it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.template.loader import render_to_string
from msgspec import structs

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.imports.uploads import Upload
from handoffs.ingest.imports import Imported
from handoffs.models import Role, RunRow
from handoffs.protocol.json_values import dump
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import Unavailable, release_connection

logger = logging.getLogger(__name__)

# An import can take minutes, so it keeps off the threads that pages and sockets share.
_IMPORTING = ThreadPoolExecutor(4, "import")
_REPORT_SECONDS = 0.4
_SHOWN_LINES = 200
_SHOWN_RUNS = 20


@project_page()
def import_page(request: HttpRequest, viewer: Viewer) -> HttpResponseBase:
    """A POST's body is a file. The reply is JSON Lines: `share` as it goes in, and then the `html` of the outcome."""
    if request.method != "POST":
        return render_page(request, viewer, "imports/page.html", {"section": "runs"})
    viewer.require(Role.AGENT)
    dropped = _Dropped(viewer, Upload(request, request.GET.get("filename", "")), "inFolder" in request.GET)
    response = StreamingHttpResponse(dropped.reports(), content_type="application/x-ndjson")
    response["X-Accel-Buffering"] = "no"
    return response


class _Dropped:
    def __init__(self, viewer: Viewer, upload: Upload, in_folder: bool) -> None:
        self.viewer, self.upload, self.in_folder, self.share = viewer, upload, in_folder, 0.0

    async def reports(self) -> AsyncIterator[str]:
        outcome = asyncio.wrap_future(_IMPORTING.submit(self._outcome))
        while not outcome.done():
            yield dump({"share": round(self.share, 4)}) + "\n"
            await asyncio.wait([outcome], timeout=_REPORT_SECONDS)
        yield dump({"html": outcome.result()}) + "\n"

    def _outcome(self) -> str:
        viewer = self.viewer
        # What a file says is a sender's word, even though a person brought it.
        sender = structs.replace(viewer.sender, origin="sender")
        try:
            imported = self.upload.import_into(viewer.project.pk, sender, viewer.is_admin, progress=self._advance)
            context = self._context(imported)
        except (Refused, Unavailable) as error:
            # A folder of recordings holds other things too.
            context = {"problem": error.message, "skipped": self.in_folder and error.code == "unknown_format"}
        except Exception:
            logger.exception("An import failed")
            context = {"problem": "Something went wrong in Transom. Its log has the details."}
        finally:
            release_connection()
        return render_to_string("imports/outcome.html", {"project": viewer.project, **context})

    def _advance(self, share: float) -> None:
        self.share = share

    def _context(self, imported: Imported) -> dict[str, object]:
        rows = RunRow.objects.filter(project=self.viewer.project, run_id__in=imported.run_ids[:_SHOWN_RUNS])
        refused = len(imported.refused) + imported.unlisted
        return {
            "imported": imported,
            "runs": [row.run for row in rows.order_by("opened")],
            "more_runs": max(0, len(imported.run_ids) - _SHOWN_RUNS),
            "refused": refused,
            "lines": imported.refused[:_SHOWN_LINES],
            "more_lines": max(0, refused - _SHOWN_LINES),
        }
