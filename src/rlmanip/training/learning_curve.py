"""The picture of one run's evaluations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

_X_LABELS = {"step": "env steps", "seconds": "seconds of training"}


def plot_learning_curve(result: Mapping[str, Any], path: Path) -> None:
    """Success rate, or mean return where the env has none, against steps and against seconds."""
    metric = "mean_return" if result["success_rate"] is None else "success_rate"
    scores = [point[metric] for point in result["curve"]]
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, x_key in zip(figure.subplots(1, 2, sharey=True), _X_LABELS, strict=True):
        axes.plot([point[x_key] for point in result["curve"]], scores, ".-")
        label_axes(axes, x_key, metric)
    title = f"{result['args']['exp_name']} on {result['env_id']}, seed {result['seed']}"
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, dpi=120)


def label_axes(axes: Axes, x_key: str, metric: str) -> None:
    """`x_key` and `metric` name entries of a point on a result's curve."""
    axes.set(xlabel=_X_LABELS[x_key], ylabel=metric.replace("_", " "))
    axes.grid(alpha=0.3)
    if x_key == "step":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if metric == "success_rate":
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
