"""The data that a keyed event left, kept for its repeats in space that grows with the changes and not with the data.

Small data is kept whole. Large data is kept as a patch on what an earlier event left: as a rule the last one, but
every 32nd patch reaches back over 32 events, every 1,024th over 1,024, and so on. So few are ever needed at once.
"""

import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

Lookup = Callable[[int], str | None]
"""What is kept with the event of this seq."""

SMALL = 512
_STRIDE = 32
_BYTES_PER_EVENT = 100


class _Patch(NamedTuple):
    number: int
    """How many events have passed since one whose data is kept whole."""
    unkeyed: int
    """How many of the last had no key."""
    base: int
    content: str

    @classmethod
    def of(cls, kept: str) -> "_Patch":
        """Whole data is patch 0. No JSON starts as the others do."""
        if not kept.startswith("~"):
            return cls(0, 0, 0, kept)
        number, unkeyed, base, content = kept[1:].split(" ")
        return cls(int(number), int(unkeyed), int(base), content)

    def __str__(self) -> str:
        return f"~{self.number} {self.unkeyed} {self.base} {self.content}"


def to_keep(lookup: Lookup, previous: int, before: str, after: str, keyed: bool) -> str | None:
    """For an event that follows `previous`, and turns the data `before` into `after`, which is not `SMALL`."""
    whole = after if keyed else None
    if (kept := lookup(previous)) is None:
        return whole
    last = _Patch.of(kept)
    number, unkeyed = last.number + 1, 0 if keyed else last.unkeyed + 1
    # Events without keys carry the patches on, until that has cost as much as starting afresh at the next key.
    if unkeyed * _BYTES_PER_EVENT > len(after):
        return None
    reach, base = 1, previous
    while number % (reach * _STRIDE) == 0:
        reach *= _STRIDE
    if reach > 1:
        base = next(seq for seq, patch in _chain(lookup, previous) if patch.number <= number - reach)
        before = data_after(lookup, base)
    content = _difference(before.encode(), after.encode())
    return whole if len(content) >= len(after) else str(_Patch(number, unkeyed, base, content))


def data_after(lookup: Lookup, seq: int) -> str:
    """Raises `ValueError` if what is kept is damaged."""
    whole, *patches = reversed([patch.content for _, patch in _chain(lookup, seq)])
    data = whole.encode()
    for patch in patches:
        data = _patched(data, patch)
    return data.decode()


def _chain(lookup: Lookup, seq: int) -> Iterator[tuple[int, _Patch]]:
    while seq:
        if not isinstance(kept := lookup(seq), str) or (patch := _Patch.of(kept)).base >= seq:
            raise ValueError(f"event {seq} has lost its data")
        yield seq, patch
        seq = patch.base


def _difference(old: bytes, new: bytes) -> str:
    zstd = _zstd()
    option = zstd.CompressionParameter
    window = max(10, (len(old) + len(new)).bit_length())
    options = {option.compression_level: 1, option.window_log: window, option.enable_long_distance_matching: 1}
    return b64encode(zstd.compress(new, options=options, zstd_dict=_prefix(old))).decode()


def _patched(old: bytes, patch: str) -> bytes:
    zstd = _zstd()
    try:
        options = {zstd.DecompressionParameter.window_log_max: 31}
        return bytes(zstd.decompress(b64decode(patch), zstd_dict=_prefix(old), options=options))
    except zstd.ZstdError as error:
        raise ValueError(error) from None


def _prefix(old: bytes) -> object:
    return _zstd().ZstdDict(old.ljust(8), is_raw=True).as_prefix  # the least that it takes


@cache
def _zstd() -> Any:
    """Loaded late, because few commands need it."""
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
