"""Value iteration (Bellman, 1957): apply the Bellman optimality equation until nothing changes.

python baselines/value_iteration.py --env-id FrozenLake-v1
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlmanip.tabular.planning import PlannerFlags, PlanningRun
from rlmanip.training.flags import main
from rlmanip.training.transition_model import Model

ROUNDING = 1e-13  # values that differ by less than this share count as equal


@dataclass
class Args(PlannerFlags):
    """Find the best policy of an env whose transitions are known, by value iteration."""


def sweeps(model: Model, gamma: float, theta: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the values and the policy after each sweep over all states."""
    states = np.arange(model.num_states)
    values, policy = np.zeros(model.num_states), np.zeros(model.num_states, int)
    change = np.inf
    while change > theta:
        q = model.reward + gamma * (model.transitions @ values).reshape(model.reward.shape)
        best = q.max(axis=0)
        # At gamma 1, a move that gets nowhere ends up tied with the move that earned the value.
        # So a state keeps its action until another is strictly better.
        beaten = np.flatnonzero(best - q[policy, states] > ROUNDING * np.abs(best))
        policy[beaten] = q[:, beaten].argmax(axis=0)
        change, values = np.abs(best - values).max(), best
        yield values, policy


def train(args: Args) -> dict[str, Any]:
    with PlanningRun(args) as run:
        for values, policy in sweeps(run.model, args.gamma, args.theta):
            run.sweep(values, policy)
        return run.finish_plan(values, policy)


if __name__ == "__main__":
    main(train, Args)
