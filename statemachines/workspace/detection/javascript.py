"""Suites that a package.json runs."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from statemachines.evidence.formats import Document, dig, strings, table
from statemachines.evidence.scripts import NODE_MANAGERS, scripts_run, words
from statemachines.workspace.detection.tree import Command, Suite, Tree, is_listed, is_within, lineage, relative
from statemachines.workspace.project_files import NODE_LOCKS

_SCRIPTS = ("test", "test:ci", "test:run", "test:unit", "tests")
_TEST_FILE = re.compile(r"(?i)((^|[/._-])(tests?|specs?)([._-][^/]*)?|(^|/)_*(tests?|specs?)_*/.*)\.[cm]?[jt]sx?$")
_PLACEHOLDER = re.compile(r"""\s*(echo\b("[^"]*"|'[^']*'|[^;&|])*|true|:)?\s*((&&|;)?\s*exit \d+)?\s*""")
_WATCHES = re.compile(r"--watch(All)?(?![=\w-]| false)|--watch(All)?=true|\bnodemon\b")
# For the last command of a script, which is the one that gets further arguments.
_RUN_ONCE = {
    r"\bjest\b.*--watchAll\b|\b(react-scripts|craco|react-app-rewired) test\b": "--watchAll=false",
    r"\b(jest|mocha)\b.*--watch\b|\bng test\b": "--watch=false",
    r"\bvitest(?![\w.-])(?!.*\brun\b)": "--run",
    r"\bkarma start\b": "--single-run",
}
_DELEGATES = re.compile(
    r"\b(turbo|lerna|nx|wsrun|rush|moon|workspaces (foreach|run))\b|--workspaces\b"
    r"|\s--?ws\b|\bpnpm\b.* (-r|(--)?recursive)\b"
)
_FILTER = re.compile(r"(?:--filter|\s-F|--workspace|\s-w|\bworkspace)[= ]+(\S+)")
_SEARCHES = re.compile(r"\b(?:jest|vitest|node\b[^;&|]* --test|bun test)(?![\w.-])([^;&|]*)")
_NARROWED = re.compile(r"""\b(?:roots|rootDir|testMatch|projects|workspace|include|dir)["']?\s*:\s*(\[[^\]]*|\S+)""")
_RUNNER_CONFIG = re.compile(r"(jest|vitest|vite)\.(config|workspace)\.\w+$")


def suites(tree: Tree) -> Iterator[Suite]:
    packages = {folder: tree.document(folder, "package.json") for folder in tree.projects("package.json")}
    scripts = {folder: script for folder, package in packages.items() if (script := _test_script(package))}
    reach = {folder: _Reach(tree, folder, packages[folder], script) for folder, script in scripts.items()}
    own = [
        folder
        for folder in scripts
        if not any(reach[outer].covers(folder, packages[folder]) for outer in lineage(folder)[1:] if outer in reach)
    ]
    for folder in own:
        command = _command(_manager(tree, folder, packages), scripts[folder], packages[folder])
        yield Suite(folder, command[0], command, any(tree.owned(folder, _TEST_FILE, own)))
    for folder in packages:
        if scripts.keys().isdisjoint(lineage(folder)) and tree.has(folder, "bun.lock"):
            tests = tree.owned(folder, _TEST_FILE, own)
            yield Suite(folder, "bun", ("bun", "test"), any("bun:test" in tree.text(path) for path in tests))


class _Reach:
    """Which packages inside it a package's test script evidently tests too."""

    def __init__(self, tree: Tree, folder: str, package: Document, script: str) -> None:
        self._folder = folder
        self._line = " ; ".join(scripts_run(package, [script]).values())
        self._members = _members(tree, folder, package)
        self._searches = _SEARCHES.findall(self._line)
        self._places = [word for rest in self._searches for word in _places(tree, folder, rest)]
        if self._searches and not self._places:
            names = (relative(path, folder) for path in tree.owned(folder, _RUNNER_CONFIG, ()))
            config = [str(package.get("jest")), *(tree.text(folder, name) for name in names if "/" not in name)]
            listed = re.findall(r"""["'](?:<rootDir>/?)?([^"']*)["']""", " ".join(_NARROWED.findall("\n".join(config))))
            self._places = listed or ["."]

    def covers(self, folder: str, package: Document) -> bool:
        path = relative(folder, self._folder)
        if any(word.strip("./") in (path, package.get("name")) for word in words(self._line)):
            return True
        wanted = [glob for glob in self._members if not glob.startswith("!")]
        unwanted = [glob[1:] for glob in self._members if glob.startswith("!")]
        if not is_listed(folder, self._folder, wanted) or is_listed(folder, self._folder, unwanted):
            return False
        if filters := [glob.strip("'\"\\{}") for glob in _FILTER.findall(self._line) if "!" not in glob]:
            return is_listed(path, "", filters) or any(fnmatchcase(str(package.get("name")), glob) for glob in filters)
        starts = (re.split(r"[*{]", place)[0].strip("./") for place in self._places)
        return bool(_DELEGATES.search(self._line)) or any(is_within(path, start) for start in starts)


def _places(tree: Tree, folder: str, arguments: str) -> list[str]:
    """The arguments that tell a runner where to look."""
    given = [word for word in words(arguments) if not word.startswith("-") and ".config." not in word]
    return [word for word in given if "*" in word or tree.under(f"{folder}/{word.strip('./')}".lstrip("/"))]


def _members(tree: Tree, folder: str, package: Document) -> list[str]:
    listed = re.search(r"^packages:(.*(?:\n(?:[\s#-].*)?)*)", tree.text(folder, "pnpm-workspace.yaml"), re.MULTILINE)
    in_yaml = re.findall(r"""[^\s'",\[\]-][^\s'",\]]*""", re.sub(r"#.*", "", listed[1])) if listed else []
    in_lerna = strings(tree.document(folder, "lerna.json"), "packages")
    return [*strings(package, "workspaces"), *strings(package, "workspaces", "packages"), *in_yaml, *in_lerna]


def _test_script(package: Document) -> str | None:
    """`test`, unless it is a placeholder, or watches where a sibling does not."""
    lines = {name: line for name in _SCRIPTS if isinstance(line := table(package, "scripts").get(name), str)}
    usable = [name for name, line in lines.items() if not _PLACEHOLDER.fullmatch(line)]
    return min(usable, key=lambda name: bool(_WATCHES.search(lines[name])), default=None)


def _manager(tree: Tree, folder: str, packages: dict[str, Document]) -> str:
    for outer in lineage(folder):
        if (declared := str(dig(packages, outer, "packageManager")).partition("@")[0]) in NODE_MANAGERS:
            return declared
        if locked := next((manager for lock, manager in NODE_LOCKS.items() if tree.has(outer, lock)), None):
            return locked
    return "npm"


def _command(manager: str, script: str, package: Document) -> Command:
    start = (manager, script) if script == "test" and manager != "bun" else (manager, "run", script)
    last = re.split(r"[;&|]", package["scripts"][script])[-1]
    flag = next((flag for pattern, flag in _RUN_ONCE.items() if re.search(pattern, last) and flag not in last), None)
    if flag is None:
        return start
    return (*start, "--", flag) if manager == "npm" else (*start, flag)
