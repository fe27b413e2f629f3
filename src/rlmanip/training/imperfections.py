"""`--action-delay`, `--sensor-noise` and `--sensor-bias`, which scripts and commands share."""

import re
from collections.abc import Mapping
from typing import Annotated

from tyro.constructors import PrimitiveConstructorSpec

from rlmanip.errors import UsageError
from rlmanip.training.argv import literal
from rlmanip.wrappers.action_queue import Delay, delay_range
from rlmanip.wrappers.part_noise import read_deviations

FLAGS = ("action_delay", "sensor_noise", "sensor_bias")


def _read_delay(words: list[str]) -> Delay:
    steps = [literal(word) for word in words]
    low, high = delay_range(steps[0] if len(steps) == 1 else steps)
    return low if low == high else (low, high)


def _read_pairs(words: list[str]) -> dict[str, float]:
    text = " ".join(words).strip()
    if text.lower() == "none":
        return {}
    if isinstance(whole := literal(text), dict):
        return read_deviations("deviation", whole)
    pairs = {}
    for word in re.split(r"[\s,]+", text):
        name, has_value, value = word.partition("=")
        if not (name and has_value):
            raise UsageError(f"give name=number pairs, as in m=0.003 rad=0.02, not {text!r}")
        if name in pairs:
            raise UsageError(f"{name} is given twice")
        pairs[name] = literal(value)
    return read_deviations("deviation", pairs)


def _as_words(value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{name}={number}" for name, number in value.items()] or ["none"]
    return [str(end) for end in value] if isinstance(value, tuple | list) else [str(value)]


DelaySteps = Annotated[
    int | tuple[int, int],
    PrimitiveConstructorSpec(
        nargs="*",
        metavar="STEPS [STEPS]",
        instance_from_str=_read_delay,
        is_instance=lambda value: isinstance(value, int | tuple),
        str_from_instance=_as_words,
    ),
]
Deviations = Annotated[
    dict[str, float],
    PrimitiveConstructorSpec(
        nargs="*",
        metavar="PART=STD...",
        instance_from_str=_read_pairs,
        is_instance=lambda value: isinstance(value, dict),
        str_from_instance=_as_words,
    ),
]


def imperfections_of(flags: object) -> dict[str, object]:
    """Those of the three flags that are on."""
    return {name: value for name in FLAGS if (value := getattr(flags, name, None))}


def describe_imperfections(flags: object) -> str:
    """As they would be typed. Empty if none is on."""
    return " ".join(
        " ".join([f"--{name.replace('_', '-')}", *_as_words(value)])
        for name, value in imperfections_of(flags).items()
    )
