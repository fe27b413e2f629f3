"""Tabular actor-critic (Barto, Sutton and Anderson, 1983): a TD(0) critic's error teaches both.

python baselines/actor_critic.py --env-id FrozenLake-v1
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rlmanip.tabular.flags import TabularFlags
from rlmanip.tabular.run import TabularRun, env_kind, times_seen
from rlmanip.training.flags import limited, main, with_defaults


@dataclass
class Args(TabularFlags):
    """Learn a policy table and a value table. Flags left at None come from the table below."""

    policy_lr: float | None = limited(None, 0)
    """beta: how far a preference moves, for an error of the usual size"""
    exploration: Literal["softmax", "epsilon-greedy"] = "softmax"
    """how actions are drawn from the preferences"""
    epsilon: float = limited(0.1, 0, 1)
    """the chance of a random action, in epsilon-greedy exploration"""


# fmt: off
DEFAULTS: dict[str, dict[str, Any]] = {
    "toy text": dict(
        total_timesteps=4_000_000, num_envs=512, gamma=0.99, learning_rate=0.1, policy_lr=0.01,
    ),
    "table": dict(
        total_timesteps=500_000, num_envs=32, gamma=0.99, learning_rate=0.1, policy_lr=0.03,
    ),
    "tiles": dict(
        total_timesteps=600_000, num_envs=64, gamma=0.99, learning_rate=0.5, policy_lr=0.2,
    ),
    "robot": dict(
        total_timesteps=150_000, num_envs=128, gamma=0.8, learning_rate=0.2, policy_lr=0.2,
        reward="dense", episode_steps=25,
    ),
}
# fmt: on


def action_chances(preferences: np.ndarray, args: Args) -> np.ndarray:
    gap = preferences - preferences.max(axis=1, keepdims=True)
    if args.exploration == "softmax":
        return np.exp(gap) / np.exp(gap).sum(axis=1, keepdims=True)
    greedy = (gap == 0) / (gap == 0).sum(axis=1, keepdims=True)
    return (1 - args.epsilon) * greedy + args.epsilon / gap.shape[1]


def train(flags: Args) -> dict[str, Any]:
    args: Any = with_defaults(flags, DEFAULTS[env_kind(flags)])
    run = TabularRun(args, args.total_timesteps, args.num_envs)
    rng = np.random.default_rng(args.seed)
    envs, tilings = run.envs, run.envs.observation_size
    # A state is its active rows of these tables, one per tiling, and reads their sum.
    preferences, values = np.zeros((envs.num_rows, envs.action_size)), np.zeros(envs.num_rows)
    with run:
        for progress in run.rounds(preferences):
            state = envs.observation
            chances = action_chances(preferences[state].sum(axis=1), args)
            action = (chances / rng.exponential(size=chances.shape)).argmax(axis=1)  # a draw
            reward, next_state, terminated, _ = envs.step(action)

            target = reward + args.gamma * ~terminated * values[next_state].sum(axis=1)
            error = (target - values[state].sum(axis=1))[:, None]
            # However many envs visit a state together, it moves no further than their mean target.
            visits = times_seen(state)
            alpha = np.minimum(args.learning_rate * (1 - progress), 1 / visits)
            np.add.at(values, state, alpha * error / tilings)

            # The gradient of the action's log chance under softmax, times the error.
            gradient = -chances
            gradient[np.arange(envs.num_envs), action] += 1
            push = np.clip(error / np.maximum(np.abs(error).mean(), 1e-8), -5, 5) * gradient
            beta = np.minimum(args.policy_lr, 1 / visits) / tilings
            np.add.at(preferences, state, beta[..., None] * push[:, None])
            run.log({"losses/value_loss": np.square(error).mean()})
        return run.finish(preferences, values)


if __name__ == "__main__":
    main(train, Args)
