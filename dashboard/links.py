"""Ids in URLs. An id is any text, slashes included, so it has to stay one segment of the path."""

import re
from urllib.parse import unquote, urlencode

from django.conf import settings
from django.urls import register_converter, reverse

from handoffs.protocol.json_values import clean

_KEPT_ENCODED = re.compile("%(2[Ff5])")


class _Id:
    regex = "[^/]+"

    def to_python(self, segment: str) -> str:
        return decoded(segment)

    def to_url(self, value: object) -> str:
        return str(value).replace("%", "%25").replace("/", "%2F")


register_converter(_Id, "id")


def routable(raw_path: bytes) -> str:
    """A request's path decoded as usual, except for the slashes and percent signs within its segments."""
    return unquote(_KEPT_ENCODED.sub(r"%25\1", raw_path.decode("ascii")))


def decoded(part: str) -> str:
    """A part of a `routable` path, with its slashes and percent signs decoded too."""
    return clean(_KEPT_ENCODED.sub(lambda match: unquote(match[0]), part))


def link(name: str, /, *arguments: object, **query: object) -> str:
    """Like `reverse`, which would encode an id's slash a second time. Empty query values are left out."""
    path = reverse(name, args=arguments).replace("%25", "%")
    wanted = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(wanted, doseq=True)}" if wanted else path


def public_url() -> str:
    """Where people reach this installation, for links that are made outside any request."""
    last_served = settings.TRANSOM_DATA_DIR / "address"
    return settings.TRANSOM_URL or (last_served.read_text() if last_served.exists() else "http://127.0.0.1:8000")
