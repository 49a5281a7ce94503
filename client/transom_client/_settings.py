"""Where Transom is, and how to keep trying to reach it."""

from __future__ import annotations

import logging
import os
import random
import ssl
from functools import cache
from typing import NamedTuple

import httpx

from ._errors import Refused

log = logging.getLogger("transom_client")


class Settings(NamedTuple):
    url: str
    token: str
    buffer_bytes: int

    @classmethod
    def read(cls, url: str | None, token: str | None, buffer_bytes: int) -> Settings:
        url = url or os.environ.get("TRANSOM_URL") or "http://127.0.0.1:8000"
        token = token or os.environ.get("TRANSOM_TOKEN", "")
        return cls(url.strip().rstrip("/"), token.strip(), buffer_bytes)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def problem(self) -> Refused | None:
        """What makes these settings unusable."""
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo or address.query:
            return Refused("TRANSOM_URL must look like https://transom.example or http://host:8000", code="settings")
        if not self.token:
            return Refused("TRANSOM_TOKEN is not set; `transom token create` makes one", code="settings")
        if not (self.token.isascii() and self.token.isprintable()):
            return Refused("TRANSOM_TOKEN has characters that no token has", code="settings")
        return None

    def __repr__(self) -> str:
        # Error trackers record the local variables of a traceback.
        return f"Settings(url={self.url!r})"


@cache
def tls() -> ssl.SSLContext:
    """One trust store for the socket and for HTTP: the system's, or `SSL_CERT_FILE`."""
    return ssl.create_default_context()


class Backoff:
    """The pauses between attempts, with one warning for each outage."""

    # Short enough that the flush at exit gets another attempt.
    LONGEST = 2.0

    def __init__(self, url: str) -> None:
        self._url = url
        self._failures = 0

    def failed(self, cause: object) -> float:
        self._failures += 1
        # The first failure is often just a connection that was closed while idle.
        if self._failures == 2:
            log.warning("Cannot get through to Transom at %s, still trying: %s", self._url, cause)
        return min(0.1 * 2.0 ** min(self._failures, 10), self.LONGEST) * random.uniform(0.5, 1)

    def succeeded(self) -> None:
        if self._failures >= 2:
            log.info("Transom at %s is answering again", self._url)
        self._failures = 0
