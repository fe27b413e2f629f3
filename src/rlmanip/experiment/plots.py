"""Pictures of results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter


def plot_learning_curve(result: Mapping[str, Any], path: Path) -> None:
    """Success rate, or mean return where the env has none, against steps and against seconds."""
    metric = "mean_return" if result["success_rate"] is None else "success_rate"
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    by_steps, by_seconds = figure.subplots(1, 2, sharey=True)
    for axes, key, label in (
        (by_steps, "step", "env steps"),
        (by_seconds, "seconds", "seconds of training"),
    ):
        axes.plot(
            *zip(*[(point[key], point[metric]) for point in result["curve"]], strict=True), ".-"
        )
        axes.set_xlabel(label)
        axes.grid(alpha=0.3)
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_steps.set_ylabel(metric.replace("_", " "))
    if metric == "success_rate":
        by_steps.set_ylim(-0.02, 1.02)
        by_steps.yaxis.set_major_formatter(PercentFormatter(1))
    title = f"{result['args']['exp_name']} on {result['env_id']}, seed {result['seed']}"
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, dpi=120)
