"""SQL that both stores take."""

from collections.abc import Sequence
from typing import Any

from statemachines.journal.rows import TABLES

Rows = Sequence[tuple[Any, ...]]
Statements = Sequence[tuple[str, Rows]]
"""Each with the parameters of every time that it is run."""


def marks(values: Sequence[object]) -> str:
    """The placeholders for a list of values."""
    return ", ".join("?" * len(values))


def update(table: str, sets: Sequence[str], key: Sequence[str]) -> str:
    """Its parameters are the values of the columns that it `sets`, and then those of the row's `key`."""
    return f"UPDATE {table} SET {_each(sets, ', ')} WHERE {_each(key, ' AND ')}"


def delete(table: str, key: Sequence[str]) -> str:
    return f"DELETE FROM {table} WHERE {_each(key, ' AND ')}"


def _each(columns: Sequence[str], between: str) -> str:
    return between.join(f"{column} = ?" for column in columns)


INSERT = {table: f"INSERT INTO {table} VALUES ({marks(row._fields)})" for table, row in TABLES.items()}
