"""Reads the infos of a batch of steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

SUCCESS_KEYS = ("is_success", "success")


def success_of(info: Mapping[str, Any]) -> np.ndarray | None:
    """Each env's success flag, under either of the keys in common use."""
    return next((info[key].astype(bool) for key in SUCCESS_KEYS if key in info), None)


def numeric_entries(info: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The numbers in a vector env's info, without its masks."""
    entries = {}
    for key, values in info.items():
        if not isinstance(key, str) or key.startswith("_") or not isinstance(values, np.ndarray):
            continue
        if values.dtype.kind in "biuf":
            entries[key] = values
        elif any(isinstance(value, np.bool_) for value in values):  # batched as objects
            entries[key] = values.astype(bool)
    return entries


class InfoBatch(Sequence):
    """The infos of many steps. Goal envs expect either form, so it is both:
    `infos["key"]` is an array over the steps, and `infos[i]` is one step's dict.
    """

    def __init__(self, columns: dict[str, np.ndarray], count: int):
        self.columns = columns
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: str | int | slice | np.ndarray) -> Any:
        if isinstance(index, str):
            return self.columns[index]
        chosen = np.arange(self._count)[index]
        columns = {key: values[chosen] for key, values in self.columns.items()}
        return InfoBatch(columns, len(chosen)) if chosen.ndim else columns

    def get(self, key: str, default: object = None) -> object:
        return self.columns.get(key, default)
