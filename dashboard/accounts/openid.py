"""The exchange with an OpenID provider, which allauth carries out: the authorization code flow, with PKCE.

Import it only when it is needed, since it loads requests, PyJWT and cryptography.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from requests import RequestException

from dashboard.accounts.identities import Identity, read_claims
from dashboard.links import link
from handoffs.protocol.json_values import Json, brief
from handoffs.protocol.refusals import Refused

logger = logging.getLogger(__name__)


class _Exchange(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    def get_provider(self) -> "_Provider":
        return _Provider(self.request)

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        path = link("sso-callback")
        return settings.TRANSOM_URL + path if settings.TRANSOM_URL else request.build_absolute_uri(path)


class _Provider(OpenIDConnectProvider):  # type: ignore[misc]
    oauth2_adapter_class = _Exchange

    def __init__(self, request: HttpRequest) -> None:
        app = SocialApp(
            provider=self.id,
            provider_id=settings.TRANSOM_OIDC_ISSUER,
            client_id=settings.TRANSOM_OIDC_CLIENT_ID,
            secret=settings.TRANSOM_OIDC_CLIENT_SECRET,
            settings={
                "server_url": settings.TRANSOM_OIDC_ISSUER,
                "scope": list(dict.fromkeys(["openid", "profile", "email", *settings.TRANSOM_OIDC_SCOPES])),
                "oauth_pkce_enabled": True,
            },
        )
        super().__init__(request, app=app)

    def sociallogin_from_response(self, request: HttpRequest, response: Json) -> "_Answer":
        return _Answer(response)


class _Answer:
    """In place of allauth's SocialLogin, whose sign-up flow Transom has no use for."""

    def __init__(self, data: Json) -> None:
        self.token_claims, self.user_info, self.state = data.get("id_token"), data["userinfo"], dict[str, Any]()


def authorization_url(request: HttpRequest, purpose: Json) -> str:
    """`purpose` stays in the session, and comes back from `finish`. Raises Refused."""
    with _explained():
        return str(_Provider(request).redirect(request, "login", data=purpose).url)


def finish(request: HttpRequest) -> tuple[Identity, Json]:
    """Who the provider says has signed in, and for what purpose they were sent there. Raises Refused."""
    provider = _Provider(request)
    try:
        state = provider.unstash_redirect_state(request, request.GET.get("state", ""))
    except PermissionDenied:
        raise Refused("forbidden", "That sign-in took too long, or began in another browser. Try again.") from None
    if "error" in request.GET or "code" not in request.GET:
        error = brief(request.GET.get("error", "no code"), 60)
        raise Refused("forbidden", f"{settings.TRANSOM_OIDC_NAME} did not sign you in ({error}).")
    with _explained():
        exchange, app = provider.get_oauth2_adapter(request), provider.app
        client = exchange.get_client(request, app)
        tokens = exchange.get_access_token_data(request, app, client, state["pkce_code_verifier"])
        answer = exchange.complete_login(request, app, exchange.parse_token(tokens), response=tokens)
        if not answer.token_claims or answer.token_claims["sub"] != answer.user_info["sub"]:
            raise OAuth2Error("Invalid id_token")
        return read_claims(answer.token_claims, answer.user_info), state["data"]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RequestException:
        problem = "could not be reached, or answered with an error. The operator should check TRANSOM_OIDC_ISSUER"
    except OAuth2Error as error:
        problem = "did not accept Transom. The operator should check the client's id, secret and redirect address"
        if "id_token" in str(error):
            problem = "gave an ID token that is missing, expired or meant for someone else"
    except (LookupError, ValueError, TypeError, AttributeError):
        problem = "did not answer as an OpenID provider does. The operator should check TRANSOM_OIDC_ISSUER"
    else:
        return
    logger.warning("The OpenID provider %s.", problem)
    raise Refused("forbidden", f"{settings.TRANSOM_OIDC_NAME} {problem}.")
