"""Which of the dependencies that an edit asks for a check's environment may not have."""

import re
from collections.abc import Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.dependencies import is_node_manifest, new_dependencies
from statemachines.evidence.formats import dig
from statemachines.evidence.locks import Pins, is_node_lock, is_relocked, relocked
from statemachines.evidence.results import Edit
from statemachines.workspace import interpreters
from statemachines.workspace.environment import folder_of
from statemachines.workspace.interpreters import NATIVE_TOOLS, NODE_TOOLS, PYTHON_TOOLS, Environment, tool_of
from statemachines.workspace.paths import real
from statemachines.workspace.project_files import entries, read_document, read_text, upwards

_SYNCING_TOOLS = frozenset({"uv", "hatch", "tox", "nox"})
_SHORTHAND = re.compile(r"([\^~])(?!=)\s*v?(\d+(?:\.\d+)*)")


def lacking(checkout: Path, check: CheckSettings, environment: Environment, edit: Edit) -> tuple[str, ...]:
    """Nothing for a manifest or lock file of another ecosystem, or of a folder that the check has no part in."""
    cwd, home, tool = folder_of(checkout, check), (real(checkout) / edit.path).parent, tool_of(check.command)
    if tool in NATIVE_TOOLS or not (home.is_relative_to(cwd) or cwd.is_relative_to(home)):
        return ()
    is_node = is_node_manifest(edit.path) or is_node_lock(edit.path)
    if PYTHON_TOOLS.fullmatch(tool) if is_node else tool in NODE_TOOLS:
        return ()
    wanted = new_dependencies(edit)
    if is_node:
        return _unmet_pins(edit, _node_versions(home), "@") if is_relocked(edit) else _node_lacks(home, wanted)
    options = {*(check.command or ()), *environment}
    synced = tool in _SYNCING_TOOLS and options.isdisjoint({"--no-sync", "UV_NO_SYNC"})
    if is_relocked(edit):
        if synced and tool == "uv" and edit.path.endswith("uv.lock"):
            return ()
        # The other tools that sync keep environments of their own, which need not follow a lock file.
        records = {} if synced else _records(interpreters.site_folders(cwd, check.command, environment))
        return _unmet_pins(edit, {name: {_version(record)} for name, record in records.items()}, "==")
    if not wanted:
        return ()
    if synced and options.isdisjoint({"--frozen", "UV_FROZEN"}):
        return ()
    sites = interpreters.site_folders(cwd, check.command, environment)
    records = _records(sites)
    versions = _locked(cwd) if synced else {name: [_version(record)] for name, record in records.items()}
    return tuple(each for each in wanted if not _python_has(versions, records, each))


def _unmet_pins(edit: Edit, installed: Pins, sign: str) -> tuple[str, ...]:
    """A lock file that cannot be read gives its own path."""
    change = relocked(edit, str if is_node_lock(edit.path) else canonicalize_name)
    return tuple(f"{name}{sign}{version}" for name, version in change.unmet(installed)) if change else (edit.path,)


def _version(record: Path) -> str:
    return record.stem.split("-")[1]


def _records(sites: list[Path]) -> dict[str, Path]:
    found = (record for site in reversed(sites) for record in entries(site, ".dist-info", ".egg-info"))
    return {canonicalize_name(record.name.partition("-")[0]): record for record in found if "-" in record.stem}


def _locked(cwd: Path) -> dict[str, list[str]]:
    """`uv run --frozen` installs what the lock file says, whatever the manifest does."""
    versions: dict[str, list[str]] = {}
    lock = next(filter(None, (read_text(folder / "uv.lock") for folder in upwards(cwd))), "")
    for name, version in re.findall(r'^name = "(.*)"(?:\nversion = "(.*)")?', lock, re.MULTILINE):
        versions.setdefault(name, []).append(version or "0")
    return versions


def _python_has(versions: Mapping[str, list[str]], records: Mapping[str, Path], text: str) -> bool:
    try:
        wanted = Requirement(_spelt_out(text))
        name = canonicalize_name(wanted.name)
        if wanted.url or not any(wanted.specifier.contains(each, prereleases=True) for each in versions.get(name, ())):
            return False
        return all(canonicalize_name(each.name) in versions for each in _for_extras(records.get(name), wanted.extras))
    except ValueError:
        return False


def _for_extras(record: Path | None, extras: set[str]) -> list[Requirement]:
    lines = (
        re.findall(r"^Requires-Dist: (.*extra.*)", read_text(record / "METADATA"), re.MULTILINE)
        if record and extras
        else []
    )
    return [
        each
        for each in map(Requirement, lines)
        if each.marker and any(each.marker.evaluate({"extra": extra}) for extra in extras)
    ]


def _node_versions(home: Path) -> Pins:
    """At any depth, also in pnpm's store and behind a workspace's links."""
    versions: Pins = {}
    pending, seen = [home, *entries(home / "node_modules" / ".pnpm")], set()
    while pending:
        for entry in entries(pending.pop() / "node_modules"):
            scope = f"{entry.name}/" if entry.name.startswith("@") else ""
            for package in entries(entry) if scope else [entry]:
                if (folder := real(package)) not in seen:
                    seen.add(folder)
                    pending.append(folder)
                    if version := dig(read_document(folder / "package.json"), "version"):
                        versions.setdefault(scope + package.name, set()).add(str(version))
    return versions


def _node_lacks(home: Path, wanted: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(each for each in wanted if not _node_has(home, each))


def _node_has(home: Path, text: str) -> bool:
    name, _, wanted = text[1:].partition("@")
    manifests = (read_document(folder / "node_modules" / (text[0] + name) / "package.json") for folder in upwards(home))
    if (package := next(filter(None, manifests), None)) is None:
        return False
    if wanted.startswith(("workspace:", "file:", "link:")):
        return True
    versions = {"package": [str(dig(package, "version"))]}
    return any(_python_has(versions, {}, f"package{_as_specifier(choice)}") for choice in wanted.split("||"))


def _as_specifier(npm_range: str) -> str:
    """The common forms of npm's ranges. Any other comes out as no specifier at all, which nothing satisfies."""
    terms = []
    for term in re.sub(r"([<>=~^])\s+", r"\1", npm_range).split():
        if exact := re.fullmatch(r"=?v?(\d+(?:\.\d+)*)(?:\.[x*])*", term):
            terms.append(f"=={exact[1]}.*")
        elif term not in ("*", "x"):
            terms.append(term if term[0] in "<>^~" else "!")
    return ",".join(terms)


def _spelt_out(requirement: str) -> str:
    """With the `^1.2` and `~1.2` of Poetry and npm as pairs of bounds."""

    def bounds(found: re.Match[str]) -> str:
        numbers = found[2].split(".")
        first_nonzero = next((index for index, number in enumerate(numbers) if int(number)), len(numbers) - 1)
        fixed = numbers[: first_nonzero + 1] if found[1] == "^" else numbers[:2]
        return f">={found[2]},=={'.'.join(fixed)}.*"

    return _SHORTHAND.sub(bounds, requirement)
