"""The one evaluation protocol: a deterministic policy on the plain env, on held-out seeds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from rlmanip.policy import Policy
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.infos import success_of

# Training seeds lie in [10^9, 3 * 10^9), so these are never trained on. Neither are the small
# seeds that people try by hand.
EVALUATION_SEED = 3 * 10**9
LONGEST_EPISODE = 100_000  # steps, for envs without a time limit


def training_seed(seed: int) -> int:
    """The first env's seed. Runs are spaced out, because env `i` adds `i` to it."""
    return 10**9 + seed * 100_003 % (19 * 10**8)


class Score(NamedTuple):
    returns: np.ndarray
    successes: np.ndarray | None  # at each episode's last step; None if the env reports none

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def success_rate(self) -> float | None:
        return None if self.successes is None else float(self.successes.mean())


def restart(policy: Callable[[Any], Any], env: Any, seed: int) -> Any:
    """Reset the env, and the policy if it has a memory. Returns the first observation."""
    if isinstance(policy, Policy):
        policy.reset()
    return env.reset(seed=seed)[0]


def evaluate(
    policy: Callable[[Any], Any],
    envs: VectorEnv,
    rounds: int = 1,
    seed: int = EVALUATION_SEED,
    longest: int = LONGEST_EPISODE,
) -> Score:
    """Play `rounds` episodes in each env. Episode `i` has the seed `seed + i`.

    In an env without a time limit, episodes stop after `longest` steps.
    """
    limit = max(longest, getattr(envs.spec, "max_episode_steps", None) or 0)
    returns = np.zeros((rounds, envs.num_envs))
    successes, reports_success = np.zeros((rounds, envs.num_envs), bool), False
    for index in range(rounds):
        observation = restart(policy, envs, seed + index * envs.num_envs)
        outcomes, playing = OutcomeReader(envs), np.ones(envs.num_envs, bool)
        for _ in range(limit):
            observation, reward, terminated, truncated, info = envs.step(policy(observation))
            ended = terminated | truncated
            returns[index] += reward * playing
            success = success_of(outcomes.read(observation, ended, info).info)
            if success is not None:
                successes[index, playing], reports_success = success[playing], True
            playing &= ~ended
            if not playing.any():
                break
    return Score(returns.ravel(), successes.ravel() if reports_success else None)
