"""Whether a check goes on after its tests, as far as its command and the scripts that it calls show that."""

import posixpath
import re

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.formats import text_of
from statemachines.evidence.invoked import Read, named_by, package_scripts, recipes
from statemachines.evidence.scripts import NODE_MANAGERS, words

_JOINT = re.compile(r"&&|[;\n]")
_JUDGES_NOTHING = frozenset({"set", "cd", "export", "source", ".", "mkdir", "rm", "echo", "exit", "fi", "done", "}"})
_SHELLS = frozenset({"sh", "bash", "zsh"})


def may_go_on_after_tests(check: CheckSettings, read: Read) -> bool:
    """Of several steps, the tests are known to be the last only if no other names the JUnit file."""
    files = {path: text for path in named_by(check) if _is_shell_script(path, text := text_of(read(path)))}
    scripts = [line for name, line in package_scripts(check, read).items() if not name.startswith("pre")]
    scripts += [*recipes(check, read), *files.values()]
    callers = {*NODE_MANAGERS, "make", *map(posixpath.basename, files)} if scripts else set()
    parts = [steps for script in (" ".join(check.command or ()), *scripts) if (steps := _steps(script, callers))]
    if len(parts) != 1:
        return bool(parts)
    *earlier, last = parts[0]
    report = posixpath.basename(check.junit or "")
    return bool(earlier) and (report not in last or any(report in step for step in earlier))


def _is_shell_script(path: str, text: str) -> bool:
    first_line = text.partition("\n")[0]
    return bool(text) and (path.endswith(".sh") or (first_line.startswith("#!") and first_line.endswith("sh")))


def _steps(script: str, callers: set[str]) -> list[str]:
    """Less those that only prepare, or only call one of the other scripts."""
    found = []
    for step in _JOINT.split(script.replace("\\\n", " ")):
        names = (posixpath.basename(word) for word in words(re.sub(r"^\s*(#.*|(\w+=\S*\s*)*)", "", step)))
        program = next((name for name in names if name not in _SHELLS and not name.startswith("-")), None)
        if program and program not in _JUDGES_NOTHING and program not in callers:
            found.append(step)
    return found
