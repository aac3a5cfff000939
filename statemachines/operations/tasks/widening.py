"""The paths that a task may be given beyond those it began with, and who asks for them."""

import os
import re
from collections.abc import Iterable, Sequence

from statemachines.evidence import scope
from statemachines.operations.tasks.gathering import ignored_among
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.tasks.task.reserving import outside_source
from statemachines.tasks.vocabulary import Needs
from statemachines.workspace.paths import resolved

_NOTHING = re.compile(r"none|nothing|no|nil|n/?a|\W+", re.IGNORECASE)
_PATH_LIKE = re.compile(r"/|\\|\.\w+$")
_ABBREVIATIONS = ("e.g", "i.e", "and/or")


def needs_of(opened: OpenedTask, lines: Sequence[Sequence[str]], owned: Sequence[str]) -> Needs | None:
    """Of the words on a handoff's `Needs:` lines, the paths that its worker did not have."""
    asked = resolved(opened.checkout, (word for words in lines for word in _paths_among(opened, words)))
    if not (lacking := scope.outside(owned, asked, opened.ignores_case)):
        return None
    paths = could_be_given(opened, lacking)
    return Needs(paths, tuple(path.removeprefix("../") for path in lacking if path not in paths))


def could_be_given(opened: OpenedTask, paths: Iterable[str]) -> tuple[str, ...]:
    source = [path for path in paths if not any(outside_source((path,), ""))]
    ignored = ignored_among(opened, source)
    return tuple(path for path in source if path not in ignored)


def _paths_among(opened: OpenedTask, words: Sequence[str]) -> list[str]:
    """A plain word is a path where it stands alone, or in a line of nothing but paths. Otherwise it is prose."""
    if words[0] != "." and _NOTHING.fullmatch(words[0]):
        return []
    evident = [word for word in words if _PATH_LIKE.search(word) and word not in _ABBREVIATIONS]
    plain = [word for word in words if word not in evident and word != "and"]
    is_a_list = len(words) == 1 or all(os.path.lexists(opened.checkout / word) for word in plain)
    return [word for word in words if word in evident or (is_a_list and word in plain)]
