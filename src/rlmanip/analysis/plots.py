"""Pictures of results."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from rlmanip.analysis.comparison import Curve


def plot_comparison(curves: Sequence[Curve], x_label: str) -> Figure:
    env_ids = list(dict.fromkeys(curve.env_id for curve in curves))
    labels = list(dict.fromkeys(curve.label for curve in curves))
    columns = min(len(env_ids), 3)
    rows = math.ceil(len(env_ids) / columns)
    figure = Figure(figsize=(4.6 * columns, 3.4 * rows), layout="constrained")
    panels = {name: figure.add_subplot(rows, columns, i) for i, name in enumerate(env_ids, 1)}
    for curve in curves:
        axes, number = panels[curve.env_id], labels.index(curve.label)
        style = "o" if len(curve.x) == 1 else ("-", "--", ":")[number // 10 % 3]
        colour, label = f"C{number}", f"{curve.label} (n={len(curve.runs)})"
        axes.plot(curve.x, curve.mean, style, color=colour, label=label)
        axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
        _label_axes(axes, x_label, curve.metric)
    for env_id, axes in panels.items():
        axes.set_title(env_id, parse_math=False)
        names = [str(line.get_label()) for line in axes.lines]  # also those that start with _
        for text in axes.legend(axes.lines, names, loc="lower right", fontsize=8).texts:
            text.set_parse_math(False)
    return figure


def _label_axes(axes: Axes, x_label: str, metric: str) -> None:
    axes.set(xlabel=x_label, ylabel=metric.replace("_", " "))
    axes.grid(alpha=0.3)
    if x_label == "env steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if metric == "success_rate":
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def plot_learning_curve(result: Mapping[str, Any], path: Path) -> None:
    """Success rate, or mean return where the env has none, against steps and against seconds."""
    metric = "mean_return" if result["success_rate"] is None else "success_rate"
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    x_labels = {"step": "env steps", "seconds": "seconds of training"}
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (key, label) in zip(panels, x_labels.items(), strict=True):
        axes.plot(*([point[name] for point in result["curve"]] for name in (key, metric)), ".-")
        _label_axes(axes, label, metric)
    title = f"{result['args']['exp_name']} on {result['env_id']}, seed {result['seed']}"
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, dpi=120)
