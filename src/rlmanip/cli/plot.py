"""`rlmanip plot`."""

import csv
import functools
import math
from pathlib import Path
from typing import Literal

from rlmanip.analysis.comparison import compare, find_runs, summarise
from rlmanip.analysis.plots import plot_comparison
from rlmanip.analysis.tables import markdown_table
from rlmanip.errors import UsageError
from rlmanip.files import write_atomically

_MAKER = "rlmanip plot"
# What shows that each file is one that this command made, and may replace.
_MARKS = {
    ".png": b"Software\0" + _MAKER.encode(),
    ".pdf": f"/Creator ({_MAKER})".encode(),
    ".csv": b"env_id,group,metric,",
    "-summary.csv": b"Env,Group,Runs,Metric,Mean,Low,High,",
}


def plot(
    folders: tuple[Path, ...],
    /,
    x: Literal["steps", "seconds"] = "steps",
    y: Literal["success", "return"] | None = None,
    group_by: tuple[str, ...] = (),
    out: Path = Path("comparison"),
) -> None:
    """Compare runs: a panel for each env, and a mean curve with a bootstrap band for each group.

    Args:
        folders: that hold runs, at any depth
        x: env steps, or seconds of training
        y: by default success, in envs that report it
        group_by: flags, script, or env-kwargs.NAME; by default whatever tells the runs apart
        out: the name of the .png, .pdf and .csv to write, and of the summary's -summary.csv
    """
    png, pdf, points, summary = _paths(out)
    curves = compare(find_runs(folders), x, y, group_by)
    figure = plot_comparison(curves, "step" if x == "steps" else "seconds")
    write_atomically(png, functools.partial(figure.savefig, dpi=150, metadata={"Software": _MAKER}))
    write_atomically(pdf, functools.partial(figure.savefig, metadata={"Creator": _MAKER}))
    rows = [
        [curve.env_id, curve.label, curve.metric, *map(_cell, point)]
        for curve in curves
        for point in zip(curve.x, curve.mean, curve.low, curve.high, strict=True)
    ]
    _write_csv(points, [["env_id", "group", "metric", x, "mean", "low", "high"], *rows])
    header, *table = summarise(curves)
    _write_csv(summary, [header, *table])
    print(markdown_table(header, table), f"\nSaved {png}, {pdf}, {points} and {summary}", sep="\n")


def _paths(out: Path) -> list[Path]:
    out = out.expanduser()
    stem = out.stem if out.suffix.lower() in _MARKS else out.name
    if not stem:
        raise UsageError(f"--out needs a name for the files, such as {out / 'comparison'}")
    paths = [out.with_name(stem + ending) for ending in _MARKS]
    for path, mark in zip(paths, _MARKS.values(), strict=True):
        if path.exists() and not (path.is_file() and mark in path.read_bytes()):
            raise UsageError(f"{path} was not made by rlmanip plot: move it, or give another --out")
    return paths


def _cell(number: float) -> float | str:
    return "" if math.isnan(number) else float(number)


def _write_csv(path: Path, rows: list[list]) -> None:
    def as_text(cell: object) -> object:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    def write(to: Path) -> None:
        with to.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(as_text, row) for row in rows)

    write_atomically(path, write)
