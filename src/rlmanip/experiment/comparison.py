"""Groups finished runs, and averages their curves over seeds."""

import collections
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlmanip.errors import UsageError
from rlmanip.experiment.folder import FREE_FLAGS, PROGRESS, RESULT, read_record

RESAMPLES, POINTS = 2000, 200
_NO_DIFFERENCE = FREE_FLAGS | {"seed", "env_id", "evaluations", "eval_episodes"}
_NAMED_FIRST = ("script", "reward", "curriculum")
Result = dict[str, Any]


class Curve(NamedTuple):
    """One group's mean, and its 95% bootstrap interval over the runs."""

    env_id: str
    label: str
    metric: str
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    runs: list[Result]


def find_runs(folders: Sequence[Path]) -> list[Result]:
    roots = [folder.expanduser() for folder in folders]
    roots = [root.parent if root.name == RESULT else root for root in roots]
    for root in roots:
        if not root.is_dir():
            raise UsageError(f"there is no folder {root}")
    finished, begun = (
        {path.parent.resolve() for root in roots for path in root.rglob(name)}
        for name in (RESULT, PROGRESS)
    )
    for folder in sorted(begun - finished):
        print(f"Left out, because it has not finished: {folder}", file=sys.stderr)
    if not finished:
        raise UsageError(f"there is no finished run, with a {RESULT}, in these folders")
    return [read_record(folder) or {} for folder in sorted(finished)]


def bootstrap(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean over the first axis, and its 95% percentile interval."""
    count = len(scores)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    low, high = np.percentile(weights @ scores / count, (2.5, 97.5), axis=0)
    return scores.mean(axis=0), low, high


def compare(runs: list[Result], x: str, y: str | None, group_by: Sequence[str]) -> list[Curve]:
    names = [name.lstrip("-").replace("-", "_").replace("exp_name", "script") for name in group_by]
    known = {name for run in runs for name in _setting(run)} | {"seed"}
    if unknown := set(names) - known:
        raise UsageError(
            f"no run has {unknown.pop()!r} to group by. Known: {', '.join(sorted(known))}"
        )
    by_env = collections.defaultdict(list)
    for run in runs:
        by_env[run["env_id"]].append(run)
    curves = []
    for env_id, of_env in by_env.items():
        has_success = all(run["success_rate"] is not None for run in of_env)
        if y == "success" and not has_success:
            raise UsageError(f"{env_id} reports no success: use --y return")
        metric = "success_rate" if has_success and y != "return" else "mean_return"
        telling, groups = names or _telling_flags(of_env), collections.defaultdict(list)
        for run in of_env:
            groups[_label(run, telling)].append(run)
        curves += [_average(env_id, label, metric, x, group) for label, group in groups.items()]
    return curves


def summarise(curves: list[Curve]) -> list[list[Any]]:
    """A header, and a row for each group, from each run's last evaluation."""
    rows: list[list[Any]] = [
        ["Env", "Group", "Runs", "Metric", "Mean", "Low", "High", "Steps", "Seconds"]
    ]
    for curve in curves:
        final = bootstrap(np.array([run[curve.metric] for run in curve.runs]))
        steps = int(np.median([run["steps"] for run in curve.runs]))
        seconds = round(float(np.median([run["train_seconds"] for run in curve.runs])), 1)
        numbers = [*(float(f"{value:.4g}") for value in final), steps, seconds]
        rows.append([curve.env_id, curve.label, len(curve.runs), curve.metric, *numbers])
    return rows


def _setting(run: Result) -> dict[str, Any]:
    flags = {name: value for name, value in run["args"].items() if name not in _NO_DIFFERENCE}
    arguments = {f"env_kwargs.{key}": value for key, value in flags.pop("env_kwargs").items()}
    return {"script": flags.pop("exp_name"), **arguments, **flags}


def _telling_flags(runs: list[Result]) -> list[str]:
    """Few flags that tell the settings apart: not the defaults that follow from them."""
    settings = [_setting(run) for run in runs]

    def groups(names: Sequence[str]) -> int:
        return len({json.dumps([setting.get(name) for name in names]) for setting in settings})

    chosen: list[str] = []
    for name in dict.fromkeys([*_NAMED_FIRST, *(name for setting in settings for name in setting)]):
        if groups([*chosen, name]) > groups(chosen):
            chosen.append(name)
    return chosen or ["script"]


def _label(run: Result, names: Sequence[str]) -> str:
    setting = _setting(run) | {"seed": run["seed"]}
    parts = (
        str(setting[name]) if name == "script" else f"{name.rpartition('.')[2]} {setting[name]}"
        for name in names
        if name in setting
    )
    return ", ".join(parts) or "default"


def _average(env_id: str, label: str, metric: str, x: str, runs: list[Result]) -> Curve:
    """Over the stretch that every run covers, so that none is extrapolated."""
    key = "step" if x == "steps" else "seconds"
    lines = [np.array([(point[key], point[metric]) for point in run["curve"]]).T for run in runs]
    first, last = max(line[0, 0] for line in lines), min(line[0, -1] for line in lines)
    if first > last:  # such as one evaluation each, at slightly different times
        grid = np.array([np.mean([line[0, -1] for line in lines])])
        scores = np.array([line[1, -1:] for line in lines])
    else:
        grid = np.unique(np.clip(np.concatenate([line[0] for line in lines]), first, last))
        grid = grid if len(grid) <= POINTS else np.linspace(first, last, POINTS)
        scores = np.array([np.interp(grid, *line) for line in lines])
    return Curve(env_id, label, metric, grid, *bootstrap(scores), runs)
