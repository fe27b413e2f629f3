"""`rlmanip plot`."""

import csv
from pathlib import Path
from typing import Literal

from rlmanip.errors import UsageError
from rlmanip.experiment.comparison import compare, find_runs, summarise
from rlmanip.experiment.folder import write_atomically
from rlmanip.experiment.plots import plot_comparison
from rlmanip.experiment.tables import markdown_table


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
    curves = compare(find_runs(folders), x, y, group_by)
    out = out.expanduser()
    stem = out.stem if out.suffix.lower() in (".png", ".pdf", ".csv") else out.name
    png, pdf, points, summary = (
        out.with_name(stem + end) for end in (".png", ".pdf", ".csv", "-summary.csv")
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        figure = plot_comparison(curves, "env steps" if x == "steps" else "seconds of training")
        figure.savefig(png, dpi=150)
        figure.savefig(pdf)
    except OSError as error:
        raise UsageError(f"cannot write the figure: {error}") from None
    rows = [
        [curve.env_id, curve.label, curve.metric, *map(float, point)]
        for curve in curves
        for point in zip(curve.x, curve.mean, curve.low, curve.high, strict=True)
    ]
    _write_csv(points, [["env_id", "group", "metric", x, "mean", "low", "high"], *rows])
    header, *table = summarise(curves)
    _write_csv(summary, [header, *table])
    print(markdown_table(header, table), f"\nSaved {png}, {pdf}, {points} and {summary}", sep="\n")


def _write_csv(path: Path, rows: list[list]) -> None:
    def as_text(cell: object) -> object:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    def write(to: Path) -> None:
        with to.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(as_text, row) for row in rows)

    write_atomically(path, write)
