"""An order service: approval within a day, a charge with retries, and a parcel for each item."""

from dataclasses import dataclass
from datetime import timedelta

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from providers import Charge, Charged, Ship, Shipped, charge, ship  # your own code, which calls the outside world

from statemachines import AllEnded, ChildFailed, GaveUp, Journal, Lifecycle, Refused, Worker, after, during, on, spawn


@dataclass(frozen=True)
class Order:
    cents: int
    items: tuple[str, ...]


class Approve: ...


PARCEL = Lifecycle("parcel", str, initial="shipping", final=["shipped", "lost"], transitions=[
    during("shipping", Ship),
    on(Shipped, "shipping", "shipped"),
    on(GaveUp, "shipping", "lost"),
])  # fmt: skip
ORDER = Lifecycle("order", Order, initial="approval", final=["done", "expired", "failed"], transitions=[
    on(Approve, "approval", "charging"),
    after(timedelta(hours=24), "approval", "expired"),
    during("charging", lambda order: Charge(order.cents)),
    on(Charged, "charging", "shipping"),
    on(GaveUp, "charging", "failed"),
    spawn("shipping", PARCEL, lambda order: order.items, failed=["lost"]),
    on(AllEnded, "shipping", "done"),
    on(ChildFailed, "shipping", "failed"),
])  # fmt: skip

journal = Journal.open("orders.db")
worker = Worker(journal, [ORDER], handlers={Charge: charge, Ship: ship})
app = FastAPI(lifespan=worker.lifespan)
app.add_exception_handler(Refused, lambda _, no: JSONResponse(no.codes, 404 if "not-found" in no.codes else 409))


@app.put("/orders/{id}")
def place(id: str, order: Order) -> str:
    return journal.create(ORDER, id, order, key=f"place {id}").state


@app.post("/orders/{id}/approve")
def approve(id: str) -> str:
    return journal.send(ORDER, id, Approve(), key=f"approve {id}").state


@app.get("/orders/{id}")
def show(id: str) -> str:
    return journal.get(ORDER, id).state
