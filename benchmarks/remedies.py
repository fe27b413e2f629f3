"""Which reward and which curriculum let PPO learn the tasks that it failed in Vermedal (2019).

python benchmarks/remedies.py
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from runs import CORES, finals, fixed_ppo_flags, train
from tables import print_table

STEPS = {"Push": 500_000, "PickAndPlace": 400_000, "Valve": 200_000}
REWARDS = ("sparse", "dense", "staged")
type Results = dict[tuple[str, str, str], list[dict[str, Any]]]  # by task, reward and curriculum


def plot(results: Results, path: Path) -> None:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = dict(zip(STEPS, figure.subplots(1, len(STEPS), sharey=True), strict=True))
    curricula = list(dict.fromkeys(curriculum for *_, curriculum in results))
    for (task, reward, curriculum), runs in results.items():
        steps = [point["step"] for point in runs[0]["curve"]]
        success = np.array([[point["success_rate"] for point in run["curve"]] for run in runs])
        axes, colour = panels[task], f"C{REWARDS.index(reward)}"
        style = ("-", "--", ":", "-.")[curricula.index(curriculum)]
        axes.plot(steps, success.mean(0), style, color=colour, label=f"{reward}, {curriculum}")
        axes.fill_between(steps, success.min(0), success.max(0), color=colour, alpha=0.1, lw=0)
        axes.set(title=task, xlabel="env steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    panels["Push"].set_ylabel("success on the plain env")
    panels["Push"].yaxis.set_major_formatter(PercentFormatter(1))
    handles, labels = panels["Push"].get_legend_handles_labels()
    figure.legend(handles, labels, title="reward, curriculum", loc="outside right center")
    figure.savefig(path, dpi=110)


def main(
    curricula: tuple[str, ...] = ("none", "thesis"),
    seeds: tuple[int, ...] = (1, 2, 3),
    out: Path = Path("runs/remedies"),
) -> None:
    def run_seeds(task: str, reward: str, curriculum: str) -> list[dict[str, Any]]:
        flags = f"--reward {reward} --curriculum {curriculum} --total-timesteps {STEPS[task]}"
        words = [*fixed_ppo_flags(task), *flags.split(), "--eval-episodes=200"]
        return train("ppo_continuous", task, seeds, words, out, CORES)

    cells = list(itertools.product(STEPS, REWARDS, curricula))
    results = {cell: run_seeds(*cell) for cell in cells}
    print_table(
        f"Final success in %, seeds {seeds}",
        [
            "Reward",
            "Curriculum",
            *(f"{task}, {steps // 1000}k steps" for task, steps in STEPS.items()),
        ],
        (
            [*aids, *(finals(results[task, *aids]) for task in STEPS)]
            for aids in itertools.product(REWARDS, curricula)
        ),
    )
    plot(results, out / "remedies.png")
    print(f"\nThe figure is {out / 'remedies.png'}")


if __name__ == "__main__":
    tyro.cli(main)
