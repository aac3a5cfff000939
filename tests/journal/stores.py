"""Fixtures for tests that run on both stores. Import `postgres` and `store` into a conftest to use them."""

import sqlite3
from contextlib import closing

import pytest

from tests.journal.server import Server


@pytest.fixture(scope="session")
def postgres():
    with Server.started() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def store(request, tmp_path):
    """Where a journal can be made: a path, and then a URL."""
    if request.param == "sqlite":
        yield str(tmp_path / "journal.db")
    else:
        with request.getfixturevalue("postgres").database() as url:
            yield url


def run_sql(store, *statements):
    """Change a journal behind its back, and give the last statement's rows."""
    if "://" in store:
        import psycopg

        connection = psycopg.connect(store, autocommit=True)
    else:
        connection = sqlite3.connect(store, isolation_level=None)
    with closing(connection):
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []
