"""Policy iteration (Howard, 1960): evaluate a policy, make it greedy, and repeat.

python baselines/policy_iteration.py --env-id FrozenLake-v1 --initial-action 0 --show-sweeps
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

import gymnasium
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from rlmanip import tabular, training
from rlmanip.tabular import Model
from rlmanip.training import Count, EnvKwargs, Fraction, Range, RunFlags, Seed, UsageError

# At gamma 1, the equations of a policy that never ends have no single solution. A hair below,
# they do: 0 if it earns nothing, and a huge loss if it pays at every step.
ALMOST_ONE = 1 - 1e-12
ROUNDING = 1e-10  # values that differ by less than this share count as equal


@dataclass
class Args:
    """Find the best policy of an env whose transitions are known, by policy iteration."""

    env_id: str = "FrozenLake-v1"
    """an env that exposes its transitions as P; module:Id imports a module first"""
    env_kwargs: EnvKwargs = field(default_factory=dict)
    """arguments for the env: key=value pairs, or one JSON object"""
    seed: Seed = 1
    """names the run; planning draws no random numbers"""
    gamma: Fraction = 1.0
    """discount factor"""
    theta: Annotated[float, Range(1e-15)] = 1e-8
    """stop once no value changes by more than this"""
    max_sweeps: Count = 200_000
    """give up after this many sweeps"""
    show_sweeps: bool = False
    """print every sweep, and draw sweeps 1 to 8, 16, 32, ... into sweeps/ in the run folder"""
    initial_action: Annotated[int, Range(0)] | None = None
    """start from the policy that always takes this action; if None, from a random walk"""
    run: RunFlags = field(default_factory=RunFlags)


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
    gamma = min(gamma, ALMOST_ONE)
    states = np.arange(model.num_states)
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
        policy = np.where(beaten, q.argmax(axis=0), policy)
        previous = values


def train(args: Args) -> dict:
    if args.run.init_from:
        raise UsageError("a planner starts from the env's transitions alone, so drop --init-from")
    env = gymnasium.make(args.env_id, **args.env_kwargs)
    model = Model.of(env)
    if (args.initial_action or 0) >= model.num_actions:
        raise UsageError(f"--initial-action must be below {model.num_actions} in this env")
    grid = tabular.Grid(env)
    is_chosen = np.zeros((model.num_states, model.num_actions))

    with training.Run(args, tabular.TablePolicy(is_chosen, env)) as run:
        plans = sweeps(model, args.gamma, args.theta, args.initial_action)
        for sweep, (values, policy) in enumerate(plans, start=1):
            if sweep > args.max_sweeps:
                raise UsageError(
                    f"the values still change after {args.max_sweeps:,} sweeps. If rewards can go "
                    "on for ever, use a --gamma below 1; otherwise raise --theta or --max-sweeps"
                )
            if args.show_sweeps:
                grid.show_sweep(sweep, values, policy, run.directory / "sweeps")
        if np.abs(values).max() > 1e-3 / (1 - ALMOST_ONE) * np.abs(model.reward).max():
            raise UsageError("rewards can go on for ever in this env: use a --gamma below 1")
        print(f"Converged in {sweep:,} sweeps.")

        is_chosen[np.arange(model.num_states), policy] = 1
        title = f"{args.run.exp_name} on {args.env_id}"
        grid.draw(values, policy, title, run.directory / "grid.png")
        result = run.finish(values=values.tolist(), policy=policy.tolist())
    print(f"\n{grid.text(values, policy)}")
    return result


if __name__ == "__main__":
    training.main(train, Args)
