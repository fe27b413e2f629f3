"""The figure that compares groups of runs."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from rlmanip.analysis.comparison import Curve
from rlmanip.training.learning_curve import label_axes

_LINE_STYLES = ("-", "--", ":")  # the next one each time that Matplotlib's ten colours run out


def plot_comparison(curves: Sequence[Curve], x_key: str) -> Figure:
    """A panel for each env. A group has the same colour in all of them."""
    env_ids = list(dict.fromkeys(curve.env_id for curve in curves))
    labels = list(dict.fromkeys(curve.label for curve in curves))
    columns = min(len(env_ids), 3)
    rows = math.ceil(len(env_ids) / columns)
    figure = Figure(figsize=(4.6 * columns, 3.4 * rows), layout="constrained")
    panels = {name: figure.add_subplot(rows, columns, i) for i, name in enumerate(env_ids, 1)}
    for curve in curves:
        axes = panels[curve.env_id]
        index = labels.index(curve.label)
        style = "o" if len(curve.x) == 1 else _LINE_STYLES[index // 10 % len(_LINE_STYLES)]
        label = f"{curve.label} (n={len(curve.runs)})"
        axes.plot(curve.x, curve.mean, style, color=f"C{index}", label=label)
        axes.fill_between(curve.x, curve.low, curve.high, color=f"C{index}", alpha=0.2, linewidth=0)
        label_axes(axes, x_key, curve.metric)
    for env_id, axes in panels.items():
        axes.set_title(env_id, parse_math=False)
        names = [str(line.get_label()) for line in axes.lines]  # also those that start with _
        for text in axes.legend(axes.lines, names, loc="lower right", fontsize=8).texts:
            text.set_parse_math(False)
    return figure
