"""PostgreSQL for tests."""

import uuid
from urllib.parse import urlsplit

import psycopg


def new_database(url):
    """The URL of an empty database on the same server."""
    name = f"transom_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return urlsplit(url)._replace(path=f"/{name}").geturl()
