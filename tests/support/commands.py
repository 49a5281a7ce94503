"""Runs a command's code in this process against a server's database, which saves starting Python for it."""

import io
from concurrent.futures import ThreadPoolExecutor

import environ
from django.core.management import load_command_class
from django.db import connections
from django.db.utils import ConnectionHandler


def output_of(words, folder, database_url):
    if database_url:
        database = environ.Env.db_url_config(database_url)
    else:
        options = {"transaction_mode": "IMMEDIATE", "timeout": 90}
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "transom.sqlite3", "OPTIONS": options}
    # A new thread has connections of its own, and no Playwright event loop, in which Django refuses to query.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_run, words, database).result()


def _run(words, database):
    connection = connections["default"] = ConnectionHandler({"default": database})["default"]
    # pytest-django guards its own database by replacing this method in the class.
    connection.ensure_connection = lambda: connection.connection or connection.connect()
    name, *arguments = words
    command = load_command_class("dashboard", name.replace("-", "_"))
    command.stdout = type(command.stdout)(output := io.StringIO())
    try:
        command.handle(**vars(command.create_parser("transom", name).parse_args(arguments)))
    finally:
        connection.close()
    return output.getvalue()
