"""Whether an edit changes a test that failed at the start, where it should change the code under test."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import PurePosixPath

from statemachines.evidence.formats import MAX_BYTES, text_of
from statemachines.evidence.outline import Part, outline
from statemachines.evidence.results import Case, Edit, Outcome

_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|kts?|groovy|scala|rb|exs?|cs|swift|php|c|cc|cpp)$")
TEST_FILE = re.compile(r"(^|/)_*(tests?|specs?)_*[/.]|(^|/)(con|)test[_.-]|[._-](test|spec)s?\.\w+$|(Tests?|IT)\.\w+$")
_GOLDEN = re.compile(
    r"(?i)(^|/)_*(test[-_]?data|(\w+[-_])?(fixtures?|snapshots?)|goldens?|expected|baselines?|cassettes|mocks)_*/"
    r"|\.(snap|ambr|golden|expected|approved|stderr|stdout)(\.\w+)?$"
)
_TESTS_FOLDER = re.compile(r"(^|/)(src/)?_*(tests?|specs?)_*/")
_SNAPSHOT = re.compile(r"^(?:exports\[`(.*?)(?:: .*)? \d+`\]|# name: ([^\[\n]*))", re.MULTILINE)
_DOCTEST = re.compile(
    r"^[ \t]*>>> .*(?:\n[ \t]*[^\s\"'].*|\n[ \t]*['\"][^'\"].*)*|//[/!] ?```[\s\S]*?```", re.MULTILINE
)
_TEST_MODULE = re.compile(r"cfg\(.*test|\bmod test|\bclass .*Test")


def alters_tests(edit: Edit, failing: Collection[Case]) -> bool:
    """It edits one of these tests, what that uses in its own file, or what it compares with."""
    if edit.old == edit.new or not failing:
        return False
    is_code = bool(_CODE.search(edit.path))
    named = [case for case in failing if case.file == edit.path]
    if not named and (place := _GOLDEN.search(edit.path) or (not is_code and _TESTS_FOLDER.search(edit.path))):
        return _alters_golden_file(edit, failing, place.start())
    if edit.old is None:
        return False
    if not is_code:
        return bool(named)
    if PurePosixPath(edit.path).name == "conftest.py":
        named = [case for case in failing if case.file.startswith(edit.path.removesuffix("conftest.py"))]
    cases = [*named, *(case for case in failing if not case.file)]
    if not cases or max(len(edit.old), len(edit.new or b"")) > MAX_BYTES:
        return bool(cases)
    return _alters_code(edit, cases, is_named=bool(named))


def alters_support(edit: Edit, mended: Collection[Case], their_files: str) -> bool:
    """It takes something from a helper, a base class or a file of data that these tests, which now pass, may use."""
    file = PurePosixPath(edit.path)
    if not mended or edit.old is None or any(case.file == edit.path for case in mended):
        return False
    if not _CODE.search(edit.path):
        return bool(re.search(rf"""["'`/]{re.escape(file.name)}["'`]""", their_files))
    if not TEST_FILE.search(edit.path) or file.name == "conftest.py" or len(edit.old) > MAX_BYTES:
        return False
    before, names = outline(text_of(edit.old)), _Names(mended)
    is_used = (
        not any(part.is_test for part in before)
        or re.search(rf"\b{re.escape(file.stem)}\b", their_files)
        or (
            edit.path.endswith("_test.go") and (not file.parent.name or any(_is_in_suite(edit.path, c) for c in mended))
        )
    )
    lost = Counter(before) - Counter(outline(text_of(edit.new)[:MAX_BYTES]))
    return bool(is_used) and any(not part.is_test or names.include(part) for part in lost)


class _Names:
    """Finds a test among the ids of thousands of cases."""

    def __init__(self, cases: Collection[Case]) -> None:
        self.lines = "".join(f"{function}\n" for function in {case.function for case in cases})
        self._words = set(re.findall(r"\w+", self.lines))

    def include(self, test: Part) -> bool:
        if test.is_titled:
            fixed, *placeholders = re.split(r"%\w|\$[{\w]", test.name)
            return (fixed if placeholders or not fixed else f"{fixed}\n") in self.lines
        return test.name in self._words or (" " in test.name and test.name in self.lines)


def _alters_code(edit: Edit, cases: list[Case], *, is_named: bool) -> bool:
    old, new, names = text_of(edit.old), text_of(edit.new), _Names(cases)
    only_tests = bool(TEST_FILE.search(edit.path))
    if not only_tests and (is_named or edit.path in names.lines) and _doctests(old) - _doctests(new):
        return True
    # Where tests lie beside the source, only what is compiled for them counts.
    before, after = (
        [part for part in outline(text) if only_tests or part.is_test or _TEST_MODULE.search(" ".join(part.groups))]
        for text in (old, new)
    )
    tests = [part for part in before if part.is_test and names.include(part)]
    if tests:
        return _relied_on(before, tests) != _relied_on(after, tests)
    # The tests cannot be told apart, as when their file did not load, so only an addition is harmless.
    unloaded = any(c.outcome is Outcome.UNLOADED and (not c.file or _is_in_suite(edit.path, c)) for c in cases)
    lost = Counter(before) - Counter(after) or (only_tests and old and not before)
    return (unloaded or (only_tests and is_named)) and bool(lost)


def _relied_on(parts: list[Part], tests: list[Part]) -> Counter[Part]:
    """The parts that bear those tests' names, all that takes effect around them, and whatever these mention."""
    scopes = {test.groups[:depth] for test in tests for depth in range(len(test.groups) + 1)}
    titles = {test.name for test in tests}
    by_name = defaultdict(list)
    waiting = []
    for part in parts:
        if (part.name in titles) if part.is_test else (not part.name and part.groups in scopes):
            waiting.append(part)
        elif not part.is_test:
            helper_class = re.search(r"class (\w+)", part.groups[-1]) if part.groups not in scopes else None
            by_name[helper_class[1] if helper_class else part.name].append(part)
    reached: Counter[Part] = Counter()
    while waiting:
        reached[part := waiting.pop()] += 1
        for word in set(re.findall(r"\w+", " ".join([*part.groups, part.text]))):
            waiting += by_name.pop(word, ())
    return reached


def _doctests(source: str) -> Counter[str]:
    return Counter(" ".join(example.split()) for block in _DOCTEST.findall(source) for example in block.split(">>> "))


def _is_in_suite(path: str, case: Case) -> bool:
    file = PurePosixPath(path)
    return PurePosixPath(case.suite).name in (file.name, file.stem, file.parent.name)


def _alters_golden_file(edit: Edit, failing: Collection[Case], start: int) -> bool:
    in_tests = _TESTS_FOLDER.search(edit.path)
    owner = edit.path[: min(start, in_tests.start() if in_tests else start)]
    if start and edit.path[start] == ".":  # told by its suffix
        owner = owner.rpartition("/")[0]
    near = [case for case in failing if not (owner and case.file) or case.file.startswith(f"{owner}/")]
    before, after = _snapshots(edit.old), _snapshots(edit.new)
    if before or after:
        tested = PurePosixPath(edit.path).stem
        ids = " ".join(
            re.findall(r"\w+", " ".join(case.function for case in near if not case.file or tested in case.file))
        )
        changed = (title for title in before.keys() | after.keys() if before.get(title) != after.get(title))
        return any(" ".join(re.findall(r"\w+", title)) in ids for title in changed)
    if edit.old is None:  # most likely a new test's
        stem = PurePosixPath(edit.path).name.partition(".")[0].rpartition("__")[2]
        return bool(stem) and stem.lower() in _Names(near).lines.lower()
    return bool(near)


def _snapshots(content: bytes | None) -> dict[str, str]:
    """What a file of Jest, Vitest or syrupy keeps for each test."""
    pieces = _SNAPSHOT.split(text_of(content))[1:]
    kept: dict[str, str] = defaultdict(str)
    for title, name, value in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        kept[title or name or ""] += value.strip()
    return kept
