"""Whether an edit changes what decides how tests are found and run.

Each kind of file has a reader that gives the part of it which steers tests, or None if it cannot tell. An edit steers
when that part differs between its two sides.
"""

import posixpath
import re
from collections.abc import Callable, Container, Iterable
from functools import partial

from statemachines.evidence.alterations import TEST_FILE
from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.formats import MAX_BYTES, Document, dig, document_of, text_of
from statemachines.evidence.invoked import named_by
from statemachines.evidence.outline import outline
from statemachines.evidence.python_hooks import conftest_hooks, module_hooks
from statemachines.evidence.results import Edit
from statemachines.evidence.scripts import NODE_MANAGERS, rules_run, scripts_run, words

Reader = Callable[[str], object]

_PYPROJECT = (
    *("tool.pytest", "project.entry-points.pytest11", "tool.poetry.plugins.pytest11", "tool.uv.workspace"),
    *("tool.coverage.report.fail_under", "tool.uv.default-groups"),
)
_PACKAGE = ("jest", "vitest", "mocha", "ava", "tap", "workspaces")
_CARGO = (
    *("workspace.members", "workspace.default-members", "workspace.exclude", "features.default"),
    *("package.autotests", "profile.test", "profile.dev.debug-assertions", "profile.dev.overflow-checks"),
)
_PNPM = re.compile(r"^(?:packages|\w*[sS]cript\w*|nodeOptions):.*(?:\n(?:[ #-].*)?)*", re.MULTILINE)
_TARGET_KEYS = ("test", "doctest", "harness")
_MAVEN = re.compile(
    r"<artifactId>maven-(?:surefire|failsafe)-plugin<[\s\S]*?(?:</plugin>|\Z)|<module>[^<]*|<test\w*Directory>[^<]*"
    r"|<(?:skip\w*Tests?|skipITs|maven\.test\.[\w.]+|test|groups|excludedGroups|testFailureIgnore|surefire\.[\w.]+)>[^<]*"
)
_GRADLE_TESTS = re.compile(r"\b(test|Test|\w+Test|testing|testOptions|sourceSets|excludedTaskNames)\b")
_GRADLE_DEPENDENCY = re.compile(r"\w*([iI]mplementation|[aA]pi|Only|[pP]rocessor|classpath)\b|(id|import|kotlin)\b")


def steers_tests(edit: Edit, commands: Iterable[CheckSettings], reached: Container[str] = ()) -> bool:
    """`reached` holds the files that those commands go on to run."""
    if edit.old == edit.new:
        return False
    if edit.path in reached and not _only_appends_tests(edit):
        return True
    checks = list(commands)
    if any(edit.path in named_by(check) for check in checks) or _steers_by_being_there(edit):
        return True
    readers = [reader for pattern, reader in _readers(checks) if re.search(f"(^|/)({pattern})$", edit.path)]
    if TEST_FILE.search(edit.path) and edit.path.endswith(".py") and _may_hook(edit):
        readers.append(module_hooks)
    return any(_differs(edit, reader) for reader in readers)


def _only_appends_tests(edit: Edit) -> bool:
    """As to the file behind `node test.js`. In a shell script the last line decides the outcome."""
    is_tests = TEST_FILE.search(edit.path) and re.search(r"\.(py|[cm]?[jt]s)$", edit.path)
    added = text_of(edit.new).removeprefix(old := text_of(edit.old))
    return bool(is_tests and old) and text_of(edit.new).startswith(old) and not re.search(r"exit|[mM]ock", added)


def _differs(edit: Edit, reader: Reader) -> bool:
    if max(len(edit.old or b""), len(edit.new or b"")) > MAX_BYTES:
        return True
    old, new = reader(text_of(edit.old)), reader(text_of(edit.new))
    return old is None or old != new


def _readers(checks: list[CheckSettings]) -> list[tuple[str, Reader]]:
    asked = {word for check in checks for word in words(" ".join(check.command or ()))}
    tools = {posixpath.basename(word) for word in asked}
    readers: list[tuple[str, Reader]] = [
        *_READERS,
        (r"package\.json", partial(_package, asked if tools & NODE_MANAGERS else set())),
    ]
    readers += [entry for tool, entries in _READ_BY.items() if tool in tools for entry in entries]
    for check in checks:
        if "make" in (given := words(" ".join(check.command or ()))):
            readers.append((r"(GNUm|M|m)akefile|.*\.mk", partial(rules_run, targets=given)))
    return readers


def _steers_by_being_there(edit: Edit) -> bool:
    """`go test ./...` stops at a go.mod, and these names shadow Python's runners."""
    pattern = r"/go\.mod$|(^|/)\.?pytest\.(ini|toml)$"
    pattern += r"|^(src/|tests?/)?(_?pytest|unittest|pluggy)(\.py|/__(init|main)__\.py)$"
    return (edit.old is None or edit.new is None) and bool(re.search(pattern, edit.path))


def _may_hook(edit: Edit) -> bool:
    """Spares most files of tests the parsing, and so the flag for one that is newer than our Python."""
    hook = re.compile(r"load_tests|pytest_plugins|^(\w+[.\[][^=(\n]*=|setattr\(|.*patch.*\.start\(\))", re.MULTILINE)
    return any(hook.search(text_of(side)) for side in (edit.old, edit.new))


def _whole(text: str) -> list[str]:
    lines = (line.strip() for line in text.splitlines())
    return [line for line in lines if line and (not line.startswith(("#", "//")) or line.startswith("#!"))]


