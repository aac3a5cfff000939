"""The machines that the workflows' tests share."""

import time
from datetime import timedelta

from attrs import evolve, frozen

from statemachines import AllEnded, ChildFailed, GaveUp, Lifecycle, Retry, after, during, on, spawn

SECOND, HOUR, DAY = timedelta(seconds=1), timedelta(hours=1), timedelta(days=1)
RETRY = Retry(attempts=3, first=SECOND)


@frozen
class Order:
    amount: int = 5
    receipts: tuple[str, ...] = ()


@frozen
class Approve:
    pass


@frozen
class Cancel:
    pass


@frozen
class Reprice:
    amount: int


@frozen
class Charge:
    amount: int


@frozen
class Charged:
    receipt: str = "r"


def charge_for(order: Order) -> Charge:
    return Charge(order.amount)


def keep_receipt(order, event):
    return evolve(order, receipts=(*order.receipts, event.receipt))


def reprice(order, event):
    return evolve(order, amount=event.amount)


def order_machine(*more, delay=DAY, make=charge_for, retry=RETRY, apply=keep_receipt, **options):
    rows = [
        *more,
        on(Approve, "approval", "charging"),
        after(delay, "approval", "expired"),
        on(Reprice, "*", None, apply=reprice),
        during("charging", make, retry=retry),
        on(Charged, "charging", "paid", apply=apply),
        on(GaveUp, "charging", "failed"),
        on(Cancel, "charging", "approval"),
    ]
    final = ["paid", "expired", "failed"]
    return Lifecycle("order", Order, initial="approval", final=final, transitions=rows, **options)


ORDER = order_machine()


@frozen
class Deliver:
    pass


@frozen
class Lose:
    pass


PARCEL = Lifecycle(
    "parcel",
    str,
    initial="sent",
    final=["delivered", "lost", "recalled"],
    transitions=[on(Deliver, "sent", "delivered"), on(Lose, "sent", "lost"), on(Cancel, "sent", "recalled")],
)


def shipment_machine(*more, child=PARCEL, make=lambda items: {item: item.upper() for item in items}):
    rows = [
        *more,
        spawn("shipping", child, make, failed=["lost"], cancel=Cancel()),
        on(AllEnded, "shipping", "shipped", apply=lambda _, ended: [*ended.data.values()]),
        on(ChildFailed, "shipping", "failed", apply=lambda _, failure: [failure.child, failure.ended_in]),
    ]
    return Lifecycle("shipment", list[str], initial="shipping", final=["shipped", "failed"], transitions=rows)


SHIPMENT = shipment_machine()


class Bank:
    """A handler that records its calls, and fails the first few."""

    def __init__(self, failures=0):
        self.failures, self.calls = failures, []

    def __call__(self, effect, key):
        self.calls.append((effect, key))
        if len(self.calls) <= self.failures:
            raise ConnectionError("the bank is closed")
        return Charged(key)

    @property
    def keys(self):
        return [key for _, key in self.calls]


def approved(journal, *ids, machine=ORDER):
    with journal.transaction() as tx:
        for id in ids:
            tx.create(machine, id, Order())
            tx.send(machine, id, Approve())


def events(journal, id, machine="order"):
    return [entry.event for entry in journal.history(machine, id)]


def eventually(holds):
    deadline = time.monotonic() + 30
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found
