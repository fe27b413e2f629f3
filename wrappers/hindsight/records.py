"""How steps are stored.

An episode of n steps is n + 1 records. Record k holds observation k and the step that led to it,
side by side in memory, so that sampling one costs few cache misses. Fields are named
"observation/<key>", "info/<key>" or "step/<name>".
"""

from collections.abc import Collection

import numpy as np

from rlmanip.wrappers.layers import TRUE_GOAL

type Columns = dict[str, np.ndarray]
_TRUE_GOAL_FIELD = f"info/{TRUE_GOAL}"


def goal_field(names: Collection[str]) -> str:
    """The field with the achieved goal that rewards are computed from."""
    return _TRUE_GOAL_FIELD if _TRUE_GOAL_FIELD in names else "observation/achieved_goal"


def achieved_goals(records: np.ndarray) -> np.ndarray:
    """What each of these consecutive records has truly achieved."""
    field = goal_field(records.dtype.names or ())
    if field != _TRUE_GOAL_FIELD:
        return records[field]
    # An episode's first record has no info. The next one's stands in.
    rows = np.arange(len(records)) + (records["step/index"] == 0)
    return records[field].take(rows, axis=0, mode="wrap")


def as_records(columns: Columns, axes: int = 1) -> np.ndarray:
    """Columns that share their first `axes` as one structured array."""
    fields = [(name, values.dtype, values.shape[axes:]) for name, values in columns.items()]
    shape = next(iter(columns.values())).shape[:axes]
    records = np.zeros(shape, np.dtype(fields, align=True))
    for name, values in columns.items():
        records[name] = values
    return records


def as_columns(records: np.ndarray) -> Columns:
    return {name: records[name] for name in records.dtype.names or ()}


def as_bytes(records: np.ndarray) -> np.ndarray:
    """A view that NumPy copies whole, where it would copy records field by field."""
    return records.view(f"V{records.itemsize}")
