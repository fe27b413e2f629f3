"""How steps are stored.

An episode of n steps is n + 1 records. Record k holds observation k and the step that led to it,
side by side in memory, so that sampling one costs few cache misses. Fields are named
"observation/<key>", "info/<key>" or "step/<name>".
"""

import numpy as np

Columns = dict[str, np.ndarray]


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
