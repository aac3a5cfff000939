"""What happens next, as a table: questions that lead to other questions, and at last to a step.

It is a `Lifecycle`, so it is drawn and analysed like any other. It is walked afresh each time, and never journaled.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any, Final, TypeAlias, TypeVar

from statemachines.kernel.errors import DefinitionError, Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import Guard, Transition, on, state_name

S = TypeVar("S", bound=Hashable)
D = TypeVar("D")

Condition: TypeAlias = Callable[[D], object]
"""It holds if it gives anything true, which may be what it found."""

OTHERWISE: Final = None


class If:
    pass


class Otherwise:
    pass


class Decisions(Lifecycle[S, D, If | Otherwise]):
    """Starts at the first of `questions`, and takes each one's first row that holds. The first step is the goal."""

    def __init__(
        self,
        name: str,
        data_type: type[D],
        *,
        steps: Iterable[S],
        questions: Mapping[S, Sequence[tuple[Condition[D] | None, S]]],
    ) -> None:
        if unanswered := [question for question, rows in questions.items() if rows[-1][0] is not OTHERWISE]:
            raise DefinitionError.of(*(f"{name}: {state_name(q)} must end with OTHERWISE" for q in unanswered))
        self._questions = questions
        final = tuple(steps)
        table: Iterable[Transition[S, D]] = (
            on(If, question, dest, guards=[_as_guard(condition)]) if condition else on(Otherwise, question, dest)
            for question, rows in questions.items()
            for condition, dest in rows
        )
        states = (*questions, *final)
        super().__init__(name, data_type, initial=states[0], final=final, states=states, transitions=table)

    def decide(self, situation: D) -> tuple[S, list[Any]]:
        """The step to take, and what each condition that held on the way there found."""
        state, findings = self.initial, []
        while state in self._questions:
            for condition, dest in self._questions[state]:
                if found := condition is OTHERWISE or condition(situation):
                    findings += [found] if condition else []
                    state = dest
                    break
        return state, findings


def _as_guard(condition: Condition[D]) -> Guard[D, If]:
    @wraps(condition)
    def guard(situation: D, event: If) -> Reason | None:
        return None if condition(situation) else Reason(condition.__name__, "it does not hold")

    return guard
