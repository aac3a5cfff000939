"""Durable, hash-chained transactions over machines.

Few commands need the modules named here, so each loads on first use, as in `journal.audit.verify`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from statemachines.journal import audit, backups, postgres, transfer

__all__ = ["audit", "backups", "postgres", "transfer"]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
