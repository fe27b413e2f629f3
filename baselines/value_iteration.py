"""Value iteration (Bellman, 1957): apply the Bellman optimality equation until nothing changes.

python baselines/value_iteration.py --env-id FrozenLake-v1
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

import gymnasium
import numpy as np

from rlmanip import tabular, training
from rlmanip.tabular import Model
from rlmanip.training import Count, EnvKwargs, Fraction, Range, RunFlags, Seed, UsageError

ROUNDING = 1e-13  # values that differ by less than this share count as equal


@dataclass
class Args:
    """Find the best policy of an env whose transitions are known, by value iteration."""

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
    run: RunFlags = field(default_factory=RunFlags)


def sweeps(model: Model, gamma: float, theta: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the values and the policy after each sweep over all states."""
    states = np.arange(model.num_states)
    values = np.zeros(model.num_states)
    policy = np.zeros(model.num_states, int)
    change = np.inf
    while change > theta:
        q = model.reward + gamma * (model.transitions @ values).reshape(model.reward.shape)
        best = q.max(axis=0)
        # At gamma 1, a move that gets nowhere ends up tied with the move that earned the value.
        # So a state keeps its action until another is strictly better.
        beaten = np.flatnonzero(best - q[policy, states] > ROUNDING * np.abs(best))
        policy[beaten] = q[:, beaten].argmax(axis=0)
        change = np.abs(best - values).max()
        values = best
        yield values, policy


def train(args: Args) -> dict:
    if args.run.init_from:
        raise UsageError("a planner starts from the env's transitions alone, so drop --init-from")
    env = gymnasium.make(args.env_id, **args.env_kwargs)
    model = Model.of(env)
    grid = tabular.Grid(env)
    is_chosen = np.zeros((model.num_states, model.num_actions))

    with training.Run(args, tabular.TablePolicy(is_chosen, env)) as run:
        plans = sweeps(model, args.gamma, args.theta)
        for sweep, (values, policy) in enumerate(plans, start=1):
            if sweep > args.max_sweeps:
                raise UsageError(
                    f"the values still change after {args.max_sweeps:,} sweeps. If rewards can go "
                    "on for ever, use a --gamma below 1; otherwise raise --theta or --max-sweeps"
                )
            if args.show_sweeps:
                grid.show_sweep(sweep, values, policy, run.directory / "sweeps")
        print(f"Converged in {sweep:,} sweeps.")

        is_chosen[np.arange(model.num_states), policy] = 1
        title = f"{args.run.exp_name} on {args.env_id}"
        grid.draw(values, policy, title, run.directory / "grid.png")
        result = run.finish(values=values.tolist(), policy=policy.tolist())
    print(f"\n{grid.text(values, policy)}")
    return result


if __name__ == "__main__":
    training.main(train, Args)
