"""Prepares a check's command and environment so that its test runners report."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from statemachines.evidence.checks import CheckSettings
from statemachines.evidence.steps import may_go_on_after_tests
from statemachines.workspace.order import Launch
from statemachines.workspace.project_files import content_of
from statemachines.workspace.runners import written

_HERE = Path(__file__).parent
_WRAPPED = ("cargo", "go", "gradle", "gradlew", "mvn", "mvnw")
_INTERPRETERS = ("coverage", "node", "pytest", "python", "python3")
"""These get a shim too, since a script may replace PYTHONPATH or NODE_OPTIONS on its way to them."""

_WRAPPED_BY_PATH = re.compile(rf"(^|[;&|(\n])(\s*(?:\w+=\S*\s+)*)([\w./-]*/(?:{'|'.join(_WRAPPED)}))(?=\s)")
_LAUNCHER = re.compile(r"uv|poetry|pdm|pipenv|run|coverage|python[\d.]*|npx|-(?![IES]$|-with$|c$).*")


def instrument(
    command: tuple[str, ...],
    checkout: Path,
    cwd: Path,
    environment: dict[str, str],
    junit: str | None,
    reports: Path,
    tolerating: bool = False,
) -> Launch:
    checkout, cwd, reports = checkout.resolve(), (checkout / cwd).resolve(), reports.resolve()
    # Node's coverage leaves out whatever lies in a folder of this name.
    injected = reports / "node_modules"
    shutil.copytree(_HERE / "injected", injected, ignore=shutil.ignore_patterns("__pycache__"))
    (injected / "checkout").write_bytes(bytes(checkout))
    if tolerating:
        (reports / "tolerating").touch()
    path = environment.get("PATH", os.defpath)
    preload = "--require " + json.dumps(str(injected / "node" / "preload.cjs"), ensure_ascii=False)
    _write_shims(injected, path, preload)
    added = {
        "PATH": f"{injected / 'bin'}:{path}",
        "PYTHONPATH": ":".join(filter(None, [str(injected / "python"), environment.get("PYTHONPATH")])),
        "NODE_OPTIONS": " ".join(filter(None, [preload, environment.get("NODE_OPTIONS")])),
        "GRADLE_OPTS": f"{environment.get('GRADLE_OPTS', '')} -Dorg.gradle.daemon=false".lstrip(),
    }
    return Launch(
        command=_through_wrapper(command, cwd, injected / "wrap"),
        environment={"JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true", **environment, **added},
        checkout=str(checkout),
        cwd=str(cwd),
        reports=str(reports),
        runner=_named_runner(command),
        junit=junit,
        left_over=written.versions(cwd, junit) if junit else {},
        tolerating=tolerating,
        alone=bool(_named_runner(command)) or any(Path(name).name in _WRAPPED for name in command[:1]),
        goes_on=bool(junit)
        and may_go_on_after_tests(CheckSettings(command=command, junit=junit), lambda file: content_of(cwd / file)),
    )


def _write_shims(injected: Path, path: str, preload: str) -> None:
    package_root = str(_HERE.parents[2])
    start = f"import sys; sys.path.append({package_root!r}); from {__package__}.wrapper import main; main()"
    wrap = shlex.join([sys.executable, "-I", "-B", "-c", start, str(injected.parent)])
    settings = f"injected={shlex.quote(str(injected))}\npreload={shlex.quote(preload)}"
    scripts = {"wrap": f'exec {wrap} "$@"', "shim": f"{settings}\n{(injected / 'shim.sh').read_text()}"}
    for name, script in scripts.items():
        (injected / name).write_text(f"#!/bin/sh\n{script}\n")
        (injected / name).chmod(0o755)
    (injected / "bin").mkdir()
    for program in (*_WRAPPED, *_INTERPRETERS):
        if shutil.which(program, path=path):
            (injected / "bin" / program).symlink_to("../shim")


def _through_wrapper(command: tuple[str, ...], cwd: Path, wrap: Path) -> list[str]:
    """No shim on PATH stands before a program that is given by its path, such as ./gradlew."""
    match command:
        case (program, *_) if "/" in program and Path(program).name in _WRAPPED and shutil.which(cwd / program):
            return [str(wrap), *command]
        case ("sh" | "bash" | "/bin/sh" | "/bin/bash" as shell, "-c" | "-ec" | "-lc" as flag, script, *rest):
            script = _WRAPPED_BY_PATH.sub(lambda m: f"{m[1]}{m[2]}{shlex.quote(str(wrap))} {m[3]}", script)
            return [shell, flag, script, *rest]
    return list(command)


def _named_runner(command: tuple[str, ...]) -> str:
    if {"--help", "--version", "--listTests", "--showConfig"} & set(command):
        return ""
    program = next((name for word in command if not _LAUNCHER.fullmatch(name := Path(word).name)), "")
    return program if program in ("pytest", "unittest", "jest") else ""
