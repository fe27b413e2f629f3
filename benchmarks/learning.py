"""How soon a baseline solves each task. Runs go one at a time, so that their timings are clean.

python benchmarks/learning.py [--script ppo_continuous] [--tasks Valve Push] [--seeds 1 2 3]
                              [--flags="--reward dense"]
"""

import shlex
from pathlib import Path

import numpy as np
import tyro

from runs import first_at, percentages, train
from tables import print_table


def main(
    script: str = "ppo_continuous",
    tasks: tuple[str, ...] = ("Valve", "ValveGrasped", "Reach", "Push", "PickAndPlace", "Slide"),
    seeds: tuple[int, ...] = (1, 2, 3, 4, 5),
    flags: str = "",
    out: Path = Path("runs/learning"),
) -> None:
    def row(task: str) -> list[str]:
        extra = shlex.split(flags)
        folder = out / "".join([script, *extra]) / task
        results = [train(script, task, seed, folder / str(seed), *extra) for seed in seeds]
        mark, last = 0.85 if task == "Slide" else 0.95, results[-1]
        steps, seconds = ([first_at(r, mark, key) for r in results] for key in ("step", "seconds"))
        whole = np.median([result["train_seconds"] for result in results])
        return [
            task,
            f"{last['args']['reward']}, {last['args']['curriculum'] or 'none'}",
            f"{mark:.0%}",
            f"**{np.median(steps) / 1000:.0f}k** ({', '.join(f'{s / 1000:.0f}' for s in steps)})",
            f"**{np.median(seconds):.1f}**",
            f"{last['steps'] / 1000:,.0f}k, {whole:.0f} s",
            percentages(results),
        ]

    header = ["Task", "Reward, curriculum", "Mark", "Steps to mark", "Seconds to mark"]
    header += ["Whole run", "Final success, %"]
    print_table(f"{script} {flags}, seeds {seeds}", header, map(row, tasks))


if __name__ == "__main__":
    tyro.cli(main)
