"""Databases that are migrated already, which a server can start from a second or two sooner."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests.support import postgres

ROOT = Path(__file__).resolve().parents[2]
TEMPLATES = ROOT / ".pytest_cache" / "migrated"


def fill_folder(folder):
    """Gives a data folder a SQLite file, unless it has one."""
    file = folder / "transom.sqlite3"
    if not file.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copy(_sqlite_template(), file)


def fill_database(server_url, url):
    """Replaces a PostgreSQL database with a migrated one, unless it has tables."""
    with psycopg.connect(url) as connection:
        if connection.execute("SELECT to_regclass('django_migrations')").fetchone()[0]:
            return
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {_name(url)} WITH (FORCE)")
        connection.execute(f"CREATE DATABASE {_name(url)} TEMPLATE {_postgres_template(server_url)}")


@cache
def _sqlite_template():
    """It is kept between runs, under a name that changes with the migrations and the installed packages."""
    sources = sorted(
        file for top in ("dashboard", "handoffs", "rooms") for file in (ROOT / top).rglob("migrations/*.py")
    )
    versions = sorted(f"{each.name} {each.version}".encode() for each in distributions())
    digest = hashlib.sha256(b"".join([*map(Path.read_bytes, sources), *versions])).hexdigest()
    template = TEMPLATES / f"{digest[:16]}.sqlite3"
    if not template.exists():
        TEMPLATES.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=TEMPLATES) as folder:
            _migrate(folder, "")
            Path(folder, "transom.sqlite3").replace(template)
    return template


@cache
def _postgres_template(server_url):
    url = postgres.new_database(server_url)
    with tempfile.TemporaryDirectory() as folder:
        _migrate(folder, url)
    return _name(url)


def _migrate(folder, url):
    environment = {**os.environ, "TRANSOM_DATA_DIR": folder, "DATABASE_URL": url}
    command = [sys.executable, ROOT / "manage.py", "migrate", "--skip-checks", "--verbosity=0"]
    subprocess.run(command, env=environment, check=True)


def _name(url):
    return urlsplit(url).path.lstrip("/")
