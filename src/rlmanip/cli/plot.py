"""`rlmanip plot`."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from rlmanip.analysis.comparison import SUMMARY_HEADER, compare, find_runs, summarise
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
    """Draw a panel for each env, with a mean curve and a bootstrap band for each group.

    Args:
        folders: the folders that hold the runs, at any depth
        x: the horizontal axis: env steps, or seconds of training
        y: the vertical axis; by default success, in envs that report it
        group_by: flags, script, or env-kwargs.NAME; by default whatever tells the runs apart
        out: the name of the .png, .pdf and .csv to write, and of the summary's -summary.csv
    """
    png, pdf, points, summary = _paths(out)
    x_key = "step" if x == "steps" else "seconds"
    curves = compare(find_runs(folders), x_key, y, group_by)
    figure = plot_comparison(curves, x_key)
    write_atomically(png, lambda to: figure.savefig(to, dpi=150, metadata={"Software": _MAKER}))
    write_atomically(pdf, lambda to: figure.savefig(to, metadata={"Creator": _MAKER}))
    rows = [
        [curve.env_id, curve.label, curve.metric, *map(float, point)]
        for curve in curves
        for point in zip(curve.x, curve.mean, curve.low, curve.high, strict=True)
    ]
    _write_csv(points, [["env_id", "group", "metric", x, "mean", "low", "high"], *rows])
    table = [summarise(curve) for curve in curves]
    _write_csv(summary, [SUMMARY_HEADER, *table])
    print(markdown_table(SUMMARY_HEADER, table))
    print(f"\nSaved {png}, {pdf}, {points} and {summary}")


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


def _write_csv(path: Path, rows: Sequence[Sequence[object]]) -> None:
    def write(to: Path) -> None:
        with to.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(_cell, row) for row in rows)

    write_atomically(path, write)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return "" if isinstance(value, float) and math.isnan(value) else value
