"""Stands in for a bank and a carrier, for orders.py. Like real ones, they do each thing once for its key."""

from dataclasses import dataclass

charges: dict[str, int] = {}
parcels: dict[str, str] = {}


@dataclass(frozen=True)
class Charge:
    cents: int


@dataclass(frozen=True)
class Charged:
    receipt: str


@dataclass(frozen=True)
class Ship:
    item: str


class Shipped: ...


def charge(effect: Charge, key: str) -> Charged:
    charges.setdefault(key, effect.cents)
    return Charged(receipt=key)


async def ship(effect: Ship, key: str) -> Shipped:
    parcels.setdefault(key, effect.item)
    return Shipped()
