"""What stands behind `Snapshots`: hashes, kept content, patches, and facts from git.

Most commands only take and compare snapshots, so the modules named here load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from statemachines.workspace.source import (
        arrivals,
        commits,
        grafts,
        ignored,
        inventory,
        patches,
        pruning,
        restoring,
        rules,
    )

__all__ = ["arrivals", "commits", "grafts", "ignored", "inventory", "patches", "pruning", "restoring", "rules"]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
