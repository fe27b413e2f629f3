"""Policy iteration (Howard, 1960): evaluate a policy, make it greedy, and repeat.

python baselines/policy_iteration.py --env-id FrozenLake-v1 --initial-action 0 --show-sweeps
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from rlmanip.errors import UsageError
from rlmanip.tabular.planning import PlannerFlags, PlanningRun
from rlmanip.training.flags import limited, main
from rlmanip.training.transition_model import Model

# At gamma 1, the equations of a policy that never ends have no single solution. A hair below,
# they do: 0 if it earns nothing, and a huge loss if it pays at every step.
ALMOST_ONE = 1 - 1e-12
ROUNDING = 1e-10  # values that differ by less than this share count as equal


@dataclass
class Args(PlannerFlags):
    """Find the best policy of an env whose transitions are known, by policy iteration."""

    initial_action: int | None = limited(None, 0)
    """start from the policy that always takes this action; by default, from a random walk"""


def evaluate(model: Model, chances: np.ndarray, gamma: float) -> np.ndarray:
    """Solve V = r + gamma T V for the policy with these `(actions, states)` chances."""
    choice = sparse.hstack([sparse.diags_array(of_action) for of_action in chances], "csr")
    equations = sparse.eye_array(model.num_states) - gamma * choice @ model.transitions
    # Pivoting on the diagonal keeps a value of 0 exact.
    return splu(equations.tocsc(), diag_pivot_thresh=0).solve(choice @ model.reward.ravel())


def sweeps(
    model: Model, gamma: float, theta: float, initial_action: int | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each policy with its values."""
    gamma, states = min(gamma, ALMOST_ONE), np.arange(model.num_states)
    always = np.eye(model.num_actions)

    def look_ahead(values: np.ndarray) -> np.ndarray:
        return model.reward + gamma * (model.transitions @ values).reshape(model.reward.shape)

    if initial_action is None:
        random_walk = np.full(model.reward.shape, 1 / model.num_actions)
        policy = look_ahead(evaluate(model, random_walk, gamma)).argmax(axis=0)
    else:
        policy = np.full(model.num_states, initial_action)
    previous = np.full(model.num_states, np.inf)
    while True:
        values = evaluate(model, always[:, policy], gamma)
        yield values, policy
        q = look_ahead(values)
        best = q.max(axis=0)
        # Switching between tied actions could go on for ever, or close a loop that never ends.
        beaten = best - q[policy, states] > ROUNDING * np.abs(best)
        if not beaten.any() or np.abs(values - previous).max() <= theta:
            return
        policy, previous = np.where(beaten, q.argmax(axis=0), policy), values


def train(args: Args) -> dict[str, Any]:
    run = PlanningRun(args)
    if (args.initial_action or 0) >= run.model.num_actions:
        raise UsageError(f"--initial-action must be below {run.model.num_actions} in this env")
    with run:
        for values, policy in sweeps(run.model, args.gamma, args.theta, args.initial_action):
            run.sweep(values, policy)
        if np.abs(values).max() > 1e-3 / (1 - ALMOST_ONE) * np.abs(run.model.reward).max():
            raise UsageError("rewards can go on for ever in this env: use a --gamma below 1")
        return run.finish_plan(values, policy)


if __name__ == "__main__":
    main(train, Args)
