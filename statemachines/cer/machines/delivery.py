"""One message. It is unknown until evidence about that very message settles it."""

from collections.abc import Iterator
from typing import TypeAlias

from attrs import evolve, frozen

from statemachines.cer.documents.packet import Packet
from statemachines.cer.documents.signs import DeliveryState, Sign, SignKind
from statemachines.kernel.errors import Reason
from statemachines.kernel.lifecycle import Lifecycle
from statemachines.kernel.table import SAME, on

DELIVERY_UNKNOWN, CONFIRMED_DELIVERED, NOT_DELIVERED = DeliveryState


PROVE_ARRIVAL = (SignKind.ACKNOWLEDGEMENT, SignKind.RECEIPT)
PROVE_FAILURE = (SignKind.PLATFORM_FAILURE, SignKind.MISROUTED, SignKind.MISMATCH)


@frozen
class Delivery:
    message_id: str
    packet: Packet | None = None
    content_digest: str | None = None
    """For a role's push. A BATCH_SUPERSEDE has neither this nor a packet: its id says it all."""
    read_back: bool = False
    resent: bool = False
    given_up: bool = False


@frozen
class Confirm:
    sign: Sign


@frozen
class Refute:
    sign: Sign


@frozen
class Miss:
    """The controller looked for the message, and did not find it."""


@frozen
class Resend:
    unique_recipient: bool
    deduplicates: bool


def proves_arrival(delivery: Delivery, event: Confirm) -> Reason | None:
    """Only an acknowledgement or a receipt confirms a message."""
    if event.sign.kind in PROVE_ARRIVAL:
        return None
    message = f"{event.sign.kind} does not show that {delivery.message_id} arrived"
    return Reason("not-delivery-evidence", message, "wait for the recipient's push, or report one readback")


def not_yet_read_back(delivery: Delivery, event: Miss) -> Reason | None:
    """The controller looks for an unanswered message in its thread only once."""
    if delivery.resent or not delivery.read_back:
        return None
    return Reason("resend-not-allowed", f"{delivery.message_id} has had its readback", "resend it, or supersede it")


def resend_is_safe(delivery: Delivery, event: Resend) -> Iterator[Reason]:
    """A message is resent once at most, after it was found absent, to a single recipient that ignores repeats."""
    if not delivery.read_back:
        yield Reason("resend-not-allowed", f"{delivery.message_id} has not been read back", "report the readback first")
    faults = {
        "it was resent once already": delivery.resent,
        "its recipient is not unique": not event.unique_recipient,
        "its recipient does not deduplicate": not event.deduplicates,
    }
    for fault in filter(faults.get, faults):
        yield Reason("resend-not-allowed", f"{delivery.message_id}: {fault}", "supersede the batch, and send a new one")


def note_miss(delivery: Delivery, event: Miss) -> Delivery:
    return evolve(delivery, read_back=True, given_up=delivery.resent)


def note_resend(delivery: Delivery, event: Resend) -> Delivery:
    return evolve(delivery, resent=True)


DeliveryEvent: TypeAlias = Confirm | Refute | Miss | Resend

# fmt: off
DELIVERY = Lifecycle[DeliveryState, Delivery, DeliveryEvent](
    "delivery", Delivery, initial=DELIVERY_UNKNOWN, final=[CONFIRMED_DELIVERED], transitions=[
    on(Confirm, [DELIVERY_UNKNOWN, NOT_DELIVERED], CONFIRMED_DELIVERED, guards=[proves_arrival]),
    on(Refute,  DELIVERY_UNKNOWN,                  NOT_DELIVERED),
    on(Miss,    DELIVERY_UNKNOWN,                  SAME,                guards=[not_yet_read_back], apply=note_miss),
    on(Resend,  DELIVERY_UNKNOWN,                  SAME,                guards=[resend_is_safe], apply=note_resend),
])
# fmt: on
