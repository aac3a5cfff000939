"""The project's own files that a check runs on its way to the tests: scripts, configuration and set-up files."""

import posixpath
import re
from collections.abc import Callable, Iterator

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.formats import document_of, text_of
from statemachines.evidence.scripts import NODE_MANAGERS, rules_run, scripts_run, words

Read = Callable[[str], bytes | None]
"""Gives the content of a file, by its path from the checkout's root."""

_FILE = r"([\w./][\w./-]*)"
_PROGRAM = re.compile(rf"(?:^|[;&|(]|(?<![\w-])(?:run|exec|env)(?: -\S+)* )(?: *\w+=\S* )* *{_FILE}")
_SCRIPT = re.compile(rf"(?=\b(?:python[\d.]*|node|tsx|(?:ba|z)?sh|ruby|perl|source)(?: -(?!-test|m )\S+)* {_FILE})")
_CONFIGURATION = re.compile(rf"(?<!\btest)(?<!\[) (?:-[cf]|--config[\w-]*|--require|--import|--rcfile)[ =]{_FILE}")
_SET_UP = re.compile(r"""\b(?:setupFiles\w*|globalSetup)["']?\s*:\s*(\[[^\]]*\]|["'][^"']*["'])""")
_SUFFIXES = ("js", "ts", "mjs", "cjs", "mts", "json")
_NAMING_SET_UP = ("package.json", *(f"{tool}.config.{end}" for tool in ("jest", "vitest", "vite") for end in _SUFFIXES))


def named_by(check: CheckSettings) -> set[str]:
    """The programs, scripts and configuration that its command names, but not the files that it works on."""
    return {_from_root(check, file) for file in _run_by(" ".join(check.command or ()))}


def reached_by(check: CheckSettings, read: Read) -> set[str]:
    """What its package's scripts and its Makefile's rules name in turn, and the set-up files of Jest and Vitest."""
    lines = [*package_scripts(check, read).values(), *"\n".join(recipes(check, read)).splitlines()]
    files = [file for line in lines for file in _run_by(line)]
    for listed in _SET_UP.findall("\n".join(text_of(read(_from_root(check, name))) for name in _NAMING_SET_UP)):
        for file in re.findall(r"""["'](?:<rootDir>/)?([^"']+)["']""", listed):
            files += [file, *(f"{file}.{end}" for end in _SUFFIXES)]
    return {_from_root(check, file) for file in files}


def package_scripts(check: CheckSettings, read: Read) -> dict[str, str]:
    """The scripts of its package.json that it runs, by name."""
    asked = words(" ".join(check.command or ()))
    if NODE_MANAGERS.isdisjoint(map(posixpath.basename, asked)):
        return {}
    return scripts_run(document_of("package.json", read(_from_root(check, "package.json"))), asked)


def recipes(check: CheckSettings, read: Read) -> list[str]:
    """The lines of each rule of its Makefile that it runs."""
    asked = words(" ".join(check.command or ()))
    rules = rules_run(text_of(read(_from_root(check, "Makefile"))), asked).values() if "make" in asked else ()
    return ["\n".join(line.lstrip("\t@-") for line in rule.splitlines() if line.startswith("\t")) for rule in rules]


def _run_by(line: str) -> Iterator[str]:
    yield from (*_PROGRAM.findall(line), *_SCRIPT.findall(line), *_CONFIGURATION.findall(line))
    for module in re.findall(r" -[mp] ([\w.]+)", line):
        yield from (module.replace(".", "/") + ending for ending in (".py", "/__main__.py"))


def _from_root(check: CheckSettings, file: str) -> str:
    return posixpath.normpath(posixpath.join(check.cwd or "", file))
