"""Plays whole episodes, for a data set."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.training.evaluation import longest_episode, restart
from rlmanip.wrappers.actions import cast
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.infos import success_of

Columns = dict[str, np.ndarray]


class Episode(NamedTuple):
    seed: int
    observations: Columns  # one row more than there are steps
    steps: Columns  # action, reward, terminated, truncated, is_success
    reports_success: bool  # if not, `is_success` is all false


def play_episodes(
    envs: VectorEnv, act: Callable[..., Any], seed: int, noise: float
) -> Iterator[Episode]:
    """Endless episodes, in the order of their seeds, with Gaussian noise on continuous actions."""
    rng, space = np.random.default_rng([seed, 1]), envs.single_action_space
    longest = longest_episode(envs)
    for first_seed in itertools.count(seed, envs.num_envs):
        observation, outcomes = restart(act, envs, first_seed), OutcomeReader(envs)
        seen, steps, reports_success = [_entries(observation)], list[Columns](), False
        lengths, playing = np.zeros(envs.num_envs, int), np.ones(envs.num_envs, bool)
        while playing.any():
            action = act(observation)
            if isinstance(space, spaces.Box):
                action = action + noise * rng.standard_normal(action.shape)
                action = cast(np.clip(action, space.low, space.high), space.dtype)
            observation, reward, terminated, truncated, info = envs.step(action)
            reached, info, _ = outcomes.read(observation, terminated | truncated, info)
            if len(steps) + 1 == longest:
                truncated = truncated | ~terminated
            success = success_of(info)
            reports_success |= success is not None
            step = dict(action=action, reward=reward, terminated=terminated, truncated=truncated)
            steps.append(
                step | {"is_success": np.zeros_like(playing) if success is None else success}
            )
            seen.append(_entries(reached))
            lengths += playing
            playing &= ~(terminated | truncated)
        observations, columns = _stacked(seen), _stacked(steps)
        for index, length in enumerate(lengths):
            yield Episode(
                first_seed + index,
                {key: rows[: length + 1, index] for key, rows in observations.items()},
                {key: rows[:length, index] for key, rows in columns.items()},
                reports_success,
            )


def _entries(observation: Any) -> Mapping[str, np.ndarray]:
    if isinstance(observation, tuple):  # of numbers, such as Blackjack's
        observation = np.stack(observation, axis=-1)
    return observation if isinstance(observation, Mapping) else {"observation": observation}


def _stacked(steps: list[Any]) -> Columns:
    return {key: np.array([step[key] for step in steps]) for key in steps[0]}
