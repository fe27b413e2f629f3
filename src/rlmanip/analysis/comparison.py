"""Groups finished runs, and averages their curves over seeds."""

import collections
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from rlmanip.errors import UsageError
from rlmanip.training.records import ADDED_FLAGS, FREE_FLAGS, PROGRESS, RESULT, read_record

SUMMARY_HEADER = ("Env", "Group", "Runs", "Metric", "Mean", "Low", "High", "Steps", "Seconds")
_MAX_POINTS = 200
_IGNORED_FLAGS = FREE_FLAGS | {"seed", "env_id", "evaluations", "eval_episodes"}
_PREFERRED_LABELS = ("script", "aids", "reward", "curriculum")
_MEANT_BY_NULL = {"curriculum": "none", "episode_steps": 0}  # in results of 0.1.0


class Run:
    """A finished run. Its `setting` is all that changes learning, except the env and the seed."""

    def __init__(self, folder: Path):
        result = read_record(folder) or {}
        self.folder = folder
        self.env_id: str = result["env_id"].strip().removeprefix("rlmanip:")
        self.seed: int = result["seed"]
        self.curve: list[dict[str, float]] = result["curve"]
        self.final: dict[str, float] = result  # steps, train_seconds and the last scores
        flags = {key: value for key, value in result["args"].items() if key not in _IGNORED_FLAGS}
        flags |= {key: value for key, value in _MEANT_BY_NULL.items() if flags.get(key, 0) is None}
        self.setting: dict[str, object] = {"script": flags.pop("exp_name")}
        self.setting |= {f"env_kwargs.{key}": arg for key, arg in flags.pop("env_kwargs").items()}
        self.setting |= ADDED_FLAGS | flags
        self.setting["version"] = result.get("script", {}).get("version") or "unknown"
        # Two runs share this if a flag or an edit had no effect.
        self.history = self.seed, [(point["step"], point["mean_return"]) for point in self.curve]


class Curve(NamedTuple):
    """One group's mean, and its 95% bootstrap interval over the runs."""

    env_id: str
    label: str
    metric: str
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    runs: list[Run]


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """A seed that was run again with the same setting is no further evidence. The latest counts."""
    roots = [(path.parent if path.name == RESULT else path).expanduser() for path in folders]
    for root in roots:
        if not root.is_dir():
            raise UsageError(f"there is no folder {root}")
    finished = _folders_with(RESULT, roots)
    for folder in sorted(_folders_with(PROGRESS, roots) - finished):
        print(f"Left out, because it has not finished: {folder}", file=sys.stderr)
    latest: dict[str, Run] = {}
    for folder in sorted(finished, key=lambda folder: ((folder / RESULT).stat().st_mtime, folder)):
        try:
            run = Run(folder)
        except UsageError as error:
            print(f"Left out, because {error}", file=sys.stderr)
            continue
        key = json.dumps([run.env_id, run.seed, run.setting], sort_keys=True)
        if key in latest:
            print(f"Left out, because {folder} repeats it: {latest[key].folder}", file=sys.stderr)
        latest[key] = run
    if not latest:
        raise UsageError(f"there is no finished run, with a {RESULT}, in these folders")
    return sorted(latest.values(), key=lambda run: run.folder)


def compare(runs: list[Run], x_key: str, y: str | None, group_by: Sequence[str]) -> list[Curve]:
    names = [name.lstrip("-").replace("-", "_").replace("exp_name", "script") for name in group_by]
    known = sorted({name for run in runs for name in run.setting} | {"seed"})
    for name in set(names).difference(known):
        raise UsageError(f"no run has {name!r} to group by. Known: {', '.join(known)}")
    curves = []
    for env_id in dict.fromkeys(run.env_id for run in runs):
        env_runs = [run for run in runs if run.env_id == env_id]
        # An env may give the flag only while it is true, so a run that never got it has 0%.
        has_success = any(run.final["success_rate"] is not None for run in env_runs)
        if y == "success" and not has_success:
            raise UsageError(f"{env_id} reports no success: use --y return")
        metric = "success_rate" if has_success and y != "return" else "mean_return"
        for label, group in _group(env_runs, names or _distinguishing_flags(env_runs)).items():
            x, scores = _interpolate(group, x_key, metric)
            curves.append(Curve(env_id, label, metric, x, *bootstrap(scores), group))
    return curves


def summarise(curve: Curve) -> list[object]:
    """A row under `SUMMARY_HEADER`, from each run's last evaluation."""
    interval = bootstrap(np.array([run.final[curve.metric] or 0.0 for run in curve.runs]))
    scores = ["" if np.isnan(score) else float(f"{score:.4g}") for score in interval]
    steps = int(np.median([run.final["steps"] for run in curve.runs]))
    seconds = round(float(np.median([run.final["train_seconds"] for run in curve.runs])), 1)
    return [curve.env_id, curve.label, len(curve.runs), curve.metric, *scores, steps, seconds]


def bootstrap(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean over the first axis, and its 95% percentile interval. One run has none: NaN."""
    if len(scores) == 1:
        return scores[0], np.nan * scores[0], np.nan * scores[0]
    result = stats.bootstrap([scores], np.mean, method="percentile", batch=100, random_state=0)
    return scores.mean(axis=0), *result.confidence_interval


def _folders_with(name: str, roots: Sequence[Path]) -> set[Path]:
    return {path.parent.resolve() for root in roots for path in root.rglob(name) if path.is_file()}


def _distinguishing_flags(runs: list[Run]) -> list[str]:
    """A few flags that tell the settings apart, without the defaults that follow from them."""

    def count_groups(names: Sequence[str]) -> int:
        return len({json.dumps([run.setting.get(name) for name in names]) for run in runs})

    # A flag that one version of a script lacks comes last: the version is the better label.
    values = collections.defaultdict(set)
    for name, value in (item for run in runs for item in run.setting.items()):
        values[name].add(json.dumps(value))
    varied = [name for name in values if len(values[name]) > 1 or name.startswith("env_kwargs.")]
    chosen: list[str] = []
    for name in [*_PREFERRED_LABELS, *sorted(varied, key=lambda name: name == "version"), *values]:
        if count_groups([*chosen, name]) > count_groups(chosen):
            chosen.append(name)
    return chosen or ["script"]


def _group(runs: list[Run], names: Sequence[str]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = collections.defaultdict(list)
    for run in runs:
        setting = run.setting | {"seed": run.seed}
        parts = (
            str(setting[name]) if name == "script" else f"{name.rpartition('.')[2]} {setting[name]}"
            for name in names
            if name in setting
        )
        label = ", ".join(parts) or "default"
        if any(run.history == other.history for other in groups[label]):
            print(f"Left out of {label}: a repeat of seed {run.seed}", file=sys.stderr)
        else:
            groups[label].append(run)
    return groups


def _interpolate(runs: list[Run], x_key: str, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Common x values, and each run's scores at them: only where every run has data."""
    xs = [[point[x_key] for point in run.curve] for run in runs]
    ys = [[point[metric] or 0.0 for point in run.curve] for run in runs]
    first = max(x[0] for x in xs)
    last = min(x[-1] for x in xs)
    if first > last:  # such as one evaluation each, at slightly different times
        return np.mean([x[-1:] for x in xs], axis=0), np.array([y[-1:] for y in ys])
    grid = np.unique(np.clip(np.concatenate(xs), first, last))
    if len(grid) > _MAX_POINTS:
        grid = np.linspace(first, last, _MAX_POINTS)
    return grid, np.array([np.interp(grid, x, y) for x, y in zip(xs, ys, strict=True)])
