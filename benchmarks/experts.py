"""The scripted experts' success with motors, by task, robot and control.

python benchmarks/experts.py [--episodes 200] [--tasks Push Slide] [--no-ids]
"""

import itertools
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
import tyro

import rlmanip
from rlmanip.envs.control.choice import MOTOR_CONTROLLERS
from rlmanip.envs.tasks.valve_handles import HANDLES
from rlmanip.training.evaluation import evaluate
from tables import print_table

FIRST_SEED = 1_000_000  # the experts are tuned on seeds below 10,000
BLOCKS, BLOCK_SIZE = 5, 200
ROBOTS = ("fetch", "panda")
CONTROLS = tuple(MOTOR_CONTROLLERS)
_PLAIN = ("Reach", "Push", "Slide", "PickAndPlace", "Valve", "ValveGrasped", "ValveMultiTurn")
VARIANTS: list[tuple[str, dict[str, Any]]] = [
    *((task, {}) for task in _PLAIN),
    *(("ValveRandomized", {"split": split}) for split in ("training", "held_out")),
    *(("ValveTilted", {"handle": handle}) for handle in HANDLES),
]
MOTOR_IDS = (
    *("PandaReach", "PandaPush", "PandaPickAndPlace", "PandaValve"),
    *("PandaValveTilted", "FetchValveTilted"),
)


def successes(name: str, episodes: int, *, seed: int = FIRST_SEED, **arguments: Any) -> np.ndarray:
    """Whether each episode of the id `name` is a success at its last step."""
    envs = gymnasium.make_vec(f"RLManip/{name}-v0", min(episodes, BLOCK_SIZE), **arguments)
    score = evaluate(rlmanip.expert(envs), envs, episodes, seed)
    envs.close()
    assert score.successes is not None  # every task reports them
    return score.successes


def control_rows(tasks: tuple[str, ...], episodes: int) -> Iterator[list[str]]:
    for (task, arguments), robot in itertools.product(VARIANTS, ROBOTS):
        if task in tasks:
            rates = [
                successes(f"Fetch{task}", episodes, robot=robot, control=control, **arguments)
                for control in CONTROLS
            ]
            label = ", ".join([task, *(f"`{value}`" for value in arguments.values())])
            yield [label, robot.title(), *map(percent, rates)]


def id_row(name: str) -> list[str]:
    blocks = successes(name, BLOCKS * BLOCK_SIZE).reshape(BLOCKS, BLOCK_SIZE)
    return [name, percent(blocks), percent(min(blocks, key=np.sum))]


def percent(successes: np.ndarray) -> str:
    return f"{100 * successes.mean():.1f}"


def main(
    episodes: int = 200,
    tasks: tuple[str, ...] = tuple(dict(VARIANTS)),
    ids: bool = True,
) -> None:
    """Print the experts' success.

    Args:
        episodes: for each task, robot and control
        tasks: those in the table by control
        ids: also measure each id that has motors by default
    """
    if unknown := set(tasks) - set(dict(VARIANTS)):
        raise SystemExit(f"--tasks must be among {list(dict(VARIANTS))}, not {sorted(unknown)}")
    if ids:
        title = f"Experts' success, %, in {BLOCKS} blocks of {BLOCK_SIZE} episodes"
        print_table(title, ["Id", "All blocks", "Worst block"], map(id_row, MOTOR_IDS))
    header = ["Task", "Robot", *(f"`{control}`" for control in CONTROLS)]
    print_table(
        f"Experts' success, %, in {episodes} episodes", header, control_rows(tasks, episodes)
    )


if __name__ == "__main__":
    tyro.cli(main)
