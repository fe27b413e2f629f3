"""Shows a table's values and policy as a grid, in text and as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rlmanip.errors import check_finite
from rlmanip.wrappers.layers import AnyEnv, find_layer, layers, single_space
from rlmanip.wrappers.vector import TileCoding

_ARROWS = {"FrozenLakeEnv": "←↓→↑", "CliffWalkingEnv": "↑→↓←", "MountainCarEnv": "←·→"}
_MOST_PRINTED_STATES = 1000
_MOST_LABELLED_STATES = 400


class Grid:
    """A discretised env's states, as its map or as its bins. A bin stands for its centre."""

    def __init__(self, env: AnyEnv):
        tiles = find_layer(env, TileCoding)
        rows = tiles.centres() if tiles else np.arange(single_space(env, "observation").n)[:, None]
        self._table_rows = rows.reshape(-1, rows.shape[-1])
        count = self._count = len(self._table_rows)
        *_, core = layers(env)
        core = getattr(core, "original", core)
        cells = np.asarray(getattr(core, "desc", ()), "U1")
        layout = cells.shape if cells.size == count else tuple(getattr(core, "shape", []))
        layout = layout if np.prod(layout) == count else rows.shape[:-1]
        self._columns = layout[-1] if len(layout) > 1 else min(count, max(10, int(count**0.5)))
        self._cells = cells.ravel() if cells.size == count else np.full(count, "")
        names = [kind.__name__ for kind in type(core).__mro__]
        self._arrows = next(filter(None, map(_ARROWS.get, names)), None)

    def by_state(self, table: np.ndarray) -> np.ndarray:
        """For each state, the sum of its rows of `table`."""
        check_finite(table, "the table's values")
        return table[self._table_rows].sum(axis=1)

    def text(self, values: np.ndarray, policy: np.ndarray) -> str:
        if self._count > _MOST_PRINTED_STATES:
            span = f"from {values.min():.3f} to {values.max():.3f}"
            return f"{self._count:,} states, with values {span}"
        numbers = [f"{value:.3f}" for value in values.round(3) + 0.0]  # adding 0 turns -0 into 0
        return f"{self._lines(numbers)}\n\n{self._lines(self._symbols(policy))}"

    def draw(self, values: np.ndarray, policy: np.ndarray, title: str, path: Path) -> None:
        padding = np.full(-self._count % self._columns, np.nan)
        image = np.append(values, padding).reshape(-1, self._columns)
        width = np.clip(0.6 * self._columns, 4, 12)
        height = np.clip(width * len(image) / self._columns, 1.5, 12)
        figure = Figure(figsize=(width + 1, height + 0.4), layout="constrained")
        axes = figure.subplots()
        figure.colorbar(axes.imshow(image, "Blues", aspect="auto"), label="value")
        symbols = self._symbols(policy) if self._count <= _MOST_LABELLED_STATES else []
        for state, symbol in enumerate(symbols):
            row, column = divmod(state, self._columns)
            ink = "white" if values[state] > values.min() + 0.6 * np.ptp(values) else "black"
            label = f"{symbol}\n{values[state]:.3g}"
            axes.text(column, row, label, ha="center", va="center", color=ink, size=8)
        axes.set_title(title, parse_math=False, size=10)
        axes.set(xticks=[], yticks=[])
        figure.savefig(path, dpi=110)

    def show_sweep(self, sweep: int, values: np.ndarray, policy: np.ndarray, folder: Path) -> None:
        """Print a planner's sweep, and draw sweeps 1 to 8, 16, 32, ... into `folder`."""
        print(f"\nSweep {sweep}\n\n{self.text(values, policy)}")
        is_power_of_two = sweep.bit_count() == 1
        if sweep <= 8 or is_power_of_two:
            folder.mkdir(exist_ok=True)
            self.draw(values, policy, f"sweep {sweep}", folder / f"{sweep:06}.png")

    def _symbols(self, policy: np.ndarray) -> list[str]:
        moves = [self._arrows[action] if self._arrows else str(action) for action in policy]
        return np.where(np.isin(self._cells, ("H", "G")), self._cells, moves).tolist()

    def _lines(self, cells: list[str]) -> str:
        width = max(map(len, cells))
        padded = [cell.rjust(width) for cell in cells]
        starts = range(0, len(cells), self._columns)
        return "\n".join(" ".join(padded[start : start + self._columns]) for start in starts)
