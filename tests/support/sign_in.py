"""An OpenID provider on loopback, and an authenticator app."""

import base64
import logging
import time
from contextlib import contextmanager

import httpx
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP


class Provider:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def knows(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()
        return subject


@contextmanager
def running_provider():
    from oidc_provider_mock import run_server_in_thread

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with run_server_in_thread() as server:
        yield Provider(server.server_port)


def app_code(key, periods_ahead=0):
    """Worked out by another library than the one that checks it."""
    return (
        TOTP(base64.b32decode(key.replace(" ", "")), 6, SHA1(), 30).generate(time.time() + 30 * periods_ahead).decode()
    )
