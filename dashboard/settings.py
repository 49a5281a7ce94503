"""Settings. Everything that an operator may change is read from the environment here."""

from dataclasses import fields
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
import platformdirs

from dashboard.data_folder import secret_key
from handoffs.protocol.refusals import Limits

env = environ.Env()

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the templates and static files inside the package; a checkout has them at the top.
_ASSETS = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

TRANSOM_DATA_DIR = Path(env.str("TRANSOM_DATA_DIR", "") or platformdirs.user_data_dir("transom")).expanduser().resolve()
TRANSOM_DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
TRANSOM_URL: str = env.str("TRANSOM_URL", "").rstrip("/")
TRANSOM_LIMITS = Limits(
    **{each.name: env.int(f"TRANSOM_MAX_{each.name.upper()}", each.default) for each in fields(Limits)}
)
TRANSOM_NOTIFY_PRIVATE_ADDRESSES = env.bool("TRANSOM_NOTIFY_PRIVATE_ADDRESSES", False)
REDIS_URL: str = env.str("REDIS_URL", "")

SECRET_KEY = env.str("TRANSOM_SECRET_KEY", "") or secret_key(TRANSOM_DATA_DIR)
DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("TRANSOM_ALLOWED_HOSTS", default=[])]
if TRANSOM_URL:
    ALLOWED_HOSTS.append(urlsplit(TRANSOM_URL).hostname)
    CSRF_TRUSTED_ORIGINS = [TRANSOM_URL]

_database: dict[str, Any]
if env.str("DATABASE_URL", ""):
    _database = env.db("DATABASE_URL")
    _database["OPTIONS"] = {"pool": {"min_size": 2, "max_size": 20, "timeout": 5}, **_database.get("OPTIONS", {})}
    _database["CONN_HEALTH_CHECKS"] = True
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": TRANSOM_DATA_DIR / "transom.sqlite3",
        "OPTIONS": {
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
        },
    }
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "dashboard",
    "dashboard.accounts",
    "dashboard.postmortems",
    "rooms",
    "handoffs",
    "handoffs.notifications",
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
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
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

LOGIN_URL = "/sign-in/"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = LOGIN_URL
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = 0.25
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "accounts/locked_out.html"
AXES_VERBOSE = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"level": "ERROR"}},
}
