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


def update(table: str, columns: Sequence[str], where: str) -> str:
    """Its parameters are the values of the `columns`, and then those of the condition."""
    return f"UPDATE {table} SET {', '.join(f'{column} = ?' for column in columns)} WHERE {where}"


INSERT = {table: f"INSERT INTO {table} VALUES ({marks(row._fields)})" for table, row in TABLES.items()}
