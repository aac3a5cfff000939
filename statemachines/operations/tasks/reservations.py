"""Reserving dispatches."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from attrs import evolve

from statemachines.evidence.scope import covers, within
from statemachines.kernel import codec, documents
from statemachines.kernel.errors import Reason, Refused, require
from statemachines.kernel.ledger import Ledger
from statemachines.operations.tasks import changes, describing
from statemachines.operations.tasks.contracts import refuse_unmeasurable
from statemachines.operations.tasks.opened import EVIDENCE, OpenedTask, nonce, now_ms
from statemachines.operations.tasks.reading import Document, Reading
from statemachines.operations.tasks.views import DispatchView, Launch, Progress
from statemachines.tasks import advice
from statemachines.tasks.commands import dispatching
from statemachines.tasks.documents.roles import role_for
from statemachines.tasks.facts import Evidence, Facts
from statemachines.tasks.machines.dispatch import DISPATCH, Dispatch
from statemachines.tasks.task import checking
from statemachines.tasks.vocabulary import Kind, Purpose
from statemachines.workspace.paths import inside
from statemachines.workspace.root import Workspace

if TYPE_CHECKING:
    from statemachines.tasks.documents.requests import Request


class Reservations(Reading):
    def reserve(self, id: str, request: "Request | Document", on_progress: Progress | None = None) -> DispatchView:
        """Spend a slot on a dispatch. With a `requestKey`, the same request gives the same dispatch again.

        Before a task's first writer, this runs its checks on the starting source.
        """
        from statemachines.tasks.documents.requests import Request

        asked = documents.load(Request, request, "request")
        _, opened = self._open(id)
        dispatch = self._reserve(opened, asked, None, on_progress)
        return describing.dispatch_view(opened, self._project.journal.get(DISPATCH, dispatch))

    def usual_request(
        self,
        id: str,
        kind: Kind | str | None = None,
        purpose: Purpose | str = Purpose.DELIVERY,
        *,
        write: Sequence[str] = (),
        cite: Sequence[str] = (),
        start: Path | None = None,
    ) -> "Request":
        """The request that `advance` would make, by default for the task's own work, on the paths it has had.

        Paths in `write` begin at `start` if that lies in the task's checkout, and otherwise at the checkout's root.
        """
        _, opened = self._open(id)
        if start and Workspace.find(start).root == opened.checkout:
            write = [os.path.join(start, path) if path.strip() else path for path in write]
        wanted = documents.load(Kind, kind, "kind") if kind else None
        request = usual_request(opened, wanted, documents.load(Purpose, purpose, "purpose"))
        if write and request.work_packet:
            request = evolve(request, work_packet=evolve(request.work_packet, files=tuple(write)))
        elif write:
            request = evolve(request, write_paths=tuple(write))
        return evolve(request, evidence=tuple(map(self.ref, cite)))

    def dispatch_prompt(self, id: str, dispatch: str) -> str:
        """What to tell the worker: its tag, the contract, what it owns and how to hand off."""
        return self._launch(self._open(id)[1], dispatch).prompt

    def _reserve(
        self, opened: OpenedTask, request: "Request", facts: Facts | None, on_progress: Progress | None
    ) -> str:
        command = reservation(opened, request, facts)
        if request.kind is Kind.IMPLEMENTATION and any(
            opened.task.contract.settings_of(check).command for check in opened.task.contract.required_checks
        ):
            from statemachines.operations.tasks import baselines

            self._rehearse_but_for_baselines(command)
            paths = resolved(opened.checkout, request.write_paths)
            later = baselines.before_a_writer(self._project.journal, opened, paths, on_progress)
            command = command if later.task == opened.task else reservation(later, request)
        return self._commit(command)

    def _rehearse_but_for_baselines(self, command: Callable[[Ledger], object]) -> None:
        """No check is run for a reservation that would be refused anyway."""
        try:
            self._rehearse(command)
        except Refused as refusal:
            require(reason for reason in refusal.reasons if reason.code not in checking.BASELINE_CODES)

    def _launch(self, opened: OpenedTask, dispatch: str, facts: Facts | None = None) -> Launch:
        from statemachines.operations.tasks.prompts import prompt

        reserved = self._dispatch_of(opened.task.id, dispatch).data
        with self._project.journal.reading() as reader:
            earlier = [reader.get(DISPATCH, a.id).data for a in opened.task.attempts if a.id != dispatch]
        text = prompt(opened, reserved, earlier, facts or opened.facts())
        return Launch(dispatch, reserved.agent, text, opened.task.contract.route)


def reservation(opened: OpenedTask, request: "Request", facts: Facts | None = None) -> Callable[[Ledger], str]:
    """Gathers the facts, and gives the command to run on them."""
    refuse_unmeasurable(request.limits, "request")
    task = opened.task
    cited = opened.adopt([request.evidence] if isinstance(request.evidence, Evidence) else request.evidence or ())
    paths = resolved(opened.checkout, request.write_paths)
    seen = facts or opened.facts(cited=cited, snapshot=opened.snapshot(paths))
    packet = request.work_packet
    files = resolved(opened.checkout, packet.files if packet else ())
    seen = evolve(seen, ignored_paths=_ignored(opened, (*paths, *files)) if seen.snapshot else ())
    repair = request.purpose is Purpose.REPAIR
    unmet = list(_repair_bounded(opened, paths, files)) if repair else []
    id = f"{task.id}-{len(task.attempts) + 1}-{nonce()}"
    new = Dispatch(
        id=id,
        task=task.id,
        kind=request.kind,
        purpose=request.purpose,
        agent=request.agent or role_for(request.kind, request.purpose, task.contract.risk),
        reason=request.reason,
        write_paths=files if repair and request.kind is Kind.IMPLEMENTATION else paths,
        checks=packet.checks if packet else task.contract.required_checks,
        cited=cited,
        handoff_path=f"{EVIDENCE}/handoffs/{id}.md",
        checkout_id=opened.checkout_ids[0],
        contract_hash=task.contract.hash,
        snapshot=seen.snapshot,
    )
    opened.keep_untracked()
    (opened.home / new.handoff_path).parent.mkdir(parents=True, exist_ok=True)
    return lambda ledger: dispatching.reserve(
        ledger,
        new,
        seen,
        key=request.request_key,
        request=codec.digest(documents.dump(request)) if request.request_key else "",
        limits=request.limits,
        now_ms=now_ms(),
        ignores_case=opened.ignores_case,
        former_checkout_id=opened.checkout_ids[1],
        unmet=unmet,
    )


def usual_request(opened: OpenedTask, kind: Kind | None, purpose: Purpose) -> "Request":
    from statemachines.tasks.documents.requests import Request, WorkPacket

    task = opened.task
    kind = kind or (Kind.ANALYSIS if purpose is Purpose.QA else task.work_kind)
    if purpose is Purpose.REPAIR:
        files = _files_to_repair(opened) if kind is Kind.IMPLEMENTATION else task.contract.intake.analysis_artifacts
        return Request(kind=kind, purpose=purpose, work_packet=WorkPacket(files, task.contract.required_checks))
    return Request(kind=kind, purpose=purpose, write_paths=task.write_paths if kind is Kind.IMPLEMENTATION else ())


def resolved(checkout: Path, paths: tuple[str, ...]) -> tuple[str, ...]:
    """Relative to the checkout. One that leads outside it starts with `../`, for the guard to refuse."""
    return tuple(dict.fromkeys(inside(checkout, path) or f"../{path}" for path in paths))


def _ignored(opened: OpenedTask, paths: Sequence[str]) -> tuple[str, ...]:
    """A declared artifact is not source, so it may well be ignored."""
    declared = (*opened.task.not_source, *opened.task.contract.outputs)
    source = [p for p in paths if p != "." and not within("..", p) and not any(within(p, a) for a in declared)]
    return opened.workspace.snapshots.ignored_paths(opened.checkout, source) if source else ()


def _repair_bounded(opened: OpenedTask, write_paths: tuple[str, ...], files: tuple[str, ...]) -> Iterator[Reason]:
    """A repair has a work packet that names exact files, and may write nothing else."""
    if not files:
        name_them = advice.reserve(opened.task.id, "--purpose", "repair", "--write", advice.FILE)
        yield Reason.mended_by("repair-unbounded", "the repair has no workPacket with files", name_them)
        return
    fix = "name the files in workPacket.files, or run:", advice.repair(opened.task.id)
    for file in files:
        path = opened.checkout / file
        if os.path.isdir(path) or (re.search("[*?]", file) and not os.path.exists(path)):
            yield Reason.mended_by("repair-unbounded", f"{file} is not one exact file", *fix)
    for owned in write_paths:
        if not any(covers(owned, file) for file in files):
            yield Reason.mended_by("repair-unbounded", f"{owned} is not among the work packet's files", *fix)


def _files_to_repair(opened: OpenedTask) -> tuple[str, ...]:
    """Within the task's paths: the files that it was given or has changed, and those that the feedback mentions."""
    from statemachines.workspace.jobs import log_tail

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
    ignored = _ignored(opened, list(candidates)) if snapshot else ()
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
