"""The one evaluation protocol: a deterministic policy on the plain env, on held-out seeds."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.policy import Policy
from rlmanip.training.envs import has_table
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.infos import success_of
from rlmanip.wrappers.layers import time_limit

# Training seeds lie in [10^9, 3 * 10^9), so these are never trained on. Neither are the small
# seeds that people try by hand.
EVALUATION_SEED = 3 * 10**9
_LONGEST_EPISODE = 10_000  # steps, in an env without a time limit


def training_seed(seed: int) -> int:
    """The first env's seed. Runs are spaced out, because env `i` adds `i` to it."""
    return 10**9 + seed * 100_003 % (19 * 10**8)


class Score(NamedTuple):
    returns: np.ndarray
    successes: np.ndarray | None  # at each episode's last step; None if the env reports none
    unfinished: int  # episodes that were cut, in an env without a time limit

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def success_rate(self) -> float | None:
        return None if self.successes is None else float(self.successes.mean())


def longest_episode(envs: VectorEnv) -> int:
    """The env's time limit. Without one, a policy that walks in circles must still be stopped."""
    limit = time_limit(envs)
    if limit:
        return limit
    if envs.spec and has_table(envs.spec, {}):  # which has no clock among its states
        num_states = spaces.flatdim(envs.single_observation_space)
        return min(max(1000, 2 * num_states), 2 * _LONGEST_EPISODE)
    return _LONGEST_EPISODE


def describe_unfinished(count: int, envs: VectorEnv) -> str:
    return (
        f"{count:,} episodes had not ended after {longest_episode(envs):,} steps, and were cut "
        "there. To choose the limit: --env-kwargs max_episode_steps=N"
    )


def restart(policy: Callable[[Any], Any], env: Any, seed: int) -> Any:
    """Reset the env, and the policy if it has a memory. Returns the first observation."""
    if isinstance(policy, Policy):
        policy.reset()
    return env.reset(seed=seed)[0]


def evaluate(
    policy: Callable[[Any], Any], envs: VectorEnv, episodes: int, seed: int = EVALUATION_SEED
) -> Score:
    """Episode `i` has the seed `seed + i`, and is the same however many envs there are."""
    shape = (math.ceil(episodes / envs.num_envs), envs.num_envs)
    returns = np.zeros(shape)
    successes = np.zeros(shape, bool)
    playing = np.ones(shape, bool)
    act = _once_per_state(policy, envs)
    reports_success = False
    for index in range(len(returns)):
        observation = restart(policy, envs, seed + index * envs.num_envs)
        outcomes = OutcomeReader(envs)
        for _ in range(longest_episode(envs)):
            observation, reward, terminated, truncated, info = envs.step(act(observation))
            ended = terminated | truncated
            counts = playing[index]
            np.add(returns[index], reward, out=returns[index], where=counts)
            success = success_of(outcomes.read(observation, ended, info).info)
            reports_success |= success is not None
            # Some envs give the flag only while it is true.
            successes[index, counts] = False if success is None else success[counts]
            playing[index] &= ~ended
            if not playing[index].any():
                break
    return Score(
        returns.ravel()[:episodes],
        successes.ravel()[:episodes] if reports_success else None,
        int(playing.ravel()[:episodes].sum()),
    )


def _once_per_state(policy: Callable[[Any], Any], envs: VectorEnv) -> Callable[[Any], Any]:
    """Thousands of envs share a few numbered states, so the policy is asked once about each."""
    space = envs.single_observation_space
    if not (isinstance(space, spaces.Discrete) and isinstance(policy, Policy)) or policy.has_memory:
        return policy

    def act(states: np.ndarray) -> np.ndarray:
        distinct, positions = np.unique(states, return_inverse=True)
        return policy(distinct)[positions]

    return act
