"""Importing a file."""

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from dashboard.api import replies
from dashboard.api.auth import caller
from dashboard.api.errors import reply
from dashboard.api.requests import Id, documented_body
from dashboard.imports.uploads import Upload
from handoffs.actions.tokens import sender_of
from handoffs.models import Role

router = Router(tags=["Imports"])


class RefusedLine(replies.RefusedItem):
    line: int | None = Field(description="Null in a file that has no lines")


class ImportReceipt(BaseModel):
    accepted: int
    duplicates: int
    refused: list[RefusedLine] = Field(description="The first 10,000")
    unlisted: int = Field(description="How many more were refused")
    runIds: list[str] = Field(description="The runs that hold what is in the file")
    format: str


@router.post(
    "/imports",
    response={**replies.errors(400, 403, 409, 413), 200: ImportReceipt, 422: ImportReceipt | replies.Error},
    openapi_extra=documented_body({"type": "string", "format": "binary"}, "application/octet-stream"),
)
def import_upload(request: HttpRequest, filename: str = "upload", runId: Id | None = None) -> HttpResponse:
    """The body is a file in any format that Transom reads, gzipped or not. The receipt comes once all is stored."""
    token = caller(request, Role.AGENT)
    imported = Upload(request, filename).import_into(
        token.project_id, sender_of(token), token.role == Role.ADMIN, runId
    )
    return reply(imported.view(), 422 if imported.all_refused else 200)
