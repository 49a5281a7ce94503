"""Reading what a request brings: its body, its paging and the ids in its query."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, Annotated, Any, TypeVar, cast

from django.http import HttpRequest, HttpResponse
from django.utils.datastructures import MultiValueDict
from ninja import Schema
from ninja.parser import Parser
from pydantic import AfterValidator, BaseModel, Field, ValidationError
from pydantic.alias_generators import to_camel

from dashboard.api.errors import reply
from handoffs.formats import request_bodies
from handoffs.ingest.submit import limits
from handoffs.protocol import timestamps
from handoffs.protocol.fields import explain, read_name
from handoffs.protocol.json_values import Json, clean, dump
from handoffs.protocol.refusals import Refused

T = TypeVar("T")
Body = TypeVar("Body", bound=BaseModel)

Id = Annotated[str, AfterValidator(read_name)]
CleanText = Annotated[str, AfterValidator(clean)]
Seq = Annotated[int, Field(ge=0, lt=2**63)]


class QueryParser(Parser):
    """Reads `run_id` as `runId`, and `format` in any case. A filter that went unread would return everything."""

    def parse_querydict(self, data: MultiValueDict[str, Any], list_fields: list[str], request: HttpRequest) -> Json:
        given = super().parse_querydict(data, list_fields, request)
        query = {to_camel(name): value for name, value in given.items()} | given
        if "format" in query:
            query["format"] = query["format"].lower()
        return query


class Paging(Schema):
    cursor: Seq | None = Field(None, description="The `next` of the page before")
    limit: int = Field(100, ge=1, description="1,000 at most. A page of very large items may have fewer.")

    @property
    def size(self) -> int:
        return min(self.limit, 1000)


def page(paging: Paging, rows: Iterable[T], view: Callable[[T], Json], cursor: Callable[[T], int]) -> HttpResponse:
    """`rows` should go on past the page if there are more. A page also ends once it is as large as a request may be."""
    texts: list[str] = []
    size, last, more = 0, None, False
    for row in rows:
        if more := len(texts) == paging.size or size > limits().request_bytes:
            break
        texts.append(dump(view(row)))
        size, last = size + len(texts[-1]), cursor(row)
    response = reply(None)
    response.content = f'{{"items":[{",".join(texts)}],"next":{dump(str(last) if more else None)}}}'
    return response


def body_bytes(request: HttpRequest) -> bytes:
    return request_bodies.read_bytes(cast(IO[bytes], request), request.headers.get("Content-Encoding", ""), limits())


def body_json(request: HttpRequest) -> Any:
    return request_bodies.parse(body_bytes(request), limits())


def body_as(request: HttpRequest, model: type[Body]) -> Body:
    try:
        return model.model_validate(body_json(request))
    except ValidationError as error:
        raise Refused("invalid_request", explain(error, "The body")) from None


def documented_body(schema: Json, *media_types: str) -> Json:
    """OpenAPI for a body that the route reads itself."""
    content = {media_type: {"schema": schema} for media_type in media_types or ("application/json",)}
    return {"requestBody": {"required": True, "content": content}}


def moment_of(name: str, text: str | None) -> int | None:
    """A time in a query, written like an event's `timestamp`."""
    if not text:
        return None
    value: str | float = text
    with suppress(ValueError):
        value = float(text)
    try:
        return timestamps.parse(value)
    except ValueError as error:
        hint = " (in a URL, write + as %2B)" if " " in text else ""
        raise Refused("invalid_request", f"{name} {error}{hint}") from None
