"""Plays whole episodes, for a data set."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.errors import UsageError
from rlmanip.training.evaluation import longest_episode, restart
from rlmanip.wrappers.actions import cast
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.infos import success_of

type Act = Callable[[Any], np.ndarray]  # from any env's observation to its action
type Columns = dict[str, np.ndarray]
_MAX_FAILURES = 500  # in a row


class Episode(NamedTuple):
    seed: int
    observations: Columns  # one row more than there are steps
    steps: Columns  # action, reward, terminated, truncated, is_success
    reports_success: bool  # if not, `is_success` is all false


def play_episodes(envs: VectorEnv, act: Act, seed: int, noise: float) -> Iterator[Episode]:
    """Endless episodes, in the order of their seeds, with Gaussian noise on continuous actions."""
    rng = np.random.default_rng([seed, 1])
    space = envs.single_action_space
    max_steps = longest_episode(envs)
    for first_seed in itertools.count(seed, envs.num_envs):
        observation = restart(act, envs, first_seed)
        outcomes = OutcomeReader(envs)
        observations = [_as_dict(observation)]
        steps: list[Columns] = []
        reports_success = False
        lengths = np.zeros(envs.num_envs, int)
        playing = np.ones(envs.num_envs, bool)
        while playing.any():
            action = act(observation)
            if isinstance(space, spaces.Box):
                action = action + noise * rng.standard_normal(action.shape)
                action = cast(np.clip(action, space.low, space.high), space.dtype)
            observation, reward, terminated, truncated, info = envs.step(action)
            next_observation, info, _ = outcomes.read(observation, terminated | truncated, info)
            if len(steps) + 1 == max_steps:
                truncated = truncated | ~terminated
            success = success_of(info)
            reports_success |= success is not None
            step = dict(action=action, reward=reward, terminated=terminated, truncated=truncated)
            step["is_success"] = np.zeros_like(playing) if success is None else success
            steps.append(step)
            observations.append(_as_dict(next_observation))
            lengths += playing
            playing &= ~(terminated | truncated)
        observation_columns = _stack(observations)
        step_columns = _stack(steps)
        for index, length in enumerate(lengths):
            yield Episode(
                first_seed + index,
                {key: rows[: length + 1, index] for key, rows in observation_columns.items()},
                {key: rows[:length, index] for key, rows in step_columns.items()},
                reports_success,
            )


def only_successes(episodes: Iterator[Episode]) -> Iterator[Episode]:
    failures = 0
    reports_success = False
    while failures < _MAX_FAILURES:
        episode = next(episodes)
        reports_success |= episode.reports_success
        failures += 1
        if episode.steps["is_success"][-1]:
            failures = 0
            yield episode
    if not reports_success:
        raise UsageError("--successes-only needs an env that reports is_success or success")
    raise UsageError(f"{failures} episodes in a row have failed: lower --noise, or keep all")


def _as_dict(observation: Columns | tuple[np.ndarray, ...] | np.ndarray) -> Columns:
    if isinstance(observation, tuple):  # of numbers, such as Blackjack's
        observation = np.stack(observation, axis=-1)
    return observation if isinstance(observation, dict) else {"observation": observation}


def _stack(steps: Sequence[Columns]) -> Columns:
    return {key: np.array([step[key] for step in steps]) for key in steps[0]}
