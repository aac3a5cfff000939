"""The work that every contender does: a ticket goes through three steps, each behind one guard."""

from enum import Enum

from attrs import evolve, frozen

from statemachines import Lifecycle, Reason, on

Stage = Enum("Stage", "NEW STARTED SUBMITTED APPROVED")
STEPS = {"start": ("NEW", "STARTED"), "submit": ("STARTED", "SUBMITTED"), "approve": ("SUBMITTED", "APPROVED")}


@frozen
class Ticket:
    title: str = "Rename the flag"
    owner: str = "worker-7"
    allowed: bool = True
    moves: int = 0


@frozen
class Start:
    pass


@frozen
class Submit:
    pass


@frozen
class Approve:
    pass


EVENTS = Start(), Submit(), Approve()


def is_allowed(ticket, event):
    return None if ticket.allowed else Reason("not-allowed", "this ticket is on hold")


def count_move(ticket, event):
    return evolve(ticket, moves=ticket.moves + 1)


def ticket_machine(apply):
    rows = [
        on(type(event), Stage[source], Stage[dest], guards=[is_allowed], apply=apply)
        for event, (source, dest) in zip(EVENTS, STEPS.values(), strict=True)
    ]
    return Lifecycle("ticket", Ticket, initial=Stage.NEW, final=[Stage.APPROVED], transitions=rows)


TICKET = ticket_machine(count_move)


def open_tickets(journal, ids):
    with journal.transaction() as tx:
        for id in ids:
            tx.create(TICKET, id, Ticket())


def approve(ledger, id):
    """Three sends. Gives the last state's name."""
    for event in EVENTS:
        state, _ = ledger.send(TICKET, id, event)
    return state.name
