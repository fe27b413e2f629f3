"""CACLA on true, delayed and predicted input: how often, how soon and how smoothly it docks.

python benchmarks/predictive.py [--seeds 10] [--flags="--delay 6"]
"""

import shlex

import gymnasium
import numpy as np
import tyro

import rlmanip
from rlmanip.training.evaluation import EVALUATION_SEED
from rlmanip.wrappers import DelayedSensor
from runs import CORES, Result, train
from tables import print_table

EPISODES = 200


def measure(result: Result) -> tuple[float, ...]:
    """Percent docked, steps per episode, and the mean size of a step's change of action."""
    args, policy = result["args"], rlmanip.load_policy(result["folder"])
    env = gymnasium.make(result["env_id"])
    if args["input"] != "true":
        env = DelayedSensor(env, args["delay"], args["noise"])
    scores = []
    for episode in range(EPISODES):
        (observation, _), actions, ended = env.reset(seed=EVALUATION_SEED + episode), [], False
        policy.reset()
        while not ended:
            actions.append(policy(observation))
            observation, _, terminated, truncated, info = env.step(actions[-1])
            ended = terminated or truncated
        change = np.linalg.norm(np.diff(actions, axis=0), axis=1)
        scores.append((100 * info["is_success"], len(actions), change.mean(), change.sum()))
    return tuple(np.mean(scores, axis=0))


def main(seeds: int = 10, flags: str = "") -> None:
    def row(kind: str) -> list[str]:
        words = ["--input", kind, "--evaluations", "1", *shlex.split(flags)]
        runs = train(
            "cacla_predictive", "RLManip/Docking-v0", range(1, seeds + 1), words, workers=CORES
        )
        columns = np.array([measure(run) for run in runs]).T
        return [kind, *(f"{c.mean():.3g} ({c.min():.3g} to {c.max():.3g})" for c in columns)]

    header = ["Input", "Success, %", "Steps", "Change of action per step", "Per episode"]
    print_table(
        f"Means (and ranges) of {seeds} seeds", header, map(row, ("true", "delayed", "predicted"))
    )


if __name__ == "__main__":
    tyro.cli(main)
