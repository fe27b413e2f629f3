"""Shows a table's values and policy as a grid, in text and as a picture."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

_ARROWS = {"FrozenLakeEnv": "←↓→↑", "CliffWalkingEnv": "↑→↓←", "MountainCarEnv": "←·→"}
_MOST_PRINTED, _MOST_LABELLED = 1000, 400  # states


class Grid:
    """Lays the states out as the env's map, or in rows of `shape`'s last axis."""

    def __init__(self, env: Any, shape: tuple[int, ...]):
        self._count = count = int(np.prod(shape))
        cells = np.asarray(getattr(env, "desc", ()), "U1")
        layout = cells.shape if cells.size == count else getattr(env, "shape", ())
        layout = layout if np.prod(layout) == count else shape
        self._columns = layout[-1] if len(layout) > 1 else min(count, max(10, int(count**0.5)))
        self._ends = cells.ravel() if cells.size == count else np.full(count, "")
        names = (_ARROWS[k.__name__] for k in type(env).__mro__ if k.__name__ in _ARROWS)
        self._arrows = next(names, None)

    def text(self, values: np.ndarray, policy: np.ndarray) -> str:
        if self._count > _MOST_PRINTED:
            return (
                f"{self._count:,} states, with values from {min(values):.3f} to {max(values):.3f}"
            )
        numbers = [f"{value:.3f}" for value in values.round(3) + 0.0]
        return "\n\n".join(map(self._rows, (numbers, self._symbols(policy))))

    def draw(self, values: np.ndarray, policy: np.ndarray, title: str, path: Path) -> None:
        padding = np.full(-self._count % self._columns, np.nan)
        image = np.append(values, padding).reshape(-1, self._columns)
        width = np.clip(0.6 * self._columns, 4, 12)
        height = np.clip(width * len(image) / self._columns, 1.5, 12)
        figure = Figure(figsize=(width + 1, height + 0.4), layout="constrained")
        axes = figure.subplots()
        colours = axes.imshow(image, "Blues", aspect="auto")
        figure.colorbar(colours, label="value")
        for state, symbol in enumerate(self._symbols(policy) * (self._count <= _MOST_LABELLED)):
            row, column = divmod(state, self._columns)
            ink = "white" if values[state] > values.min() + 0.6 * np.ptp(values) else "black"
            label = f"{symbol}\n{values[state]:.3g}"
            axes.text(column, row, label, ha="center", va="center", color=ink, size=8)
        axes.set_title(title, parse_math=False, size=10)
        axes.set(xticks=[], yticks=[])
        figure.savefig(path, dpi=110)

    def _symbols(self, policy: np.ndarray) -> list[str]:
        moves = (self._arrows[action] if self._arrows else str(action) for action in policy)
        return [end if end in ("H", "G") else move for end, move in zip(self._ends, moves)]  # noqa: B905

    def _rows(self, cells: list[str]) -> str:
        width, starts = max(map(len, cells)), range(0, len(cells), self._columns)
        padded = [cell.rjust(width) for cell in cells]
        return "\n".join(" ".join(padded[start : start + self._columns]) for start in starts)
