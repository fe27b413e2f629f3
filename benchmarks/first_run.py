"""The README's training command from start to exit, in turns with another checkout's.

git worktree add ../release d8b9691 && python benchmarks/first_run.py ../release
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tyro

from runs import env_id_of, finals
from tables import print_table


def timed_run(checkout: Path, task: str, seed: int) -> dict:
    script = checkout / "baselines/ppo_continuous.py"
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--env-id", env_id_of(task), "--seed", str(seed), "--run-dir", folder]
        variables = os.environ | {"PYTHONPATH": str(checkout / "src")}
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, script, *flags], env=variables, capture_output=True, check=True
        )
        seconds = time.perf_counter() - start
        return json.loads(Path(folder, "result.json").read_text()) | {"whole_seconds": seconds}


def main(other: Path, /, task: str = "Valve", seeds: tuple[int, ...] = (1, 2, 3, 4, 5)) -> None:
    results: dict[Path, list[dict]] = {other.resolve(): [], Path(__file__).parents[1]: []}
    for seed in seeds:
        for checkout, runs in results.items():
            runs.append(timed_run(checkout, task, seed))
    rows = [
        [
            checkout.name,
            ", ".join(f"{run['whole_seconds']:.1f}" for run in runs),
            f"{np.median([run['train_seconds'] for run in runs]):.1f}",
            finals(runs),
        ]
        for checkout, runs in results.items()
    ]
    print_table(task, ["Checkout", "Whole command, s", "Training, s", "Final success, %"], rows)


if __name__ == "__main__":
    tyro.cli(main)
