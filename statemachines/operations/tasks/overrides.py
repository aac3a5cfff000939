"""What only an operator may do: settle what a runtime could not, and change what an agent must not."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from statemachines.evidence import custody, tolerance
from statemachines.evidence.wording import listing
from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Reason, Refused, require
from statemachines.kernel.ledger import Ledger
from statemachines.operations.tasks import describing
from statemachines.operations.tasks.endings import settlement
from statemachines.operations.tasks.opened import OpenedTask, named_by_content, task_folder
from statemachines.operations.tasks.reading import Document, Reading
from statemachines.operations.tasks.views import DispatchView, Progress, TaskView
from statemachines.tasks import events
from statemachines.tasks.commands import stepping
from statemachines.tasks.facts import Evidence
from statemachines.tasks.machines import budget, dispatch
from statemachines.tasks.machines.budget import BUDGET, Metric
from statemachines.tasks.task.table import TASK
from statemachines.workspace.settings import PROJECT, setting

if TYPE_CHECKING:
    from statemachines.tasks.documents.requests import DispatchExtension, Reconciliation, ReviewExtension


class Overrides(Reading):
    def extend_dispatch(self, id: str, request: "DispatchExtension | Document") -> TaskView:
        """Raise the task's own dispatch limit. What is spent stays spent, and ancestors keep their limits."""
        from statemachines.tasks.documents.requests import DispatchExtension

        asked = documents.load(DispatchExtension, request, "request")
        return self._extend(
            id, budget.ExtendDispatches, asked.previous_limit, asked.max_dispatches, asked.reason, asked.reference
        )

    def extend_review(self, id: str, request: "ReviewExtension | Document") -> TaskView:
        """Raise the number of review rounds."""
        from statemachines.tasks.documents.requests import ReviewExtension

        asked = documents.load(ReviewExtension, request, "request")
        return self._extend(
            id, budget.ExtendReviews, asked.previous_limit, asked.max_reviews, asked.reason, asked.reference
        )

    def extend_to(self, id: str, limit: int, reason: str, *, reviews: bool = False) -> TaskView:
        """Either extension, with the operator's words as its reference."""
        now = self._project.journal.get(BUDGET, self._open(id)[1].task.id).data
        kind = budget.ExtendReviews if reviews else budget.ExtendDispatches
        words = _in_their_words(id, reason)
        return self._extend(id, kind, now.review_limit if reviews else now.limit, limit, reason, words[0], [words])

    def lift(self, id: str, ceiling: Metric | str, reason: str) -> TaskView:
        """Remove the ceiling on time (and with it the deadline) or on cost."""
        event = budget.Lift(documents.load(Metric, ceiling, "ceiling"), documents.load(Text, reason, "reason"))
        self._commit(lambda ledger: stepping.extend(ledger, id, event))
        return self._view(id)

    def dispatch_reconcile(self, id: str, dispatch_id: str, request: "Reconciliation | Document") -> DispatchView:
        """Fail or cancel a dispatch whose worker is known to have stopped. It never completes or refunds one."""
        from statemachines.tasks.documents.requests import Reconciliation

        asked = documents.load(Reconciliation, request, "request")
        _, opened = self._open(id)
        self._dispatch_of(id, dispatch_id)
        (reference,) = opened.adopt([asked.reference])
        require(_reference_intact(opened, reference))
        kind = dispatch.ReconcileFailed if asked.status == "failed" else dispatch.ReconcileCancelled
        self._commit(settlement(opened, dispatch_id, kind(asked.reason, reference)))
        return describing.dispatch_view(opened, self._dispatch_of(id, dispatch_id))

    def recover(self, id: str, reason: str) -> TaskView:
        """Settle all that is in flight, once its workers are known to have stopped, and end any running check."""
        from statemachines.operations.tasks.jobs import collect

        words = _in_their_words(id, reason)
        _, opened = self._open(id)

        kinds = {
            a.id: dispatch.ReconcileFailed if a.started else dispatch.ReconcileCancelled for a in opened.task.in_flight
        }
        settlements = {each: settlement(opened, each, kind(reason, words[0])) for each, kind in kinds.items()}

        def settle_all(ledger: Ledger) -> None:
            for attempt in ledger.get(TASK, id).data.in_flight:
                if attempt.id in settlements:
                    settlements[attempt.id](ledger)

        self._commit(settle_all, opened, words)
        collect(self._project.journal, opened, stop=True)
        return self._view(id)

    def tolerate(
        self, id: str, reason: str, tests: Sequence[str] = (), on_progress: Progress | None = None
    ) -> TaskView:
        """Accept the failures that were there at the start, or only the `tests` named, and the loss of those tests.

        A failure stays tolerated for later work in the project, until its test passes.
        """
        from statemachines.operations.tasks import baselines, jobs, tallies, tolerating

        documents.load(Text, reason, "reason")
        named = documents.load(tuple[Text, ...], tests, "tests")
        journal, opened = self._project.journal, self._still_open(id)
        if not opened.task.has_had_a_writer:
            opened = baselines.before_a_writer(journal, opened, opened.task.write_paths or (".",), on_progress)
        waivers = tolerating.waivers(opened, reason, named)

        def grant(ledger: Ledger) -> None:
            stepping.send(ledger, id, events.Tolerate(waivers))
            for waiver in waivers:
                if lasting := tuple(test for test in waiver.tests if test not in tallies.FOR_ONE_TASK):
                    tolerance.grant(ledger, opened.project_id, tolerance.Grant(waiver.check, lasting, reason, id))

        if waivers:
            self._commit(grant)
            jobs.recount(journal, opened.again())
        steps = tuple(f"tolerated in {waiver.check}: {listing(waiver.tests)}" for waiver in waivers)
        return self._view(id)._replace(steps=steps or ("tolerated nothing: no failure from the start is left",))

    def skip_baseline(self, id: str, reason: str) -> TaskView:
        """Go on without a baseline for each check that has none. All their failures then count as the work's."""
        from statemachines.operations.tasks import jobs, tallies

        documents.load(Text, reason, "reason")
        journal, opened = self._project.journal, self._still_open(id)
        befores = {check: tallies.before_of(opened, check) for check in opened.task.contract.required_checks}
        lacking = tuple(check for check, before in befores.items() if before is None or before.start is None)
        self._commit(lambda ledger: stepping.send(ledger, id, events.SkipBaseline(lacking, reason)))
        if any(baseline.is_running for baseline in opened.task.baselines):
            jobs.collect(journal, opened, stop=True)
        jobs.recount(journal, opened.again())
        return self._view(id)

    def adopt_settings(self, id: str) -> TaskView:
        """Take the settings and the policy as they now stand for your own, for each open task in this checkout."""
        _, opened = self._open(id)
        opened.at_home.policy()
        names = [*opened.task.contract.check_settings, *opened.at_home.settings().checks]
        gone = [setting(PROJECT, key) for key in ("requiredChecks", *(f"checks.{name}" for name in names))]

        def adopt(ledger: Ledger) -> None:
            for checkout, now in opened.settings.items():
                keys = tuple({**custody.custody_of(ledger, checkout).trusted, **now, **dict.fromkeys(gone)})
                custody.tell(ledger, checkout, custody.Adopt(keys, now))

        self._commit(adopt)
        return self._view(id)

    def _still_open(self, id: str) -> OpenedTask:
        state, opened = self._open(id)
        if state in TASK.final:
            raise Refused(stepping.ended(id, state))
        return opened

    def waive_merge(self, id: str, child: str, reason: str) -> TaskView:
        """Let a task close although its checkout does not hold a child's files exactly as the child left them."""
        event = events.WaiveMerge(child, documents.load(Text, reason, "reason"))
        self._commit(lambda ledger: stepping.send(ledger, id, event))
        return self._view(id)

    def _extend(
        self,
        id: str,
        kind: type[budget.Extend],
        previous: int,
        limit: int,
        reason: str,
        reference: Evidence,
        files: Sequence[tuple[Evidence, bytes]] = (),
    ) -> TaskView:
        """An extension cites a file by its true hash."""
        _, opened = self._open(id)
        cited = reference if files else opened.adopt([reference])[0]
        unmet = [] if files else [Reason("bad-extension", r.message, r.fix) for r in _reference_intact(opened, cited)]
        self._commit(
            lambda ledger: stepping.extend(ledger, id, kind(previous, limit, reason, cited), unmet), opened, *files
        )
        return self._view(id)


def _in_their_words(id: str, reason: str) -> tuple[Evidence, bytes]:
    return named_by_content(f"{task_folder(id)}/operator", ".txt", documents.load(Text, reason, "reason") + "\n")


def _reference_intact(opened: OpenedTask, reference: Evidence) -> list[Reason]:
    """Each file that a gate relies on still has the hash that was pinned."""
    if opened.sha256(reference.path) == reference.sha256:
        return []
    fix = "take a new reference with statemachines task ref"
    return [Reason("evidence-altered", f"{reference.path} is missing or does not have the hash given", fix)]
