"""Reads JUnit XML, in the dialects that test runners write."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple
from xml.etree.ElementTree import Element

from defusedxml.common import EntitiesForbidden
from defusedxml.ElementTree import fromstring
from junitparser import JUnitXml, JUnitXmlError, TestCase

_NOT_RUN = {"notrun", "disabled", "skipped", "suppressed"}


class Ending(StrEnum):
    """Each is spelt as the attribute that counts it."""

    PASSED = "passed"
    FAILURE = "failures"
    ERROR = "errors"
    SKIPPED = "skipped"


class Entry(NamedTuple):
    classname: str
    name: str
    file: str
    ending: Ending
    unloaded: bool
    """It is no test, but the runner's note that a file did not load."""


class Document(NamedTuple):
    entries: list[Entry]
    totals: dict[str, int]
    """Tests, failures, errors and skipped. A suite that lists fewer cases than it declares is taken at its word."""


def parse(content: bytes) -> Document:
    """Raises ValueError, with the reason, for what is not JUnit XML."""
    try:
        root = fromstring(content)
        JUnitXml.fromroot(root)
    except JUnitXmlError:
        raise ValueError(f"its root is {root.tag}, not testsuite or testsuites") from None
    except EntitiesForbidden:
        raise ValueError("it declares entities") from None
    except (SyntaxError, LookupError) as error:
        raise ValueError(str(error)) from None
    try:
        entries, totals = list(_entries(root)), _totals(root)
    except RecursionError:
        raise ValueError("its suites are nested too deeply") from None
    return Document(entries, {name: totals[name] for name in ("tests", "failures", "errors", "skipped")})


def _entries(suite: Element) -> Iterator[Entry]:
    for child in suite:
        if child.tag == "testcase":
            classname, name, ending = child.get("classname") or "", child.get("name", ""), _ending(child)
            unloaded = ending in (Ending.FAILURE, Ending.ERROR) and _is_load_failure(child)
            file = child.get("file") or suite.get("file", "")
            yield Entry(classname or suite.get("name", ""), name, file, ending, unloaded)
        elif child.tag in ("testsuite", "testsuites"):
            yield from _entries(child)


def _ending(element: Element) -> Ending:
    case = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
    if case.is_failure:
        return Ending.FAILURE
    if case.is_error:
        return Ending.ERROR
    if case.is_skipped or {element.get("status"), element.get("result")} & _NOT_RUN:
        return Ending.SKIPPED
    return Ending.PASSED


def _is_load_failure(case: Element) -> bool:
    by_pytest = case.find("error[@message='collection failure']") is not None
    by_jest = case.get("classname") == "Test suite failed to run"
    by_vitest = case.get("name") == case.get("classname") and case.get("name", "").endswith(("js", "ts", "sx"))
    return by_pytest or by_jest or by_vitest


def _totals(suite: Element) -> Counter[str]:
    totals: Counter[str] = Counter()
    for child in suite:
        if child.tag == "testcase":
            totals.update(["tests", _ending(child).value])
        elif child.tag in ("testsuite", "testsuites"):
            totals += _totals(child)
    declared = Counter({name: _declared(suite, name) for name in ("tests", "failures", "errors", "skipped")})
    declared["skipped"] += _declared(suite, "disabled")
    if declared["tests"] > totals["tests"]:
        return totals | declared
    if not totals["failures"] + totals["errors"]:  # a failure outside any case, as in a suite's set-up
        totals.update(failures=declared["failures"], errors=declared["errors"])
    return totals


def _declared(suite: Element, name: str) -> int:
    return int(suite.get(name) or 0)
