"""The vector env as a learner wants it: true transitions, unit actions, episodes counted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.policy import LAYERS, Layer
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.flatten import flatten_goal
from rlmanip.wrappers.infos import success_of


class Transition(NamedTuple):
    """One step of every env. Observations are flat float32 vectors."""

    reward: np.ndarray
    next_observation: np.ndarray  # what the action led to, even if the episode ended there
    terminated: np.ndarray
    truncated: np.ndarray


class TrainingEnvs:
    """Steps same-step-autoreset envs. Continuous actions are clipped to [-1, 1] and then
    scaled to the env's range.

    Attributes:
        observation: what to act on next; after an episode's end, the new episode's start.
        raw_observation: the same, as the env gave it.
        raw_step: what the env's last `step` returned.
        steps: env steps so far, summed over the envs.
    """

    def __init__(self, envs: VectorEnv, seed: int, report: Callable[[dict[str, float]], None]):
        self.envs, self.num_envs, self.steps = envs, envs.num_envs, 0
        self._report, self._outcomes = report, OutcomeReader(envs)
        self._returns, self._lengths = np.zeros(envs.num_envs), np.zeros(envs.num_envs)
        self.action_layers = _action_layers(envs.single_action_space)
        self.action_size = spaces.flatdim(envs.single_action_space)
        self.raw_observation, _ = envs.reset(seed=seed)
        self.observation = self._flatten(self.raw_observation)
        self.observation_size = self.observation.shape[1]

    def step(self, action: np.ndarray) -> Transition:
        for kind, arrays in self.action_layers:
            action = LAYERS[kind](action, **arrays)
        action = action.reshape(self.envs.action_space.shape or ())
        observation, reward, terminated, truncated, info = self.raw_step = self.envs.step(action)
        self.raw_observation = observation
        ended = terminated | truncated
        outcome = self._outcomes.read(observation, ended, info)
        self.observation = next_observation = self._flatten(observation)
        self.steps += self.num_envs
        self._returns += reward
        self._lengths += 1
        if np.count_nonzero(ended):
            next_observation = self._flatten(outcome.observation)
            self._finish_episodes(ended, success_of(outcome.info))
        return Transition(reward, next_observation, terminated, truncated)

    def _flatten(self, observation: Any) -> np.ndarray:
        if isinstance(observation, dict):
            return flatten_goal(observation)
        return observation.reshape(self.num_envs, -1).astype(np.float32)

    def _finish_episodes(self, ended: np.ndarray, success: np.ndarray | None) -> None:
        charts = {"episodic_return": self._returns, "episodic_length": self._lengths}
        if success is not None:
            charts["success_rate"] = success
        self._report({f"charts/{name}": values[ended].mean() for name, values in charts.items()})
        self._returns[ended] = self._lengths[ended] = 0


def _action_layers(space: Any) -> list[Layer]:
    """From a network's output to an action of `space`."""
    low, high = space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32)
    clip: Layer = ("clip", {"low": low, "high": high})
    if not space.is_bounded() or (np.all(low == -1) and np.all(high == 1)):
        return [clip]
    return [("affine", {"scale": (high - low) / 2, "shift": (high + low) / 2}), clip]
