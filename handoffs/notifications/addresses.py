"""Keeping notifications off private addresses.

Checking a name and then connecting to it would resolve it twice, and the second answer can differ. Apprise also makes
its own connections, to hosts that only its plugins know. So the check sits in `socket.getaddrinfo`, whose answers are
what requests and smtplib connect to. It applies only within `public_only()`, and only to that thread's work.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from django.conf import settings

resolve = socket.getaddrinfo

_NAT64 = ip_network("64:ff9b::/96")
_refusals: ContextVar[list[str] | None] = ContextVar("refusals", default=None)


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


@contextmanager
def public_only() -> Iterator[list[str]]:
    """Yields the reasons for the connections that were refused, since libraries bury the exception."""
    socket.getaddrinfo = _checked
    refusals: list[str] = []
    token = _refusals.set(None if settings.TRANSOM_NOTIFY_PRIVATE_ADDRESSES else refusals)
    try:
        yield refusals
    finally:
        _refusals.reset(token)


def _checked(host: Any, *arguments: Any, **options: Any) -> Any:
    answers, refusals = resolve(host, *arguments, **options), _refusals.get()
    if refusals is not None and not all(is_public(str(answer[4][0])) for answer in answers):
        refusals.append(f"{host} is a private address. An operator can allow those: TRANSOM_NOTIFY_PRIVATE_ADDRESSES.")
        raise PermissionError(refusals[-1])
    return answers
