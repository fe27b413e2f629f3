"""The vector env as a learner wants it: true transitions, unit actions, episodes counted."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.errors import check_finite
from rlmanip.policy import Layer, apply_layers
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.flatten import as_array
from rlmanip.wrappers.infos import success_of
from rlmanip.wrappers.layers import outermost
from rlmanip.wrappers.sensor import Sensor

_SAVED = ("steps", "episodes", "raw_observation", "_returns", "_lengths")


class Transition(NamedTuple):
    """One step of every env."""

    reward: np.ndarray
    next_observation: np.ndarray  # what the action led to, even if the episode ended there
    terminated: np.ndarray
    truncated: np.ndarray


class TrainingEnvs:
    """Steps same-step-autoreset envs. Observations are flat float32 vectors, one-hot for a
    numbered state. Continuous actions are clipped to [-1, 1] and then scaled to the env's range;
    discrete ones are numbered from 0.

    Attributes:
        observation: what to act on next; after an episode's end, the new episode's start.
        raw_observation, raw_info, raw_action, raw_step: as the env last gave or took them.
        action_size: the entries of a continuous action, or the number of discrete ones.
        steps, episodes: so far, summed over the envs.
    """

    def __init__(self, envs: VectorEnv, seed: int):
        self.envs, self.num_envs, self.steps, self.episodes = envs, envs.num_envs, 0, 0
        self.is_discrete = isinstance(envs.single_action_space, spaces.Discrete)
        self.observation_layers = _observation_layers(envs.single_observation_space)
        self.action_layers = _action_layers(envs.single_action_space)
        self.action_size = spaces.flatdim(envs.single_action_space)
        self._outcomes = OutcomeReader(envs)
        self._finished: dict[str, np.ndarray] = {}  # a sum and a count for each chart
        self.reset(seed)
        self.observation_size = self.observation.shape[1]

    def reset(self, seed: int | None = None) -> None:
        """Start a new episode in every env."""
        self.raw_observation, self.raw_info = self.envs.reset(seed=seed)
        self.observation = self._encode(self.raw_observation)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs)

    def step(self, action: np.ndarray) -> Transition:
        check_finite(action, "the actions")
        action = apply_layers(self.action_layers, action)
        self.raw_action = action.reshape(self.envs.action_space.shape or ())
        self.raw_step = self.envs.step(self.raw_action)
        self.raw_observation, reward, terminated, truncated, self.raw_info = self.raw_step
        self.observation = next_observation = self._encode(self.raw_observation)
        self.steps += self.num_envs
        self._returns += reward
        self._lengths += 1
        ended = terminated | truncated
        if np.count_nonzero(ended):
            outcome = self._outcomes.read(self.raw_observation, ended, self.raw_info)
            next_observation = self._encode(outcome.observation)
            self._finish_episodes(np.flatnonzero(ended), success_of(outcome.info))
        return Transition(reward, next_observation, terminated, truncated)

    def take_charts(self) -> dict[str, float]:
        """Means over the episodes that have ended since the last call."""
        finished, self._finished = self._finished, {}
        means = {f"charts/{name}": total / count for name, (total, count) in finished.items()}
        return means | {"charts/episodes": self.episodes}

    def get_state(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in _SAVED}
        return state | {"envs": [part.get_state() for part in self._stateful_parts()]}

    def set_state(self, state: dict[str, Any]) -> None:
        for name in _SAVED:
            setattr(self, name, state[name])
        for part, saved in zip(self._stateful_parts(), state["envs"], strict=True):
            part.set_state(saved)
        self.observation = self._encode(self.raw_observation)

    def _stateful_parts(self) -> list[Any]:
        sensor, core = outermost(self.envs, "sensor"), self.envs.unwrapped
        return [*getattr(core, "envs", [core]), *([sensor] if isinstance(sensor, Sensor) else [])]

    def _encode(self, observation: Any) -> np.ndarray:
        rows = as_array(observation).reshape(self.num_envs, -1)
        return apply_layers(self.observation_layers, rows)

    def _finish_episodes(self, ids: np.ndarray, success: np.ndarray | None) -> None:
        charts = {"episodic_return": self._returns, "episodic_length": self._lengths}
        if success is not None:
            charts["success_rate"] = success
        for name, values in charts.items():
            tally = np.array([values[ids].sum(), len(ids)])
            self._finished[name] = self._finished.get(name, 0) + tally
        self._returns[ids] = self._lengths[ids] = 0
        self.episodes += len(ids)


def _observation_layers(space: Any) -> list[Layer]:
    if isinstance(space, spaces.Discrete):
        return [("one_hot", {"states": space.start + np.arange(space.n)})]
    return []


def _action_layers(space: Any) -> list[Layer]:
    """From a learner's action to one of `space`."""
    if isinstance(space, spaces.Discrete):
        renumber: Layer = ("affine", {"scale": np.ones(1, int), "shift": np.array([space.start])})
        return [renumber] if space.start else []
    low, high = space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32)
    clip: Layer = ("clip", {"low": low, "high": high})
    if not space.is_bounded() or (np.all(low == -1) and np.all(high == 1)):
        return [clip]
    return [("affine", {"scale": (high - low) / 2, "shift": (high + low) / 2}), clip]
