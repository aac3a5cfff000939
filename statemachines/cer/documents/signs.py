"""What a controller can see of a message, and say of its delivery."""

from enum import Enum, StrEnum, auto

from attrs import frozen

from statemachines.kernel.documents import Text


class DeliveryState(Enum):
    DELIVERY_UNKNOWN = "delivery_unknown"
    CONFIRMED_DELIVERED = "confirmed_delivered"
    NOT_DELIVERED = "not_delivered"


class SignKind(StrEnum):
    ACKNOWLEDGEMENT = auto()
    RECEIPT = auto()
    PLATFORM_FAILURE = auto()
    MISROUTED = auto()
    MISMATCH = auto()
    ABSENT = auto()
    CALL_SUCCEEDED = auto()
    TITLE = auto()
    MENTION = auto()


@frozen
class Sign:
    """Something that the controller saw of a message."""

    kind: SignKind
    message_id: Text
    detail: str = ""
