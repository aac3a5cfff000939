"""Small machines that the journal's tests share."""

from enum import Enum, auto

from attrs import evolve, frozen

from statemachines import Lifecycle, Reason, on


class Phase(Enum):
    OPEN = auto()
    CLOSED = auto()


@frozen
class Account:
    balance: int = 0


@frozen
class Pay:
    amount: int


@frozen
class Close:
    by: str = "owner"


def covered(account, event):
    if account.balance + event.amount < 0:
        return Reason("overdrawn", f"{account.balance} does not cover {-event.amount}")
    return None


def book(account, event):
    return evolve(account, balance=account.balance + event.amount)


def account_machine(name="account", guards=(covered,), apply=book, **options):
    rows = [on(Pay, Phase.OPEN, Phase.OPEN, guards=guards, apply=apply), on(Close, Phase.OPEN, Phase.CLOSED)]
    return Lifecycle(name, Account, initial=Phase.OPEN, final=[Phase.CLOSED], transitions=rows, **options)


ACCOUNT = account_machine()
SAVINGS = account_machine("savings")


def balance(journal, id="a"):
    return journal.get(ACCOUNT, id).data.balance


def transfer(tx, source, target, amount=1):
    tx.send(ACCOUNT, source, Pay(-amount))
    tx.send(ACCOUNT, target, Pay(amount))


def fill(journal):
    """Events 1, 3, 4 and 5 are account a's; 2 is b's; 6 and 7 are those of savings s."""
    journal.create(ACCOUNT, "a", Account(10))
    journal.create(ACCOUNT, "b", Account(20), key="open-b")
    journal.send(ACCOUNT, "a", Pay(1), key="first")
    journal.send(ACCOUNT, "a", Pay(2))
    journal.send(ACCOUNT, "a", Close("Zoë"))
    journal.create(SAVINGS, "s", Account())
    journal.send(SAVINGS, "s", Pay(5))
