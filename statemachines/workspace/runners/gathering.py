"""Gathers all that a check's runners reported into one result."""

import json
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from statemachines.evidence.results import Case, Outcome, Results, unloaded
from statemachines.workspace.order import Launch
from statemachines.workspace.runners import origins, written

_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_WEIGHT = {Outcome.SKIPPED: 0, Outcome.PASSED: 1, Outcome.FAILED: 2, Outcome.UNLOADED: 3}
"""Which outcome stands when several runs report one test."""


def read_results(launch: Launch, log: Path, exit_code: int | None) -> Results | None:
    """None if the check has no per-test results. The log is not read: tests can print anything."""
    checkout = Path(launch["checkout"])
    imported: dict[str, str] = {}
    parts = [_read_report(path, imported) for path in sorted(Path(launch["reports"]).glob("*.report"))]
    failed, barred = any(map(_has_failure, parts)), any(part.barred for part in parts)
    excused = failed and launch["tolerating"] and not barred
    stopped = failed and not excused and (not launch["alone"] or any(part.stopped for part in parts))
    if launch["junit"]:
        # The named file decides what the tests are. The runners add only what such a file leaves out.
        named = _read_named(launch, launch["junit"], exit_code)
        barred = barred or (launch["goes_on"] and not failed and any(c.outcome is Outcome.FAILED for c in named.cases))
        if not any(case.outcome is Outcome.UNLOADED for case in named.cases):
            omitted = (c._replace(suite=".") for part in parts for c in part.cases if c.outcome is Outcome.UNLOADED)
            named = named._replace(cases=(*named.cases, *omitted))
        parts = [named, *(Results(fault=part.fault) for part in parts)]
    elif not parts:
        return Results(fault=f"{launch['runner']} did not start, or left no report") if launch["runner"] else None
    cases = _each_once(chain.from_iterable(part.cases for part in parts), checkout)
    faults = [*(part.fault for part in parts), origins.foreign_import(imported, checkout)]
    fault = "; ".join(dict.fromkeys(filter(None, faults)))
    return Results(cases, fault, found_none=not cases and not fault, stopped=stopped, excused=excused, barred=barred)


def _has_failure(part: Results) -> bool:
    return any(_WEIGHT[case.outcome] > _WEIGHT[Outcome.PASSED] for case in part.cases)


def _read_named(launch: Launch, pattern: str, exit_code: int | None) -> Results:
    from statemachines.workspace.runners import junit_files  # its libraries take longer to load than many checks run

    cwd = Path(launch["cwd"])
    if files := written.since(launch["left_over"], cwd, pattern):
        return junit_files.read(files, cwd, Path(launch["checkout"]))
    return Results(fault=f"this run did not write {pattern}") if exit_code == 0 else Results((unloaded("."),))


def _read_report(path: Path, imported: dict[str, str]) -> Results:
    runner = path.name.partition("-")[0]
    cases: dict[str, Case] = {}
    try:
        *lines, _cut_short = path.read_bytes().split(b"\n")
        for line in lines:
            entry = json.loads(line)
            latest = [Case(id, _OUTCOMES[outcome], *place) for id, outcome, *place in entry["cases"]]
            if entry.get("finished"):
                imported.update((file, module) for module, file in entry.get("imported", {}).items())
                ending = {"stopped": entry.get("objected", False), "barred": entry.get("barred", False)}
                return Results(tuple(latest), entry.get("fault", ""), **ending)
            cases.update((case.id, case) for case in latest)
    except (OSError, ValueError, LookupError, TypeError) as error:
        return Results(fault=f"the report of {runner} is damaged: {error}")
    if not any(case.outcome is Outcome.FAILED for case in cases.values()):
        cases["."] = unloaded(".")
    return Results(tuple(cases.values()), f"{runner} ended before it had finished its run")


def _each_once(cases: Iterable[Case], checkout: Path) -> tuple[Case, ...]:
    root = str(checkout)
    absolute = re.compile(rf"(?<![\w.-]){re.escape(root)}(?:/|(?![\w.-]))")
    kept: dict[str, Case] = {}
    for case in cases:
        if root in case.id:
            id, function, suite = (absolute.sub("", text) for text in (case.id, case.function, case.suite))
            case = case._replace(id=id, function=function, suite=suite or ".")
        if (first := kept.setdefault(case.id, case)) is case:
            continue
        if first.file != case.file:  # only a namesake
            case = case._replace(id=f"{case.id} ({case.file})")
            first = kept.setdefault(case.id, case)
        if _WEIGHT[case.outcome] > _WEIGHT[first.outcome]:
            kept[case.id] = case
    return tuple(kept.values())
