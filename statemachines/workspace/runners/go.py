"""Reads the events of `go test -json`, and prints what `go test` would have."""

import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from statemachines.evidence.results import Case, Outcome
from statemachines.workspace.runners.invocation import Invocation

_OUTCOMES = {"run": Outcome.FAILED, "pass": Outcome.PASSED, "fail": Outcome.FAILED, "skip": Outcome.SKIPPED}
_DECLARATION = re.compile(r"^func ((?:Test|Fuzz)(?![a-z])\w*)\(\w* ?\*(?:\w+\.)?[TFM]\)", re.MULTILINE)
_NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|`[^`]*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
_SELECTING = ("-tags", "--tags", "-mod", "-modfile")
_TEST_FILES = (
    "{{range .TestGoFiles}}{{$.ImportPath}} {{$.Dir}}/{{.}}\n{{end}}"
    "{{range .XTestGoFiles}}{{$.ImportPath}} {{$.Dir}}/{{.}}\n{{end}}"
)


def runs_tests(arguments: list[str]) -> bool:
    flags = {word.lstrip("-").partition("=")[0] for word in arguments if word.startswith("-")}
    return _split_folder(arguments)[1][:1] == ["test"] and not flags & {"c", "list", "n", "h", "help"}


def _split_folder(arguments: list[str]) -> tuple[list[str], list[str]]:
    """-C must be the first flag, whether it comes before `test` or after."""
    if "-C" not in arguments[:2]:
        return [], arguments
    at = arguments.index("-C")
    return arguments[at : at + 2], arguments[:at] + arguments[at + 2 :]


def run(call: Invocation) -> int:
    folder, (_, *given) = _split_folder(call.arguments)
    given = [word for word in given if word.lstrip("-").partition("=")[0] != "failfast"]
    report = call.begin_report("go")
    events = _Events(raw=bool({"-json", "--json"} & set(given)), verbose=bool({"-v", "-v=true"} & set(given)))
    # A cached result knows nothing of what a test's own child processes read.
    exit_code = call.follow([*folder, "test", "-json", "-count=1", "-failfast=false", *given], events.read)
    declared = _declared(call, folder, given, list(events.tests))
    for package in events.tests:
        report.note(events.cases(package, declared[package]))
    if exit_code and not report.has_failure():
        report.note_unloaded(".")
    report.finish()
    return exit_code


class _Events:
    def __init__(self, *, raw: bool, verbose: bool) -> None:
        self.tests: dict[str, dict[str, Outcome]] = defaultdict(dict)
        self._raw, self._verbose = raw, verbose
        self._failed: set[str] = set()
        self._failed_tests: set[tuple[str, str]] = set()
        self._said_pass: set[tuple[str, str]] = set()
        self._concluded: set[str] = set()
        self._held: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def read(self, line: str) -> str:
        try:
            event = json.loads(line)
            shown = self._apply(event["Action"], event.get("Package"), event.get("Test"), event.get("Output", ""))
        except (ValueError, LookupError, TypeError):
            if unbuilt := re.fullmatch(r"FAIL\t(\S+) \[\w+ failed\]\n", line):  # no event before Go 1.24
                self._apply("fail", unbuilt[1], None, "")
            return line
        return line if self._raw else shown

    def _apply(self, action: str, package: str | None, test: str | None, output: str) -> str:
        if not package:
            return output
        tests, held = self.tests[package], self._held[package]
        if not test:
            if output in ("PASS\n", "FAIL\n"):
                self._concluded.add(package)
            if action == "fail":
                self._failed.add(package)
            if action in ("pass", "fail"):
                return "".join(line for lines in self._held.pop(package).values() for line in lines)
            return output
        if test.startswith("Benchmark"):  # which has no ending of its own unless it fails
            return output
        if "--- PASS: " in output:
            self._said_pass.add((package, test))
        elif action == "pass" and (package, test) not in self._said_pass:
            action = "fail"  # the process exited with 0 in mid-test, which Go takes for that test's pass
        if action in _OUTCOMES and (package, test) not in self._failed_tests:  # -count may run it again
            tests[test] = _OUTCOMES[action]
        if action == "fail":
            self._failed_tests.add((package, test))
            return "".join(held.pop(test, ()))
        if action in ("pass", "skip"):
            held.pop(test, None)
        elif output and not self._verbose:
            if not output.startswith("=== "):
                held[test].append(output)
            return ""
        return output

    def cases(self, package: str, declared: dict[str, str]) -> Iterator[Case]:
        tests = self.tests[package]
        unrun = {name: Outcome.SKIPPED for name in declared if name != "TestMain"}
        # A TestMain may decide to run nothing, but no other code may.
        left_early = package not in self._concluded and bool(tests or (unrun and "TestMain" not in declared))
        broken = (package in self._failed or left_early) and Outcome.FAILED not in tests.values()
        suite = f"{package}/_test"  # a package's failure says nothing of the packages below it
        if broken:
            yield Case(package, Outcome.UNLOADED, package, suite)
        for name, outcome in (tests if broken else unrun | tests).items():
            function = name.partition("/")[0]
            yield Case(f"{package}.{name}", outcome, f"{package}.{function}", suite, declared.get(function, ""))


def _declared(call: Invocation, folder: list[str], given: list[str], packages: list[str]) -> dict[str, dict[str, str]]:
    """The file of each test function, by package. `go test -list` would run every TestMain again."""
    flags = [f"{flag}={value}" for flag, value in pairwise(given) if flag in _SELECTING]
    flags += [word for word in given if word == "-race" or ("=" in word and word.partition("=")[0] in _SELECTING)]
    command = [call.program, *folder, "list", "-e", "-find", "-f", _TEST_FILES, *flags, *packages]
    declared: dict[str, dict[str, str]] = defaultdict(dict)
    for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines():
        package, _, path = line.partition(" ")
        with suppress(OSError):
            source = _NOT_CODE.sub("", Path(path).read_text(errors="replace"))
            declared[package] |= dict.fromkeys(_DECLARATION.findall(source), call.from_checkout(path))
    return declared
