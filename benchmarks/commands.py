"""The `rlmanip` command and saved policies, timed from start to end."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from rlmanip.training.scripts import baselines
from tables import print_table

VALVE = "RLManip/FetchValve-v0"
SWEEP = "sweep --scripts q_learning --env-ids FrozenLake-v1 --flags total-timesteps=100000 --seeds"
LINES = (
    "list",
    f"check {VALVE}",
    f"eval {VALVE} --episodes 10",
    f"eval {VALVE} --episodes 5000",
    f"record {VALVE} --episodes 10 --out few.npz",
    f"record {VALVE} --episodes 5000 --out many.npz",
    f"video {VALVE} --episodes 1",
    f"{SWEEP} 1 2 3 4",
    f"{SWEEP} 4 3 2 1",  # all finished
    "plot runs",
)


def commands(threads: int) -> None:
    def seconds(*words: str | Path) -> str:
        start = time.perf_counter()
        subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, check=True)
        return f"{time.perf_counter() - start:.1f}"

    lake = json.dumps({"desc": generate_random_map(100, 0.9, seed=1)})
    with tempfile.TemporaryDirectory() as folder:
        rows = [[f"`rlmanip {line}`", seconds("-m", "rlmanip", *line.split())] for line in LINES]
        for name in ("value_iteration", "policy_iteration"):
            whole = seconds(baselines()[name], "--env-kwargs", lake)
            rows.append([f"`{name}.py` on 10,000 states", whole])
    print_table("Whole commands, seconds", ["Command", "Seconds"], rows)
