"""What a repair answers, and which files it is given."""

import os
import re
from pathlib import PurePosixPath

from statemachines.evidence import scope
from statemachines.evidence.review import Assessment
from statemachines.operations.tasks import changes
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.operations.tasks.widening import could_be_given
from statemachines.tasks.machines.dispatch import DISPATCH
from statemachines.workspace.logs import log_tail
from statemachines.workspace.paths import inside, resolved

_LINE_NUMBER = re.compile(r"(:\d+([-:]\d+)?|#L\d+)$")


def review_to_answer(opened: OpenedTask) -> Assessment | None:
    """A request for changes counts even where an edit has kept it from being recorded."""
    task = opened.task
    said = opened.reader.get(DISPATCH, task.rejection.id).data.review if task.rejection else None
    return (said and said.assessment) or (task.review.assessment if task.review else None)


def files_to_repair(opened: OpenedTask) -> tuple[str, ...]:
    """Those that open findings name and, within the task's paths, those that it changed or the feedback mentions."""
    task, review = opened.task, review_to_answer(opened)
    if (snapshot := opened.snapshot()) is None:
        return ()
    changed = changes.files_in(opened, changes.change_now(opened, snapshot))
    needed = task.needs.paths if task.needs else ()
    open_findings = (f for f in (review.findings if review else ()) if f.status == "OPEN" or f.blocks)
    named = resolved(opened.checkout, (_LINE_NUMBER.sub("", f.file) for f in open_findings if f.file))
    found = [*scope.inside(task.write_paths, [*changed, *_mentioned(opened, review, snapshot), *needed]), *named]
    # To name a credential as a write path is to have it stored, which only `start` and `widen` may decide.
    secret = opened.workspace.snapshots.credentials(opened.checkout, found)
    candidates = dict.fromkeys([*task.write_paths, *(path for path in found if path not in secret)])
    folders = {parent.as_posix() for path in candidates for parent in PurePosixPath(path).parents}
    return tuple(
        path
        for path in could_be_given(opened, candidates)
        if not (path in folders or os.path.isdir(opened.checkout / path) or os.path.islink(opened.checkout / path))
        and (os.path.exists(opened.checkout / path) or not re.search("[*?]", path))
    )


def _mentioned(opened: OpenedTask, review: Assessment | None, snapshot: str) -> list[str]:
    task = opened.task
    feedback = [f"{finding.file or ''} {finding.description}" for finding in review.findings] if review else []
    feedback += (condition.description for condition in (review.conditions if review else ()))
    for check in task.contract.required_checks:
        if (run := task.deciding_run(check, snapshot)) and run.faults:
            feedback.append(log_tail(opened.home / run.job.folder, 200))
    words = dict.fromkeys(
        word.rstrip(".") for word in re.findall(r"[\w./\\-]{1,200}", " ".join(feedback)) if "." in word
    )
    names = (inside(opened.checkout, word) for word in words)
    return [name for name in names if name and os.path.isfile(opened.checkout / name)]
