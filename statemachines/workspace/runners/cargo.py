"""Reads `cargo test`: its JSON messages for what was built, and libtest's lines for how each test ended."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from statemachines.evidence.results import Case, Outcome
from statemachines.workspace.runners.invocation import Invocation

_OUTCOMES = {"ok": Outcome.PASSED, "FAILED": Outcome.FAILED, "ignored": Outcome.SKIPPED}
_LIBRARY_KINDS = {"lib", "rlib", "dylib", "cdylib", "staticlib", "proc-macro"}
_TERSE = re.compile(r"-q|--quiet|--fail-fast|--no-fail-fast")
_COLOUR = re.compile(r"\x1b(\[[\d;]*m|\(B)")
_RUNNING = re.compile(r" +Running .*?([\w-]+-[0-9a-f]{16})(?:\)$|[ `'])")
_DOC_TESTS = re.compile(r" +Doc-tests (\S+)$")
_BEGINNING = re.compile(r"running (\d+) tests?$")
_RESULT = re.compile(r"test (\S+|.+? - .*?\(line \d+\))(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)?")
_SUMMARY = re.compile(r"test result: \w+\. \d+ passed; (\d+) failed;")
_LINE_NUMBER = re.compile(r" ?\(line \d+\)$")


def runs_tests(arguments: list[str]) -> bool:
    words = [word for word in arguments if not word.startswith(("+", "-"))]
    asks_for_data = any(word.startswith(("--message-format", "--format")) for word in arguments)
    runs_none = {"--no-run", "--list", "--help", "-h"} & set(arguments)
    return words[:1] in (["test"], ["t"]) and not asks_for_data and not runs_none


def run(call: Invocation) -> int:
    given = [word for word in call.arguments if not _TERSE.fullmatch(word)]
    at = next(index for index, word in enumerate(given) if word in ("test", "t")) + 1
    added = ["--no-fail-fast", "--message-format=json-render-diagnostics", "--config=term.quiet=false"]
    report, output = call.begin_report("cargo"), _Output()
    exit_code = call.follow([*given[:at], *added, *given[at:]], output.read, with_errors=True)
    for binary in output.binaries:
        report.note(binary.cases(call))
    if exit_code and not report.has_failure():
        report.note_unloaded(".")
    report.finish()
    return exit_code


class _Target(NamedTuple):
    label: str
    """As cargo-nextest names it: the package, and unless it is the library, the target."""
    suite: str
    source: Path
    folder: Path
    executable: str | None
    """None for doc tests."""


class _Output:
    def __init__(self) -> None:
        self.binaries: list[_Binary] = []
        self._executables: dict[str, _Target] = {}
        self._libraries: dict[str, _Target] = {}
        self._built = False

    def read(self, line: str) -> str:
        if not self._built and line.startswith('{"reason":'):
            with suppress(ValueError):
                self._note_message(json.loads(line))
            return ""
        text = _COLOUR.sub("", line).rstrip("\r\n")
        if (found := _RUNNING.match(text)) and found[1] in self._executables:
            self.binaries.append(_Binary(self._executables.pop(found[1])))
        elif (found := _DOC_TESTS.match(text)) and (library := found[1].replace("-", "_")) in self._libraries:
            self.binaries.append(_Binary(self._libraries.pop(library)))
        elif self.binaries:
            self.binaries[-1].read(text)
        return line

    def _note_message(self, message: dict[str, Any]) -> None:
        self._built = message["reason"] == "build-finished"
        if message["reason"] != "compiler-artifact":
            return
        package, target = _package_name(message["package_id"]), message["target"]
        place = Path(target["src_path"]), Path(message["manifest_path"]).parent
        if is_library := bool(_LIBRARY_KINDS & set(target["kind"])):
            docs = _Target(f"{package}::doc", f"{package}/doc", *place, None)
            self._libraries[target["name"].replace("-", "_")] = docs
        if message["executable"] and message["profile"]["test"]:
            part = "lib" if is_library else f"{target['kind'][0]}/{target['name']}"
            label = package if is_library else f"{package}::{part.removeprefix('test/')}"
            built = _Target(label, f"{package}/{part}", *place, message["executable"])
            self._executables[Path(message["executable"]).name] = built


def _package_name(package_id: str) -> str:
    """From "URL/name#1.0", "URL#name@1.0" or, before Cargo 1.77, "name 1.0 (URL)"."""
    if package_id.endswith(")"):
        return package_id.partition(" ")[0]
    url, _, fragment = package_id.rpartition("#")
    return fragment.partition("@")[0] if "@" in fragment else url.rpartition("/")[2]


class _Binary:
    """What one test program printed."""

    def __init__(self, target: _Target) -> None:
        self._target = target
        self._outcomes: dict[str, Outcome | None] = {}
        """None for a test whose own output came between its name and its ending."""
        self._unfinished_runs = 0
        self._is_libtest = self._in_failures = self._failed = False
        self._failure_names: list[str] = []

    def read(self, line: str) -> None:
        if summary := _SUMMARY.match(line):
            # The list of failures that comes last is printed when no test is running.
            failures = self._failure_names[-int(summary[1]) :] if int(summary[1]) else []
            self._outcomes |= dict.fromkeys(failures, Outcome.FAILED)
            self._unfinished_runs, self._in_failures = max(0, self._unfinished_runs - 1), False
        elif line == "failures:":
            self._in_failures, self._failure_names = True, []
        elif self._in_failures:  # captured output, which may look like anything
            if line.startswith("    "):
                self._failure_names.append(line[4:])
        elif _BEGINNING.match(line):
            self._is_libtest = True
            self._unfinished_runs += 1
        elif line.startswith(("error: test failed", "error: doctest failed")):
            self._failed = True
        elif found := _RESULT.search(line):
            self._outcomes[found[1]] = _OUTCOMES.get(found[2])

    def cases(self, call: Invocation) -> Iterator[Case]:
        label, suite, source, *_ = self._target
        unclear = Outcome.FAILED if self._unfinished_runs else Outcome.PASSED
        outcomes = {name: outcome or unclear for name, outcome in self._outcomes.items()}
        if listed := self._listed():
            outcomes = {name: outcomes.get(name, Outcome.SKIPPED) for name in listed}
        if (self._unfinished_runs or self._failed) and Outcome.FAILED not in outcomes.values():
            yield Case(label, Outcome.UNLOADED, label, suite)
        elif not self._is_libtest and self._target.executable:  # with `harness = false`, the program is the test
            yield Case(label, Outcome.PASSED, label, suite, call.from_checkout(source))
        for name, outcome in outcomes.items():
            file = self._file(name)
            function = f"{label} {_LINE_NUMBER.sub('', name)}"
            yield Case(f"{label} {name}", outcome, function, suite, call.from_checkout(file) if file else "")

    def _listed(self) -> list[str]:
        """Every test in the program, also those that a filter or a crash kept from running."""
        if self._is_libtest and self._target.executable:
            with suppress(OSError, subprocess.SubprocessError):
                command = [self._target.executable, "--list", "--format=terse"]
                ran = subprocess.run(command, cwd=self._target.folder, capture_output=True, check=True, timeout=10)
                return re.findall(r"^(.+): (?:test|benchmark)$", ran.stdout.decode(errors="replace"), re.MULTILINE)
        return []

    def _file(self, name: str) -> Path | None:
        *_, source, folder, executable = self._target
        if not executable:
            candidates = [root / name.partition(" - ")[0] for root in (folder, *folder.parents)]
        else:
            modules = [Path(*name.split("::")[:depth]) for depth in range(name.count("::"), 0, -1)]
            files = [file for module in modules for file in (f"{module}.rs", f"{module}/mod.rs")]
            candidates = [*(source.parent / file for file in files), source]
        return next(filter(Path.is_file, candidates), None)
