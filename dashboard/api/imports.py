"""Importing a file."""

from typing import IO, cast

from django.http import HttpRequest, HttpResponse
from ninja import Router

from dashboard.api import replies
from dashboard.api.auth import caller
from dashboard.api.errors import reply
from dashboard.api.requests import documented_body
from handoffs.imports import import_file
from handoffs.models import Role
from handoffs.tokens import sender_of

router = Router(tags=["Imports"])


class ImportReceipt(replies.Receipt):
    runIds: list[str]


@router.post(
    "/imports",
    response={**replies.errors(400, 403, 413), 200: ImportReceipt, 422: ImportReceipt | replies.Error},
    openapi_extra=documented_body({"type": "string", "format": "binary"}, "application/octet-stream"),
)
def import_upload(request: HttpRequest, filename: str = "upload") -> HttpResponse:
    """The body is a file in any format that Transom reads."""
    token = caller(request, Role.AGENT)
    receipt = import_file(
        token.project_id, filename, cast(IO[bytes], request), sender_of(token), token.role == Role.ADMIN
    )
    return reply({**receipt.view(), "runIds": list(receipt.run_ids)}, 422 if receipt.all_refused else 200)
