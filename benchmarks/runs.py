"""Runs baseline scripts as a user would, and reads their results."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlmanip.cpus import usable_cpus
from rlmanip.sweeps.jobs import LOG, grid, has_finished
from rlmanip.sweeps.runners import run_here

CORES = usable_cpus()
type Result = dict[str, Any]

# The comparisons of rewards, curricula and physics hold PPO's flags fixed, at 0.1.0's defaults.
_FIXED_PPO = (
    "--learning-rate 3e-3 --lr-hold 0 --adam-beta1 0.9 --adam-beta2 0.999 --num-steps 32 "
    "--update-epochs 6 --clip-coef 0.2 --max-grad-norm 0.5 --kl-budget 0.05 --anneal-kl-budget "
    "--std-lr-scale 1 --weight-decay 0.05 --bounds-coef 0.02 --init-log-std -0.4 --gamma 0.96 "
    "--smoothness-coef 0 --heading-scale 0.02 --stage-weights 2 0.5 2 1 --help-probability 0.5 "
    "--episode-steps 25 --hidden-size 64"
)
_FIXED_PPO_BY_TASK = {
    "Valve": "",
    "Reach": "--total-timesteps 40000 --episode-steps 10 --num-steps 10 --num-minibatches 2 "
    "--update-epochs 4",
    "PickAndPlace": "--total-timesteps 500000 --update-epochs 3",
    "Push": "--total-timesteps 1500000 --kl-budget 0.07 --weight-decay 0.1",
}


def fixed_ppo_flags(task: str) -> list[str]:
    """A flag that is given again later overrides these."""
    is_fixed = task in _FIXED_PPO_BY_TASK
    return f"{_FIXED_PPO} {_FIXED_PPO_BY_TASK[task]}".split() if is_fixed else []


def env_id_of(task: str) -> str:
    """A short name such as "Push" is a Fetch task, and "PandaPush" a Panda's."""
    if "-v" in task:
        return task
    return f"RLManip/{task}-v0" if task.startswith("Panda") else f"RLManip/Fetch{task}-v0"


def train(
    script: str,
    task: str,
    seeds: Sequence[int],
    flags: Sequence[str] = (),
    out: Path = Path("runs/benchmarks"),
    workers: int = 1,
) -> list[Result]:
    """One result per seed, each with its "folder". A run that has finished is not repeated."""
    jobs = grid([script], [env_id_of(task)], [flags], seeds, out)
    for job, obstacle in run_here(jobs, out, max(CORES // workers, 1), workers):
        if not has_finished(job.folder(out)):
            sys.exit(obstacle or (job.folder(out) / LOG).read_text())
    folders = [job.folder(out) for job in jobs]
    return [json.loads((f / "result.json").read_text()) | {"folder": f} for f in folders]


def first_at(result: Result, mark: float, key: str) -> float:
    """The "step" or "seconds" of the first evaluation that reached `mark`."""
    metric = "mean_return" if result["success_rate"] is None else "success_rate"
    return next((point[key] for point in result["curve"] if point[metric] >= mark), np.inf)


def finals(results: list[Result]) -> str:
    """Each run's final success in percent, or its mean return where the env has no success."""
    return ", ".join(
        f"{r['mean_return']:.4g}" if r["success_rate"] is None else f"{100 * r['success_rate']:.1f}"
        for r in results
    )
