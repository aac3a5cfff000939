"""In-memory peers. Each gives `(new, drive)`: `drive(tickets)` approves them all, and gives the last one's state."""

from typing import Protocol

from tests.benchmarks.ticket import STEPS


class Model:
    __slots__ = ("allowed", "moves", "state")

    def __init__(self):
        self.state, self.allowed, self.moves = "NEW", True, 0

    def is_allowed(self):
        return self.allowed

    def count_move(self):
        self.moves += 1


def transitions(counting=False):
    """At its fastest: one shared machine, and models that it has not decorated."""
    from transitions import Machine

    machine = Machine(
        None, states=["NEW", *(dest for _, dest in STEPS.values())], initial="NEW", auto_transitions=False
    )
    for name, (source, dest) in STEPS.items():
        machine.add_transition(name, source, dest, conditions="is_allowed", after="count_move" if counting else None)
    start, submit, approve = (machine.events[name].trigger for name in STEPS)

    def drive(models):
        for model in models:
            start(model)
            submit(model)
            approve(model)
        return model.state

    return Model, drive


def automat():
    """Automat has no guards, so each transition's body makes the check."""
    from automat import TypeMachineBuilder

    class Desk(Protocol):
        def start(self) -> str: ...
        def submit(self) -> str: ...
        def approve(self) -> str: ...

    def arriving_at(dest):
        def body(desk, model):
            if not model.allowed:
                raise PermissionError
            return dest

        return body

    builder = TypeMachineBuilder(Desk, Model)
    state = builder.state("NEW")
    for name, (_, dest) in STEPS.items():
        source, state = state, builder.state(dest)
        source.upon(getattr(Desk, name)).to(state)(arriving_at(dest))
    build = builder.build()

    def drive(desks):
        for desk in desks:
            desk.start()
            desk.submit()
            last = desk.approve()
        return last

    return lambda: build(Model()), drive
