"""What only an operator may do: settle what a runtime could not, and change what an agent must not."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from statemachines.kernel import documents
from statemachines.kernel.documents import Text
from statemachines.kernel.errors import Reason, require
from statemachines.kernel.ledger import Ledger
from statemachines.services.task_verbs import describing
from statemachines.services.task_verbs.base import Document, Reading
from statemachines.services.task_verbs.site import Site, named_by_content, task_folder
from statemachines.services.task_verbs.views import DispatchView, TaskView
from statemachines.tasks import budget, commands, dispatch, events
from statemachines.tasks.budget import BUDGET, Metric
from statemachines.tasks.evidence import Evidence
from statemachines.tasks.task import TASK

if TYPE_CHECKING:
    from statemachines.tasks.requests import DispatchExtension, Reconciliation, ReviewExtension


class Overrides(Reading):
    def extend_dispatch(self, id: str, request: "DispatchExtension | Document") -> TaskView:
        """Raise the task's own dispatch limit. What is spent stays spent, and ancestors keep their limits."""
        from statemachines.tasks.requests import DispatchExtension

        asked = documents.load(DispatchExtension, request, "request")
        return self._extend(
            id, budget.ExtendDispatches, asked.previous_limit, asked.max_dispatches, asked.reason, asked.reference
        )

    def extend_review(self, id: str, request: "ReviewExtension | Document") -> TaskView:
        """Raise the number of review rounds."""
        from statemachines.tasks.requests import ReviewExtension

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
        self._commit(lambda ledger: commands.extend(ledger, id, event))
        return self._view(id)

    def dispatch_reconcile(self, id: str, dispatch_id: str, request: "Reconciliation | Document") -> DispatchView:
        """Fail or cancel a dispatch whose worker is known to have stopped. It never completes or refunds one."""
        from statemachines.tasks.requests import Reconciliation

        asked = documents.load(Reconciliation, request, "request")
        _, site = self._open(id)
        self._dispatch_of(id, dispatch_id)
        (reference,) = site.adopt([asked.reference])
        require(_reference_intact(site, reference))
        kind = dispatch.ReconcileFailed if asked.status == "failed" else dispatch.ReconcileCancelled
        self._commit(lambda ledger: commands.settle(ledger, id, dispatch_id, kind(asked.reason, reference)))
        return describing.dispatch_view(site, self._dispatch_of(id, dispatch_id))

    def recover(self, id: str, reason: str) -> TaskView:
        """Settle all that is in flight, once its workers are known to have stopped, and end any running check."""
        from statemachines.services.task_verbs.jobs import collect

        words = _in_their_words(id, reason)
        _, site = self._open(id)

        def settle_all(ledger: Ledger) -> None:
            for attempt in ledger.get(TASK, id).data.in_flight:
                kind = dispatch.ReconcileFailed if attempt.started else dispatch.ReconcileCancelled
                commands.settle(ledger, id, attempt.id, kind(reason, words[0]))

        self._commit(settle_all, site, words)
        collect(self._project.journal, site, stop=True)
        return self._view(id)

    def waive_merge(self, id: str, child: str, reason: str) -> TaskView:
        """Let a task close although its checkout does not hold a child's files exactly as the child left them."""
        event = events.WaiveMerge(child, documents.load(Text, reason, "reason"))
        self._commit(lambda ledger: commands.send(ledger, id, event))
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
        _, site = self._open(id)
        cited = reference if files else site.adopt([reference])[0]
        unmet = [] if files else [Reason("bad-extension", r.message, r.fix) for r in _reference_intact(site, cited)]
        self._commit(
            lambda ledger: commands.extend(ledger, id, kind(previous, limit, reason, cited), unmet), site, *files
        )
        return self._view(id)


def _in_their_words(id: str, reason: str) -> tuple[Evidence, bytes]:
    return named_by_content(f"{task_folder(id)}/operator", ".txt", documents.load(Text, reason, "reason") + "\n")


def _reference_intact(site: Site, reference: Evidence) -> list[Reason]:
    """Each file that a gate relies on still has the hash that was pinned."""
    if site.sha256(reference.path) == reference.sha256:
        return []
    fix = "take a new reference with statemachines task ref"
    return [Reason("evidence-altered", f"{reference.path} is missing or does not have the hash given", fix)]
