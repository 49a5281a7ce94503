"""Settings. Everything that an operator may change is read from the environment here."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

from dashboard.data_folder import secret_key
from handoffs.protocol.refusals import Limits

env = environ.Env()


def _number(name: str, default: int, least: int = 0) -> int:
    text = env.str(name, "").strip() or str(default)
    if not text.isdecimal() or int(text) < least:
        raise ImproperlyConfigured(f"{name} must be a whole number, {least} or more, and is {text!r}.")
    return int(text)


def _names(name: str) -> list[str]:
    return [each.strip() for each in env.list(name, default=[]) if each.strip()]


def _flag(name: str) -> bool:
    """A typing mistake must not switch a safeguard off."""
    return _choice(name, "false", "true", "0", "1", "no", "yes", "off", "on") in ("true", "1", "yes", "on")


def _choice(name: str, *choices: str) -> str:
    """The first choice is the default."""
    text = env.str(name, "").strip().lower() or choices[0]
    if text not in choices:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(sorted(set(choices)))}, and is {text!r}.")
    return text


def _url(name: str, *schemes: str) -> str:
    text: str = env.str(name, "").strip()
    if text and not text.startswith(tuple(f"{scheme}://" for scheme in schemes)):
        raise ImproperlyConfigured(f"{name} must start with {' or '.join(f'{each}://' for each in schemes)}.")
    return text


_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the templates and static files inside the package; a checkout has them at the top.
_ASSETS = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

TRANSOM_DATA_DIR = Path(env.str("TRANSOM_DATA_DIR", "") or platformdirs.user_data_dir("transom")).expanduser().resolve()
TRANSOM_DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
TRANSOM_URL = _url("TRANSOM_URL", "https", "http").rstrip("/")
if TRANSOM_URL and (urlsplit(TRANSOM_URL).path or not urlsplit(TRANSOM_URL).hostname):
    raise ImproperlyConfigured("TRANSOM_URL must be a host with no path, such as https://transom.example.com.")
TRANSOM_LIMITS = Limits(
    **{name: _number(f"TRANSOM_MAX_{name.upper()}", default, 1) for name, default in asdict(Limits()).items()}
)
TRANSOM_RATE_LIMIT = _number("TRANSOM_RATE_LIMIT", 0)
TRANSOM_PROOF_SECONDS = _number("TRANSOM_PROOF_SECONDS", 3600, 1)
TRANSOM_SILENT_TRACE_SECONDS = _number("TRANSOM_SILENT_TRACE_SECONDS", 600, 1)
TRANSOM_REDACT_KEYS = _names("TRANSOM_REDACT_KEYS")
TRANSOM_METRICS_TOKEN: str = env.str("TRANSOM_METRICS_TOKEN", "").strip()
TRANSOM_NOTIFY_PRIVATE_ADDRESSES = env.bool("TRANSOM_NOTIFY_PRIVATE_ADDRESSES", False)
REDIS_URL = _url("REDIS_URL", "redis", "rediss")

TRANSOM_OIDC_ISSUER = _url("TRANSOM_OIDC_ISSUER", "https", "http").partition("/.well-known/")[0].rstrip("/")
TRANSOM_OIDC_CLIENT_ID: str = env.str("TRANSOM_OIDC_CLIENT_ID", "").strip()
# Not through django-environ, which takes a value that starts with $ for the name of another variable.
TRANSOM_OIDC_CLIENT_SECRET = os.environ.get("TRANSOM_OIDC_CLIENT_SECRET", "").strip()
TRANSOM_OIDC_NAME: str = env.str("TRANSOM_OIDC_NAME", "").strip() or "single sign-on"
TRANSOM_OIDC_SCOPES = " ".join(_names("TRANSOM_OIDC_SCOPES")).split()
TRANSOM_OIDC_GROUPS_CLAIM: str = env.str("TRANSOM_OIDC_GROUPS_CLAIM", "").strip() or "groups"
TRANSOM_OIDC_DOMAINS = [each.removeprefix("@").lower() for each in _names("TRANSOM_OIDC_DOMAINS")]
TRANSOM_REQUIRE_SSO = _flag("TRANSOM_REQUIRE_SSO")
TRANSOM_REQUIRE_SECOND_FACTOR = _flag("TRANSOM_REQUIRE_SECOND_FACTOR")
if bool(TRANSOM_OIDC_ISSUER) != bool(TRANSOM_OIDC_CLIENT_ID) or (TRANSOM_REQUIRE_SSO and not TRANSOM_OIDC_ISSUER):
    raise ImproperlyConfigured("Single sign-on needs both TRANSOM_OIDC_ISSUER and TRANSOM_OIDC_CLIENT_ID.")
# The ID token is trusted because it comes straight from the provider, over TLS.
if TRANSOM_OIDC_ISSUER.startswith("http:") and urlsplit(TRANSOM_OIDC_ISSUER).hostname not in _LOOPBACK:
    raise ImproperlyConfigured("TRANSOM_OIDC_ISSUER must start with https://, unless the provider is on this machine.")

SECRET_KEY = env.str("TRANSOM_SECRET_KEY", "") or secret_key(TRANSOM_DATA_DIR)
DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *_names("TRANSOM_ALLOWED_HOSTS")]
if TRANSOM_URL:
    ALLOWED_HOSTS.append(split_domain_port(urlsplit(TRANSOM_URL).netloc)[0])
    CSRF_TRUSTED_ORIGINS = [TRANSOM_URL]

# Daphne is never given a certificate here, so an https address means that a proxy ends the TLS.
_behind_tls = TRANSOM_URL.startswith("https://")
TRANSOM_PROXIES = _number("TRANSOM_PROXIES", int(_behind_tls))
if _behind_tls:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = urlsplit(TRANSOM_URL).netloc
    # Probes, and agents on the same network, may go round the proxy.
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|metrics)$", r"^(api/)?v1/"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
# Whether other hosts of the domain must use HTTPS, and whether browsers preload that, is not for Transom to say.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

_database: dict[str, Any]
if _url("DATABASE_URL", "postgres", "postgresql"):
    _database = env.db("DATABASE_URL")
    _database["OPTIONS"] = {
        # The pool's own backoff grows to minutes. Once it gives up, the next request has it try again at once.
        "pool": {
            "min_size": 2,
            "max_size": _number("TRANSOM_DATABASE_CONNECTIONS", 20, 4),
            "timeout": 5,
            "reconnect_timeout": 1,
        },
        "application_name": "transom",
        "connect_timeout": 5,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "tcp_user_timeout": 20_000,
        # A server that freezes in the middle of a commit must not keep its project locked for ever.
        "options": "-c lock_timeout=20s -c idle_in_transaction_session_timeout=60s",
        **_database.get("OPTIONS", {}),
    }
    _database["CONN_HEALTH_CHECKS"] = True
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": TRANSOM_DATA_DIR / "transom.sqlite3",
        "OPTIONS": {
            "init_command": (
                # Only a new database takes this size, whose pages hold rows of spans and packets with less left over.
                "PRAGMA page_size=8192;"
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864;"
                # A statement of many rows keeps a journal of its own, which need not be a file.
                "PRAGMA temp_store=MEMORY; PRAGMA wal_autocheckpoint=4000; PRAGMA cache_size=-8000"
            ),
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
        },
    }
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "dashboard",
    "dashboard.accounts",
    "dashboard.approvals",
    "dashboard.operations",
    "dashboard.postmortems",
    "rooms",
    "handoffs",
    "handoffs.notifications",
    "handoffs.problems",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "axes",
    "ninja",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "dashboard.operations.middleware.RequestLogMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "dashboard.accounts.sessions.SignedInMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "dashboard.accounts.unsent_forms.UnsentFormsMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "dashboard.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["dashboard.templatetags.transom"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
SERVESTATIC_USE_FINDERS = True
USE_I18N = False
TIME_ZONE = "UTC"

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}
# Cookies are shared between the ports of a host, so Django's usual names would clash with other local apps.
SESSION_COOKIE_NAME = "transom_session"
CSRF_COOKIE_NAME = "transom_csrf"
CSRF_FAILURE_VIEW = "dashboard.accounts.unsent_forms.csrf_failure"

LOGIN_URL = "/sign-in/"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = LOGIN_URL
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]
MFA_TOTP_ISSUER = "Transom"
MFA_TOTP_TOLERANCE = 1
MFA_RECOVERY_CODE_DIGITS = 12
SOCIALACCOUNT_REQUESTS_TIMEOUT = 10
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = 0.25
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "accounts/locked_out.html"
AXES_VERBOSE = False

_log_format = _choice("TRANSOM_LOG_FORMAT", "text" if sys.stderr.isatty() else "json", "text", "json")
_log_level = _choice("TRANSOM_LOG_LEVEL", "warning", "info", "error").upper()
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"safe": {"()": "dashboard.server.logs.Formatter", "as_json": _log_format == "json"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "safe"}},
    "root": {"handlers": ["stderr"], "level": "ERROR" if _log_level == "ERROR" else "WARNING"},
    "loggers": {
        "dashboard": {"level": _log_level},
        "handoffs": {"level": _log_level},
        "django": {"level": "ERROR"},
        # These write URLs and user names, which may be secrets, or repeat every second what Transom says once.
        **{name: {"level": "CRITICAL"} for name in ("apprise", "axes", "channels_redis", "daphne.ws_protocol")},
    },
}
