"""The statements of a commit. Each has its parts at hand, for a store that takes many rows in another form."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from statemachines.journal.rows import TABLES


class Statement(NamedTuple):
    """Its parameters are the values of the columns that it `sets`, and then those of the row's `key`."""

    sql: str
    table: str = ""
    sets: Sequence[str] = ()
    key: Sequence[str] = ()


Rows = Sequence[tuple[Any, ...]]
Writes = Sequence[tuple[Statement, Rows]]


def marks(values: Sequence[object]) -> str:
    """The placeholders for a list of values."""
    return ", ".join("?" * len(values))


def update(table: str, sets: Sequence[str], key: Sequence[str]) -> Statement:
    return Statement(f"UPDATE {table} SET {_each(sets, ', ')} WHERE {_each(key, ' AND ')}", table, sets, key)


def delete(table: str, key: Sequence[str]) -> Statement:
    return Statement(f"DELETE FROM {table} WHERE {_each(key, ' AND ')}", table, (), key)


def _each(columns: Sequence[str], between: str) -> str:
    return between.join(f"{column} = ?" for column in columns)


INSERT = {
    table: Statement(f"INSERT INTO {table} VALUES ({marks(row._fields)})", table, row._fields)
    for table, row in TABLES.items()
}
