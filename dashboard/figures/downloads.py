"""Training data as a file, for the page and for the API."""

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from dashboard.server.threads import streamed
from handoffs.queries.training import Format, training_lines


def training_response(project_id: int, kind: Format, run_id: str | None, target: str | None) -> StreamingHttpResponse:
    lines = training_lines(project_id, kind, run_id, target)
    response = StreamingHttpResponse(streamed(lines), content_type="application/x-ndjson")
    response["Content-Disposition"] = content_disposition_header(True, f"{kind}.jsonl") or ""
    return response