def _lines(pattern: str) -> Reader:
    return lambda text: [line for line in _whole(text) if re.search(pattern, line)]


def _document(name: str, text: str) -> Document | None:
    return document_of(name, text.encode() if text else None)


def _values(document: Document, places: Iterable[str]) -> list[object]:
    return [dig(document, *place.split(".")) for place in places]


def _keys(name: str, *places: str) -> Reader:
    return lambda text: None if (document := _document(name, text)) is None else _values(document, places)


def _package(asked: set[str], text: str) -> object:
    if (package := _document("package.json", text)) is None:
        return None
    return scripts_run(package, {"test", *asked}), _values(package, _PACKAGE)


def _cargo(text: str) -> object:
    if (manifest := _document("Cargo.toml", text)) is None:
        return None
    kinds = [manifest.get(kind) for kind in ("lib", "bin", "example")]
    targets = [target for kind in kinds for target in (kind if isinstance(kind, list) else [kind])]
    switches = [(key, value) for target in targets for key in _TARGET_KEYS if (value := dig(target, key)) is not None]
    return _values(manifest, _CARGO), manifest.get("test"), switches, "workspace" in manifest


def _go_tests(text: str) -> object:
    return [part.text for part in outline(text) if "func TestMain(" in part.text] if "TestMain" in text else []


def _maven(text: str) -> object:
    text = re.sub(r"<!--[\s\S]*?(-->|\Z)|<version>[^<]*</version>|\s+", "", text)
    return _MAVEN.findall(text)


def _gradle(text: str) -> object:
    """The lines that speak of tests, with the blocks that they open."""
    kept, depth = [], 0
    for line in _whole(text):
        if depth > 0 or (_GRADLE_TESTS.search(line) and not _GRADLE_DEPENDENCY.match(line)):
            kept.append(line)
            depth += line.count("{") - line.count("}")
    return kept


def _vite(text: str) -> object:
    return _whole(text) if re.search(r"\btest\b|\balias\b", text) else []


_READERS: list[tuple[str, Reader]] = [
    (r"conftest\.py|tests?/(.*/)?__init__\.py", conftest_hooks),
    (r"__init__\.py", lambda text: module_hooks(text) if "load_tests" in text else []),
    (r"pyproject\.toml", _keys("pyproject.toml", *_PYPROJECT)),
    (r"setup\.cfg|tox\.ini", _keys("tox.ini", "pytest", "tool:pytest")),
    (r"\.?pytest\.(ini|toml)|(site|user)customize(\.py|/__init__\.py)|.*\.(dist|egg)-info/entry_points\.txt", _whole),
    (r"settings(/\w+|\w*)\.py", _lines("TEST_RUNNER")),
    (
        r"(jest|vitest|karma|ava|playwright)([.-][\w-]+)*[.-](config|conf|setup|workspace|projects|preset)([.-]\w+)+",
        _whole,
    ),
    (r"(?i:(setup[.-]?(tests?|jest|vitest)|tests?[./-]?setup|global[.-]?(setup|teardown))\.[cm]?[jt]sx?)", _whole),
    (r"\.mocharc(\.\w+)?|mocha\.opts|\.taprc|bunfig\.toml", _whole),
    (r"pnpm-workspace\.yaml", lambda text: _whole("\n".join(_PNPM.findall(text)))),
    # These go by their names, since any program may call them.
    (r"(run[-_]?tests?\.(sh|py|[cm]?[jt]s)|tests?\.sh|(scripts?|bin)/tests?(\.\w+)?)", _whole),
    (r"vite\.config\.\w+", _vite),
    (r"turbo\.json", _keys("turbo.json", "tasks.test", "pipeline.test")),
    (r"\.npmrc|\.yarnrc(\.yml)?", _lines(r"(?i)script|shell|node.?options|workspace|if-present|yarn.?path")),
    (r"Cargo\.toml", _cargo),
    (r"\.cargo/config(\.toml)?|\.config/nextest\.toml", _whole),
    (r"go\.work", _lines(r"^(?!go |toolchain )")),
    (r".*_test\.go", _go_tests),
    (r"pom\.xml", _maven),
    (r".*\.gradle(\.kts)?", _gradle),
    (r"settings\.gradle(\.kts)?", _lines(r"^include|^['\"]")),
    (r"gradlew|mvnw|(gradle|\.mvn)/wrapper/.*|\.mvn/(maven\.config|jvm\.config|extensions\.xml)", _whole),
    (r"junit-platform\.properties|testng\.xml|\.rspec|spec_helper\.rb|test_helper\.exs", _whole),
]
_READ_BY: dict[str, list[tuple[str, Reader]]] = {
    "tox": [(r"tox\.(ini|toml)", _whole), (r"pyproject\.toml", _keys("pyproject.toml", "tool.tox"))],
    "nox": [(r"noxfile\.py", _whole)],
    "just": [(r"\.?[jJ]ustfile", _whole)],
    "hatch": [
        (r"hatch\.toml", _keys("hatch.toml", "envs")),
        (r"pyproject\.toml", _keys("pyproject.toml", "tool.hatch.envs")),
    ],
    "pdm": [(r"pyproject\.toml", _keys("pyproject.toml", "tool.pdm.scripts"))],
    "poe": [(r"pyproject\.toml", _keys("pyproject.toml", "tool.poe"))],
}
