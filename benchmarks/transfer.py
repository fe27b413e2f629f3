"""Trains PPO on each physics setting, and scores the policy on fast physics and on real stock.

python benchmarks/transfer.py
"""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium
import tyro

import rlmanip
from rlmanip.training.evaluation import evaluate
from runs import CORES, fixed_ppo_flags, train
from stock import TASKS, make_stock
from tables import print_table

# Fewer than the defaults, which would take most of an hour on the slower physics.
REFERENCE_STEPS = {"Reach": 40_000, "Push": 300_000, "Slide": 800_000, "PickAndPlace": 350_000}


def scores(task: str, policy: Callable[[Any], Any], episodes: int) -> list[str]:
    fast = gymnasium.make_vec(f"RLManip/Fetch{task}-v0", 50, num_threads=1)
    stock = gymnasium.vector.SyncVectorEnv([lambda: make_stock(task)] * 50)
    return [f"{evaluate(policy, envs, episodes).success_rate:.1%}" for envs in (fast, stock)]


def row(task: str, physics: str, episodes: int, out: Path) -> list[str]:
    flags = [*fixed_ppo_flags(task), "--evaluations", "1", "--env-kwargs", f"physics={physics}"]
    if physics == "reference":
        flags += ["--total-timesteps", str(REFERENCE_STEPS[task])]
    (result,) = train("ppo_continuous", task, [1], flags, out, CORES)
    return [
        task,
        f"{physics}, {result['steps'] / 1000:,.0f}k steps",
        *scores(task, rlmanip.load_policy(result["folder"]), episodes),
    ]


def main(episodes: int = 1000, out: Path = Path("runs/transfer")) -> None:
    with ProcessPoolExecutor() as workers:
        jobs = [
            workers.submit(row, task, physics, episodes, out)
            for physics in ("reference", "fast")
            for task in TASKS[::-1]
        ]
        header = ["Task", "Trained on", "On fast", "On stock v4"]
        print_table(f"Success over {episodes} episodes", header, (job.result() for job in jobs))


if __name__ == "__main__":
    tyro.cli(main)
