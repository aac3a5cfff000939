"""Which files a repair is given."""

import os
import re
from pathlib import PurePosixPath

from statemachines.evidence.scope import covers
from statemachines.operations.tasks import changes
from statemachines.operations.tasks.gathering import ignored_among
from statemachines.operations.tasks.opened import OpenedTask
from statemachines.workspace.logs import log_tail
from statemachines.workspace.paths import inside


def files_to_repair(opened: OpenedTask) -> tuple[str, ...]:
    """Within the task's paths: the files that it was given or has changed, and those that the feedback mentions."""
    task = opened.task
    snapshot = opened.snapshot()
    review = task.review.assessment if task.review else None
    feedback = [f"{finding.file or ''} {finding.description}" for finding in review.findings] if review else []
    feedback += (condition.description for condition in (review.conditions if review else ()))
    for check in task.contract.required_checks:
        if (run := task.deciding_run(check, snapshot)) and run.faults:
            feedback.append(log_tail(opened.home / run.job.folder, 200))
    words = dict.fromkeys(
        word.rstrip(".") for word in re.findall(r"[\w./\\-]{1,200}", " ".join(feedback)) if "." in word
    )
    mentioned = (
        name for word in words if (name := inside(opened.checkout, word)) and os.path.isfile(opened.checkout / name)
    )
    asked_for = (
        inside(opened.checkout, finding.file) for finding in (review.findings if review else ()) if finding.file
    )
    changed = changes.files_in(opened, changes.change_now(opened, snapshot)) if snapshot else ()
    candidates = dict.fromkeys([*task.write_paths, *changed, *mentioned, *filter(None, asked_for)])
    folders = {parent.as_posix() for path in candidates for parent in PurePosixPath(path).parents}
    ignored = ignored_among(opened, list(candidates)) if snapshot else ()
    return tuple(
        path
        for path in candidates
        if any(covers(owned, path) for owned in task.write_paths)
        and not os.path.isdir(opened.checkout / path)
        and not os.path.islink(opened.checkout / path)
        and path not in folders
        and path not in ignored
        and ".statemachines" not in path.split("/")
    )
