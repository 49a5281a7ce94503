"""Sending one message, through Apprise or as a Standard Webhook.

The libraries are imported on first use: Apprise alone takes seconds and tens of megabytes.
"""

import base64
import contextlib
import logging
import re
import secrets
import socket
import sys
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from handoffs.notifications import wording
from handoffs.notifications.addresses import public_only
from handoffs.notifications.models import Channel, Delivery, Rule
from handoffs.protocol.json_values import brief

TIMEOUT_SECONDS = 15
_LONGEST_PAUSE_SECONDS = 2
_READS_A_FILE = re.compile(r"[?&;][\s+]*(template|pgp\w*|keyfile|subfile)[\s+]*=", re.IGNORECASE)


class Undeliverable(Exception):
    """The message is fit to show to an admin."""

    def __init__(self, message: str, retry_after: float = 0, gone: bool = False) -> None:
        super().__init__(brief(message))
        self.retry_after, self.gone = retry_after, gone


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def describe(channel: str, url: str) -> str:
    """Where a URL leads, without its credentials. Raises Undeliverable for one that can never work."""
    host: str | None
    if channel == Channel.WEBHOOK:
        label = host = _webhook_host(url)
    else:
        service = _service(url)
        # Most services keep part of a token where the host would be, and have no self-hosted address to check.
        is_hosted = any("{host}" in each for each in service.templates)
        host = getattr(service, "smtp_host", None) or (service.host if is_hosted else None)
        label = str(service.service_name)
    # A name that does not resolve yet may do so later, and every connection is checked again.
    with public_only() as refusals, contextlib.suppress(OSError, UnicodeError):
        if host:
            socket.getaddrinfo(host.strip("[]"), None)
    if refusals:
        raise Undeliverable(refusals[0])
    return label


def send(rule: Rule, delivery: Delivery) -> None:
    """Raises Undeliverable. Touches no database, so any thread may call it."""
    with public_only() as refusals:
        try:
            (_post if rule.channel == Channel.WEBHOOK else _notify)(rule, delivery)
        except Undeliverable:
            if not refusals:
                raise
    if refusals:
        raise Undeliverable(refusals[0])


def _webhook_host(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"[\s\\]", url):
            return parts.hostname
    raise Undeliverable("A webhook needs an http or https URL, such as https://example.com/transom.")


def _post(rule: Rule, delivery: Delivery) -> None:
    import requests
    from standardwebhooks import Webhook

    message_id, now = f"msg_{delivery.message_id.hex}", datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "user-agent": "Transom",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(rule.secret).sign(message_id, now, delivery.body),
    }
    try:
        with requests.post(
            rule.url, delivery.body, headers=headers, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True
        ) as reply:
            status, retry_after = reply.status_code, _seconds(reply.headers.get("retry-after", ""), now)
    # The library's own messages quote the URL, which may hold a credential.
    except requests.Timeout:
        raise Undeliverable(f"{rule.destination} did not answer within {TIMEOUT_SECONDS} s.") from None
    except requests.exceptions.SSLError:
        raise Undeliverable(f"TLS with {rule.destination} failed. Is its certificate valid?") from None
    except (OSError, ValueError):
        raise Undeliverable(f"{rule.destination} could not be reached.") from None
    if status == 410:
        raise Undeliverable("It answered 410 Gone, so the rule was paused.", gone=True)
    if not 200 <= status < 300:
        aside = ", a redirect, which is never followed" if 300 <= status < 400 else ""
        raise Undeliverable(f"It answered {status}{aside}.", retry_after)


def _seconds(retry_after: str, now: datetime) -> float:
    try:
        return (
            int(retry_after) if retry_after.isdecimal() else (parsedate_to_datetime(retry_after) - now).total_seconds()
        )
    except (ValueError, TypeError, OverflowError):
        return 0


def _service(url: str) -> Any:
    import apprise

    # A project's admin is not the operator, and gets no way to the server's files, programs or desktop.
    if option := _READS_A_FILE.search(unquote(url)):
        raise Undeliverable(f"The option {option[1]} can read a file on the server, so it is not allowed.")
    asset = apprise.AppriseAsset(
        app_id="Transom",
        app_desc="Transom",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        http_redirects=False,
        # Apprise's own timeout only stops waiting, and the message that it reported as failed may still be posted.
        service_timeout=0,
    )
    service = apprise.Apprise.instantiate(url, asset=asset)
    if service is None:
        raise Undeliverable("Apprise cannot read this URL. Check it against the format for your service.")
    # Only connections made by these two are held to the address check.
    modules = [sys.modules[each.__module__] for each in type(service).__mro__ if ".plugins." in each.__module__]
    if not any(hasattr(module, "requests") or hasattr(module, "smtplib") for module in modules):
        raise Undeliverable(f"{service.service_name} is not supported: only services over HTTP and SMTP are.")
    service.redirects, service.retry, service.socket_read_timeout = False, 0, TIMEOUT_SECONDS
    return service


def _never_post_late(service: Any) -> list[Undeliverable]:
    """Every plugin calls `throttle` before a request, and some sleep in it through a rate limit of any length.

    Here the attempt ends instead. The list then holds why, since Apprise buries the exception.
    """
    throttle, started, stops = service.throttle, time.monotonic(), list[Undeliverable]()

    def throttle_briefly(last_io: Any = None, wait: float | None = None) -> None:
        if wait and wait > _LONGEST_PAUSE_SECONDS:
            stops.append(Undeliverable(f"{service.service_name} asked for a pause of {wait:,.0f} s.", wait))
        elif time.monotonic() - started > TIMEOUT_SECONDS:
            stops.append(Undeliverable(f"{service.service_name} did not finish within {TIMEOUT_SECONDS} s."))
        if stops:
            raise stops[0]
        throttle(last_io, wait)

    service.throttle = throttle_briefly
    return stops


def _notify(rule: Rule, delivery: Delivery) -> None:
    import apprise

    # Its warnings are the only account of a failure. They are for the rule's admin, and not for the server's log.
    log = logging.getLogger("apprise")
    log.propagate = False
    log.setLevel(logging.WARNING)
    message, said = delivery.message, list[str]()
    service = _service(rule.url)
    stops = _never_post_late(service)
    sent = apprise.Apprise(service).notify(
        wording.text(message),
        wording.title(message),
        body_format="text",
        log_callback=lambda entry, _: said.append(entry.message),
        log_level=logging.WARNING,
    )
    if stops:
        raise stops[0]
    if not sent:
        raise Undeliverable(" ".join(dict.fromkeys(said)) or f"{rule.destination} did not take the message.")
