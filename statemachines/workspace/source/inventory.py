"""The hashes of a checkout's ignored files, recorded like a snapshot, with the ignore rules of that moment."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from statemachines.workspace.source.byproducts import Kind
from statemachines.workspace.source.grafts import files_of
from statemachines.workspace.source.ignored import Ignored, Survey
from statemachines.workspace.source.manifests import Manifests
from statemachines.workspace.source.marks import FOLDER_MARK, examine, mark_of
from statemachines.workspace.source.names import folders_of
from statemachines.workspace.source.rules import Rules
from statemachines.workspace.source.scan import Scan
from statemachines.workspace.stamps import UNTRUSTED, stamp_of

MAX_HASHED_BYTES = 2**20
"""A larger ignored file is known by its size and time."""

_RULES = b"/rules"  # no file has such a name
_BYPRODUCT = mark_of(b"b", b"")


def take_inventory(
    manifests: Manifests, checkout: Path, survey: Survey, cache: Path, edited: Mapping[bytes, str] | None = None
) -> str:
    top, known, files = os.fsencode(checkout) + b"/", Scan.load(cache), Scan()
    entries = sorted(survey, key=lambda entry: entry.name)
    rules = survey.rules if edited is None else survey.rules_before(edited)
    if rules != survey.rules:
        entries = [entry for entry in entries if rules.ignore(entry.name) or not survey.rules.ignore(entry.name)]
    for entry in entries:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            mark, stamp = _examine(top, entry, known)
            if mark and mark != FOLDER_MARK and not entry.ignores_itself:
                files.put(entry.name, mark, stamp)
    files.put(_RULES, b"r" + bytes.fromhex(manifests.put(rules.dump())), UNTRUSTED)
    files.save(cache)
    return manifests.add(files.names, files.marks)


def made_or_changed(manifests: Manifests, before: str, after: str) -> list[bytes]:
    """A byproduct counts only if it took a new rule to ignore it."""
    changes = {change.name: change for change in manifests.changes(before, after)}
    rules = changes.pop(_RULES, None)
    earlier = Rules.load(manifests.get(rules.old[1:].hex())) if rules and rules.old else None
    return [
        name.rstrip(b"/")
        for name, _, mark in changes.values()
        if mark and (mark != _BYPRODUCT or (earlier and not earlier.ignore(name)))
    ]


def dropped(manifests: Manifests, before: str, after: str) -> list[bytes]:
    """Those that are no longer there or no longer ignored, other than byproducts."""
    return [name.rstrip(b"/") for name, old, new in manifests.changes(before, after) if not new and old != _BYPRODUCT]


def listed(manifests: Manifests, inventory: str, names: Iterable[bytes]) -> list[bytes]:
    """Those of `names` that the inventory has, or whose folder it has as a whole."""
    known = files_of(manifests, inventory)
    return [name for name in names if name in known or any(folder + b"/" in known for folder in folders_of(name))]


def _examine(top: bytes, entry: Ignored, known: Scan) -> tuple[bytes | None, int]:
    if entry.kind is not Kind.OTHER:
        return None if _is_empty_folder(top + entry.name) else _BYPRODUCT, UNTRUSTED
    status = os.lstat(top + entry.name)
    if entry.sample or status.st_size > MAX_HASHED_BYTES:
        outline = b"".join(name + _size_and_time(top + name) for name in sorted(entry.sample or [entry.name]))
        return mark_of(b"s", outline), UNTRUSTED
    for place in known.place_of(entry.name):
        if known.stamps[place] == stamp_of(status):
            return known.mark_at(place), known.stamps[place]
    return examine(top + entry.name)


def _is_empty_folder(path: bytes) -> bool:
    """It hides nothing, even behind a new rule. Claude Code adds such a folder and rule on its first use."""
    if not path.endswith(b"/"):
        return False
    with os.scandir(path) as entries:
        return next(entries, None) is None


def _size_and_time(path: bytes) -> bytes:
    with suppress(OSError):
        status = os.lstat(path)
        return b"\0%d %d\0" % (status.st_size, status.st_mtime_ns)
    return b"\0"
