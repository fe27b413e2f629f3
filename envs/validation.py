"""Checks on what users pass in. Each raises a `ValueError` that names the cause."""

import difflib
import numbers
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from rlmanip.errors import UsageError

_LOWEST, _HIGHEST = np.array(-1.0), np.array(1.0)  # of an action


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise UsageError(f"{name} must be one of {list(choices)}, not {value!r}")


def check_number(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise UsageError(f"{name} must be a number, not {value!r}")
    if not low <= float(value) <= high:
        raise UsageError(f"{name} must be between {low:g} and {high:g}, not {value!r}")


def read_range(name: str, value: ArrayLike) -> tuple[float, float]:
    """The ends of a `(low, high)` pair. One number is both."""
    ends = as_floats(name, value)
    is_numbers = np.asarray(value).dtype.kind in "iuf"  # and not text, or True
    if not is_numbers or ends.shape not in ((), (2,)) or not ends.flat[0] <= ends.flat[-1]:
        raise UsageError(f"{name} must be a number or a pair (low, high), not {value!r}")
    return float(ends.flat[0]), float(ends.flat[-1])


def check_range(name: str, value: ArrayLike, low: float, high: float) -> None:
    for end in read_range(name, value):
        check_number(name, end, low, high)


def check_integer(name: str, value: object, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise UsageError(f"{name} must be an integer, not {value!r}")
    if not low <= value <= high:
        raise UsageError(f"{name} must be between {low:,} and {high:,}, not {value!r}")


def check_names(kind: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise UsageError(f"Unknown {kind} {name!r}.{hint} Known: {', '.join(known)}")


def check_rows(method: str, arrays: Mapping[str, ArrayLike], count: int) -> None:
    """That a task's `method` has returned one row for each of `count` envs."""
    for name, rows in arrays.items():
        if np.ndim(rows) != 2 or np.shape(rows)[0] != count:
            raise ValueError(
                f"the task's {method} gives {name} the shape {np.shape(rows)}. It must have one "
                f"row per env, ({count}, k) here, even for a single number"
            )


def as_floats(name: str, value: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(value, np.float64)
    except TypeError, ValueError:
        raise UsageError(f"{name} must be an array of numbers, not {value!r}") from None


def read_action(action: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """The action as a new float64 array, clipped to [-1, 1]."""
    array = as_floats("action", action)
    if array.shape != shape:
        raise ValueError(f"action must have shape {shape}, not {array.shape}")
    if np.count_nonzero(np.isnan(array)):
        raise ValueError(f"action has a NaN at index {np.argwhere(np.isnan(array))[0].tolist()}")
    return np.minimum(np.maximum(array, _LOWEST), _HIGHEST)


def read_seed(seed: object) -> int | None:
    if seed is None:
        return None
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a non-negative integer or None, not {seed!r}")
    return int(seed)


def read_rows(name: str, value: ArrayLike, num_envs: int, size: int) -> np.ndarray:
    """`(num_envs, size)` numbers, which were given once for all envs, or once per env."""
    array = as_floats(name, value)
    shapes = [(size,), (num_envs, size)] + ([(), (num_envs,)] if size == 1 else [])
    if array.shape not in shapes:
        per_env = f" or {(num_envs, size)}" if num_envs > 1 else ""
        raise ValueError(f"{name} must have shape {(size,)}{per_env}, not {array.shape}")
    return np.broadcast_to(array.reshape(-1, size), (num_envs, size))


def read_options(
    options: Mapping, bounds: Mapping[str, tuple[ArrayLike, ArrayLike]], num_envs: int
) -> dict[str, np.ndarray]:
    """Reset options as `(num_envs, k)` arrays, within their bounds."""
    check_names("reset option", options, bounds)
    arrays = {}
    for name, value in options.items():
        low, high = np.atleast_1d(*bounds[name])
        rows = read_rows(f"option {name}", value, num_envs, len(low))
        inside = ((rows >= low - 1e-6) & (rows <= high + 1e-6)).all(axis=1)  # allows float32
        if not inside.all():
            raise ValueError(
                f"option {name} = {rows[~inside][0].tolist()} is out of reach: it must lie "
                f"between {low.round(4).tolist()} and {high.round(4).tolist()}"
            )
        arrays[name] = rows
    return arrays
