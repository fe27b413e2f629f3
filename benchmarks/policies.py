"""Trains the policies that ship in assets/policies: each script's default flags, and seed 1.

python benchmarks/policies.py [--tasks Valve Push]
"""

import shutil

import tyro

from rlmanip.policy import FILE_NAME, shipped_path
from runs import finals, train
from tables import print_table

SCRIPTS = dict.fromkeys(
    ("Reach", "Push", "PickAndPlace", "Valve", "ValveGrasped", "ValveMultiTurn", "ValveRandomized"),
    "ppo_continuous",
) | {"Slide": "td3_her"}


def ship(task: str) -> list[str]:
    (result,) = train(SCRIPTS[task], task, [1])
    target = shipped_path(f"Fetch{task}-v0")
    target.parent.mkdir(exist_ok=True)
    shutil.copyfile(result["folder"] / FILE_NAME, target)
    return [task, f"`{SCRIPTS[task]}`", finals([result]), f"{target.stat().st_size / 1000:.0f}"]


def main(tasks: tuple[str, ...] = tuple(SCRIPTS)) -> None:
    print_table("Shipped policies", ["Task", "Script", "Success, %", "kB"], map(ship, tasks))


if __name__ == "__main__":
    tyro.cli(main)
