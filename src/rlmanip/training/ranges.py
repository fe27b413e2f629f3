"""Types for numeric flags, which say what values make sense."""

import dataclasses
import sys
import typing
from typing import Annotated

from rlmanip.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Range:
    """The values that a flag may have, as in `Annotated[int, Range(1, 64)]`. Both ends count."""

    low: float
    high: float = sys.float_info.max


Count = Annotated[int, Range(1)]
Fraction = Annotated[float, Range(0, 1)]
NonNegative = Annotated[float, Range(0)]
Seed = Annotated[int, Range(0, 2**32 - 1)]


def check_ranges(flags: object) -> None:
    """Refuse a dataclass in which a field lies outside its `Range`."""
    for name, kind in typing.get_type_hints(type(flags), include_extras=True).items():
        value = getattr(flags, name)
        if dataclasses.is_dataclass(value):
            check_ranges(value)
        allowed = _range_of(kind)
        if allowed is None or value is None:
            continue
        if not (isinstance(value, int | float) and allowed.low <= value <= allowed.high):
            flag = "--" + name.replace("_", "-")
            most = "" if allowed.high == sys.float_info.max else f" and at most {allowed.high}"
            raise UsageError(f"{flag} must be at least {allowed.low}{most}, not {value!r}")


def _range_of(kind: object) -> Range | None:
    """Also from within a union, such as `Count | None`."""
    if isinstance(kind, Range):
        return kind
    return next(filter(None, map(_range_of, typing.get_args(kind))), None)
