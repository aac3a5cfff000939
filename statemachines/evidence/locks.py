"""The versions that a lock file's edit pins, in the ecosystems where running the tests installs nothing."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from statemachines.evidence.formats import MAX_BYTES, Document, dig, document_of, table, text_of
from statemachines.evidence.results import Edit

Pins = dict[str, set[str]]
"""By a package's name, each version of it."""
Reader = Callable[[bytes], Iterable[tuple[str, str]]]


class Relocked(NamedTuple):
    before: Pins
    after: Pins

    def unmet(self, installed: Pins) -> Iterator[tuple[str, str]]:
        """Each changed pin for which another version is installed, or for which it is not known what is."""
        is_known = 2 * len(installed.keys() & self.after.keys()) >= len(self.after)  # some are for other platforms
        for name, pinned in self.after.items():
            present, before = installed.get(name, set()), self.before.get(name, set())
            if pinned != before and present.isdisjoint(pinned - before) and (present - pinned or not is_known):
                yield from ((name, version) for version in sorted(pinned - before or pinned))


def is_node_lock(path: str) -> bool:
    return posixpath.basename(path) in _NODE


def is_relocked(edit: Edit) -> bool:
    return posixpath.basename(edit.path) in _READERS and edit.new is not None and edit.old != edit.new


def relocked(edit: Edit, key: Callable[[str], str]) -> Relocked | None:
    """None if it cannot be read. `key` gives a name's one spelling."""

    def pins(content: bytes | None) -> Pins:
        if content and (len(content) > MAX_BYTES or "\0" in text_of(content)):
            raise ValueError(edit.path)
        found: Pins = {}
        for name, version in _READERS[posixpath.basename(edit.path)](content) if content else ():
            found.setdefault(key(name), set()).add(version)
        return found

    try:
        return Relocked(pins(edit.old), pins(edit.new))
    except ValueError:
        return None


def _matching(pattern: str) -> Reader:
    return lambda content: re.findall(pattern, text_of(content), re.MULTILINE)


def _json(read: Callable[[Document], Iterable[tuple[str, str]]]) -> Reader:
    def parsed(content: bytes) -> Iterable[tuple[str, str]]:
        if (document := document_of("lock.json", content)) is None:
            raise ValueError("it is not JSON")
        return read(document)

    return parsed


def _npm(lock: Document) -> Iterator[tuple[str, str]]:
    """Its first format nests `dependencies`. The later ones list `packages` by their folders."""
    for folder, package in table(lock, "packages").items():
        if "node_modules/" in folder and (version := dig(package, "version")):
            yield folder.rpartition("node_modules/")[2], str(version)
    for name, package in {} if "packages" in lock else table(lock, "dependencies").items():
        yield from ((name, str(dig(package, "version"))), *_npm(table(package)))


def _pipenv(lock: Document) -> Iterator[tuple[str, str]]:
    packages = (each for group in lock.keys() - {"_meta"} for each in table(lock, group).items())
    return ((name, str(pin).lstrip("=")) for name, package in packages if (pin := dig(package, "version")))


_NODE: dict[str, Reader] = {
    "package-lock.json": _json(_npm),
    "npm-shrinkwrap.json": _json(_npm),
    "yarn.lock": _matching(r'^"?(@?[^@\s"]+)@.*:\n  version:? "?([^"\s]+)'),
    "pnpm-lock.yaml": _matching(r"^  '?/?((?:@[^/@\s]+/)?[^/@\s']+)[@/](\d[^(_':\s]*)"),
    "bun.lock": _matching(r'": \["(@?[^@"]+)@(\d[^"]*)"'),
    "bun.lockb": lambda _: (),  # binary, so it is never read
}
# The project's own packages are in uv's lock file too.
_TOML = _matching(r'^name = "(.*)"\nversion = "(.*)"$(?!\nsource = \{ (?:editable|virtual))')
_READERS = _NODE | dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"), _TOML)
_READERS["Pipfile.lock"] = _json(_pipenv)
