"""What a job leaves once its processes have ended."""

import re
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

from statemachines.evidence.results import Outcome
from statemachines.workspace.measurements import capture
from statemachines.workspace.order import LOG, REPORTS, Order
from statemachines.workspace.publishing import publish
from statemachines.workspace.results import ResultStore
from statemachines.workspace.runners.gathering import read_results
from statemachines.workspace.snapshot import Snapshots
from statemachines.workspace.stamps import Versions

_WRITES_KEPT = 200


def conclude(
    folder: str,
    order: Order,
    left_over: Versions,
    ending: str,
    exit_code: int | None,
    detail: str,
    duration_ms: int,
    log_sha256: str,
) -> None:
    checkout, snapshot = Path(order["checkout"]), order["copy_of"]
    captured = capture(order["measurements"], left_over, [checkout, Path(order["root"])], Path(folder))
    trial = _trial(Path(folder), order, exit_code) if ending == "exited" else None
    shutil.rmtree(Path(folder, REPORTS), ignore_errors=True)
    try:
        snapshots = Snapshots(Path(order["state_dir"]), order["journal_file"])
        snapshot = snapshot or snapshots.take(checkout, order["exclude"])
        if trial and order["ignored"]:
            trial["ignored"] = ignored = snapshots.take_ignored(checkout, order["exclude"])
            trial["wrote"] = snapshots.ignored_changes(order["ignored"], ignored)[:_WRITES_KEPT]
    except Exception as error:  # the rest of the result is still worth having
        detail = detail or f"the source could not be read afterwards: {error}"
    if order["scratch"]:
        shutil.rmtree(order["scratch"], ignore_errors=True)
    publish(
        folder,
        ending,
        exit_code,
        detail,
        duration_ms=duration_ms,
        log_sha256=log_sha256,
        snapshot_after=snapshot,
        captured=captured,
        trial=trial,
        in_a_copy=order["copy_of"] is not None,
    )


def _trial(folder: Path, order: Order, exit_code: int | None) -> dict[str, object]:
    """The fields of a `Trial`."""
    trial: dict[str, object] = {"exit_code": exit_code, "programs": order["programs"], "wrote": ()}
    if (results := read_results(order["launch"], folder / LOG, exit_code)) is not None:
        counts = Counter(case.outcome for case in results.cases)
        trial |= {
            "results": ResultStore(Path(order["state_dir"])).keep(results),
            "passes": counts[Outcome.PASSED],
            "failures": counts[Outcome.FAILED] + counts[Outcome.UNLOADED],
            "unloaded": counts[Outcome.UNLOADED],
            "skips": counts[Outcome.SKIPPED],
            "fault": results.fault,
            "found_none": results.found_none,
        }
    elif exit_code == 1 and (missing := _missing_module(folder / LOG)):
        trial["fault"] = f"its Python has no module {missing}"
    return trial


def _missing_module(log: Path) -> str | None:
    """`python -m` exits with 1 for a tool that is not installed, just as the tool would for a fault in the source."""
    with suppress(OSError), log.open(encoding="utf-8", errors="replace") as file:
        if found := re.fullmatch(r".*python[\d.]*: No module named (\S+)\n", file.read(1000)):
            return found[1]
    return None
