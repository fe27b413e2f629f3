"""Groups finished runs, and averages their curves over seeds."""

import collections
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlmanip.errors import UsageError
from rlmanip.training.records import ADDED_FLAGS, FREE_FLAGS, PROGRESS, RESULT, read_record

RESAMPLES, POINTS = 2000, 200
_NO_DIFFERENCE = FREE_FLAGS | {"seed", "env_id", "evaluations", "eval_episodes"}
_NAMED_FIRST = ("script", "aids", "reward", "curriculum")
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
    return _without_repeats({folder: read_record(folder) or {} for folder in sorted(finished)})


def _without_repeats(runs: dict[Path, Result]) -> list[Result]:
    """A seed that was run again with the same setting is no further evidence. The latest stays."""
    latest: dict[str, Path] = {}
    for folder in sorted(runs, key=lambda folder: (folder / RESULT).stat().st_mtime):
        run = runs[folder]
        key = json.dumps([_env_id(run), run["seed"], _setting(run)], sort_keys=True)
        if key in latest:
            print(f"Left out, because {folder} repeats it: {latest[key]}", file=sys.stderr)
        latest[key] = folder
    kept = set(latest.values())
    return [run for folder, run in runs.items() if folder in kept]


def bootstrap(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean over the first axis, and its 95% percentile interval. One run has none: NaN."""
    count = len(scores)
    if count == 1:
        return scores[0], np.nan * scores[0], np.nan * scores[0]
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
        by_env[_env_id(run)].append(run)
    curves = []
    for env_id, of_env in by_env.items():
        # An env may give the flag only while it is true, so a run that never got it has 0%.
        has_success = any(run["success_rate"] is not None for run in of_env)
        if y == "success" and not has_success:
            raise UsageError(f"{env_id} reports no success: use --y return")
        metric = "success_rate" if has_success and y != "return" else "mean_return"
        telling = names or _telling_flags(of_env)
        groups: dict[str, list[Result]] = collections.defaultdict(list)
        for run in of_env:
            label = _label(run, telling)
            if any(_is_same_run(run, other) for other in groups[label]):
                print(f"Left out of {label}: a repeat of seed {run['seed']}", file=sys.stderr)
            else:
                groups[label].append(run)
        curves += [_average(env_id, label, metric, x, group) for label, group in groups.items()]
    return curves


def summarise(curves: list[Curve]) -> list[list[Any]]:
    """A header, and a row for each group, from each run's last evaluation."""
    rows: list[list[Any]] = [
        ["Env", "Group", "Runs", "Metric", "Mean", "Low", "High", "Steps", "Seconds"]
    ]
    for curve in curves:
        final = bootstrap(np.array([run[curve.metric] or 0.0 for run in curve.runs]))
        steps = int(np.median([run["steps"] for run in curve.runs]))
        seconds = round(float(np.median([run["train_seconds"] for run in curve.runs])), 1)
        numbers = [
            *("" if np.isnan(value) else float(f"{value:.4g}") for value in final),
            steps,
            seconds,
        ]
        rows.append([curve.env_id, curve.label, len(curve.runs), curve.metric, *numbers])
    return rows


def _setting(run: Result) -> dict[str, Any]:
    flags = {name: value for name, value in run["args"].items() if name not in _NO_DIFFERENCE}
    arguments = {f"env_kwargs.{key}": value for key, value in flags.pop("env_kwargs").items()}
    version = run.get("script", {}).get("version") or "unknown"
    return {
        "script": flags.pop("exp_name"),
        **arguments,
        **ADDED_FLAGS,
        **flags,
        "version": version,
    }


def _env_id(run: Result) -> str:
    return run["env_id"].strip().removeprefix("rlmanip:")


def _is_same_run(first: Result, second: Result) -> bool:
    """Whether a seed went the same way twice, as it does if a flag or an edit had no effect."""

    def course(run: Result) -> list[Any]:
        return [run["seed"], *((point["step"], point["mean_return"]) for point in run["curve"])]

    return course(first) == course(second)


def _telling_flags(runs: list[Result]) -> list[str]:
    """Few flags that tell the settings apart: not the defaults that follow from them."""
    settings = [_setting(run) for run in runs]

    def groups(names: Sequence[str]) -> int:
        return len({json.dumps([setting.get(name) for name in names]) for setting in settings})

    chosen: list[str] = []
    flags = (name for setting in settings for name in setting if name != "version")
    for name in dict.fromkeys([*_NAMED_FIRST, *flags, "version"]):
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
    lines = [
        np.array([(point[key], point[metric] or 0) for point in run["curve"]]).T for run in runs
    ]
    first, last = max(line[0, 0] for line in lines), min(line[0, -1] for line in lines)
    if first > last:  # such as one evaluation each, at slightly different times
        grid = np.array([np.mean([line[0, -1] for line in lines])])
        scores = np.array([line[1, -1:] for line in lines])
    else:
        grid = np.unique(np.clip(np.concatenate([line[0] for line in lines]), first, last))
        grid = grid if len(grid) <= POINTS else np.linspace(first, last, POINTS)
        scores = np.array([np.interp(grid, *line) for line in lines])
    return Curve(env_id, label, metric, grid, *bootstrap(scores), runs)
