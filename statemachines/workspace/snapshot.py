"""A snapshot is one hash of the paths, contents and executable bits of a checkout's source."""

import os
import posixpath
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from statemachines.workspace.listing import tracked_names
from statemachines.workspace.manifests import Manifests
from statemachines.workspace.paths import JOURNAL_SUFFIXES, checkout_id, inside
from statemachines.workspace.scan import scan

ANYTHING = (".",)
"""What differs between two snapshots when the record of either is gone: the whole checkout may."""


class Snapshots:
    def __init__(self, state_dir: Path, journal_file: str | None = None) -> None:
        """A journal that lies in a checkout is not source, or every command would change the snapshot."""
        self._journal_file = journal_file
        self._caches = state_dir / "cache"
        self._manifests = Manifests(state_dir / "snapshots")

    def take(self, checkout: Path, exclude: Iterable[str] = ()) -> str:
        """The hash of the source now, less the files and folders in `exclude`."""
        checkout = _existing(checkout)
        cache = self._caches / sha256(os.fsencode(checkout_id(checkout))).hexdigest()
        if self._journal_file and (journal := inside(checkout, Path(self._journal_file))):
            exclude = [*exclude, *(journal + suffix for suffix in JOURNAL_SUFFIXES)]
        return self._manifests.add(scan(checkout, [_name(path) for path in exclude], cache))

    def changed(self, before: str, after: str) -> tuple[str, ...]:
        """The paths that differ between two snapshots of any checkouts. Bytes that are not UTF-8 show as escapes."""
        names = [] if before == after else self._manifests.difference(before, after)
        return ANYTHING if names is None else tuple(name.decode(errors="backslashreplace") for name in names)

    def tracked(self, checkout: Path, paths: Iterable[str]) -> tuple[str, ...]:
        """Those of `paths` that git tracks, or that are folders with a tracked file."""
        if not (paths := tuple(paths)):
            return ()
        index = b"/\0".join([b"", *tracked_names(_existing(checkout)), b""])
        return tuple(path for path in paths if b"\0" + _name(path) + b"/" in index)


def _name(path: str) -> bytes:
    return os.fsencode(posixpath.normpath(path))


def _existing(checkout: Path) -> Path:
    """The checkout is a folder on this host."""
    if not os.path.isdir(checkout):
        from statemachines.kernel.errors import Reason, Unavailable

        fix = "restore the folder, or cancel the tasks that run in it"
        raise Unavailable(Reason("checkout-missing", f"the checkout {checkout} is not there", fix))
    return Path(os.path.realpath(checkout))
