"""What a command line goes on to run: the scripts of a package.json, and the rules of a Makefile."""

import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase

from statemachines.evidence.formats import table

NODE_MANAGERS = frozenset({"npm", "pnpm", "yarn", "bun"})

_WORD = re.compile(r"""[^\s;&|()<>'"`=,]+""")
_CALLS_SCRIPTS = re.compile(
    r"\b(?:npm|pnpm|yarn|bun|turbo|lerna|nx|nr|run-[sp]|concurrently|npm_execpath|node --run)\b([^;&|]*)"
)
_RULE = re.compile(r"^([^\s:=#][^:=#\n]*)::?(?![:=])(.*(?:\n(?:\t|#|if|else|endif).*|\n(?=\n*\t))*)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^(export +|override +)?(\w+)[ \t]*[:?+!]*=.*", re.MULTILINE)


def words(line: str) -> list[str]:
    return _WORD.findall(line)


def scripts_run(package: object, names: Iterable[str]) -> dict[str, str]:
    """Those scripts of a package.json, with their `pre` and `post` scripts and all that they call."""
    scripts = {name: line for name, line in table(package, "scripts").items() if isinstance(line, str)}

    def called(name: str) -> list[str]:
        wanted = [word.rpartition("npm:")[2] for rest in _CALLS_SCRIPTS.findall(scripts[name]) for word in words(rest)]
        return [f"pre{name}", f"post{name}", *(each for each in scripts if any(fnmatchcase(each, w) for w in wanted))]

    return _reached(scripts, names, called)


def rules_run(makefile: str, targets: Iterable[str]) -> dict[str, str]:
    """Those rules of a Makefile, or else its first, with the rules and variables that they mention."""
    makefile = makefile.replace("\\\n", " ")
    parts = {"include": "\n".join(re.findall(r"^-?include .*", makefile, re.MULTILINE))}
    rules = [(name, body) for names, body in _RULE.findall(makefile) for name in names.split() if name[0] != "."]
    assignments = list(_ASSIGNMENT.finditer(makefile))
    for name, body in [*rules, *((found[2], found[0]) for found in assignments)]:
        parts[name] = parts.get(name, "") + body
    asked = [name for name in targets if name in parts] or [name for name, _ in rules[:1]]
    always = ["include", "SHELL", "MAKEFLAGS", *(found[2] for found in assignments if found[1])]
    return _reached(parts, [*asked, *always], lambda name: [*words(parts[name]), *re.findall(r"\w+", parts[name])])


def _reached(parts: Mapping[str, str], names: Iterable[str], onward: Callable[[str], list[str]]) -> dict[str, str]:
    reached: dict[str, str] = {}
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) in parts and name not in reached:
            reached[name] = parts[name]
            waiting += onward(name)
    return reached
