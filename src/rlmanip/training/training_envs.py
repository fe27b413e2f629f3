"""The vector env as a learner wants it: true transitions, unit actions, episodes counted."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from rlmanip.envs.base import TaskEnv
from rlmanip.envs.curriculum import Curriculum
from rlmanip.errors import check_finite
from rlmanip.policy import apply_layers
from rlmanip.training.scaling import ActionScaling, observation_layers
from rlmanip.wrappers.actions import cast
from rlmanip.wrappers.autoreset import OutcomeReader
from rlmanip.wrappers.infos import success_of
from rlmanip.wrappers.layers import outermost
from rlmanip.wrappers.observations import as_array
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
    numbered state. Actions are in the units of `ActionScaling`.

    Attributes:
        observation: what to act on next; after an episode's end, the new episode's start.
        raw_observation, raw_info, raw_action, raw_step: as the env last gave or took them.
        action_size: the entries of a continuous action, or the number of discrete ones.
        action_bounds: the lowest and the highest continuous action: -1 and 1 where it is bounded.
        steps, episodes: so far, summed over the envs.
    """

    def __init__(self, envs: VectorEnv, seed: int, has_goal_delta: bool = True):
        self.envs, self.num_envs, self.steps, self.episodes = envs, envs.num_envs, 0, 0
        self.is_discrete = isinstance(envs.single_action_space, spaces.Discrete)
        self.observation_layers = observation_layers(envs.single_observation_space, has_goal_delta)
        scaling = ActionScaling.of(envs.single_action_space)
        self.action_layers, self.action_bounds = scaling.layers, scaling.bounds
        self.action_size = spaces.flatdim(envs.single_action_space)
        takes_any_floats = isinstance(envs.unwrapped, TaskEnv)
        self._action_dtype = None if takes_any_floats else envs.single_action_space.dtype
        self._outcomes = OutcomeReader(envs)
        self._finished: dict[str, np.ndarray] = {}  # a sum and a count for each chart
        self.reports_success = False
        self.reset(seed)
        self.observation_size = self.observation.shape[1]

    def reset(self, seed: int | None = None) -> None:
        """Start a new episode in every env."""
        self.raw_observation, self.raw_info = self.envs.reset(seed=seed)
        self.observation = self.encode(self.raw_observation)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs)

    def step(self, action: np.ndarray, is_used: np.ndarray | None = None) -> Transition:
        """Only the envs in the mask `is_used`, by default all, count towards steps and charts."""
        check_finite(action, "the actions")
        action = apply_layers(self.action_layers, action)
        if self._action_dtype:
            action = cast(action, self._action_dtype)
        self.raw_action = action.reshape(self.envs.action_space.shape or ())
        self.raw_step = self.envs.step(self.raw_action)
        self.raw_observation, reward, terminated, truncated, self.raw_info = self.raw_step
        self.observation = next_observation = self.encode(self.raw_observation)
        self.steps += self.num_envs if is_used is None else int(is_used.sum())
        self._returns += reward
        self._lengths += 1
        ended = terminated | truncated
        if np.count_nonzero(ended):
            outcome = self._outcomes.read(self.raw_observation, ended, self.raw_info)
            next_observation = self.encode(outcome.observation)
            counted = ended if is_used is None else ended & is_used
            self._count_episodes(np.flatnonzero(counted), success_of(outcome.info))
            self._returns[ended] = self._lengths[ended] = 0
        return Transition(reward, next_observation, terminated, truncated)

    def encode(self, observations: Any) -> np.ndarray:
        """A batch of the env's observations as the learner's inputs."""
        rows = as_array(observations)
        return apply_layers(self.observation_layers, rows.reshape(len(rows), -1))

    def take_charts(self) -> dict[str, float]:
        """Means over the episodes that have ended since the last call."""
        finished, self._finished = self._finished, {}
        means = {
            f"charts/{name}": total / count
            for name, (total, count) in finished.items()
            if count and (self.reports_success or name != "success_rate")
        }
        return means | {"charts/episodes": self.episodes}

    def get_state(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in _SAVED}
        if isinstance(curriculum := outermost(self.envs, "curriculum"), Curriculum):
            state["curriculum"] = curriculum.get_state()
        return state | {"envs": [part.get_state() for part in self._stateful_parts()]}

    def set_state(self, state: dict[str, Any]) -> None:
        state = _upgraded(state, self.num_envs)
        for name in _SAVED:
            setattr(self, name, state[name])
        for part, saved in zip(self._stateful_parts(), state["envs"], strict=True):
            part.set_state(saved)
        if "curriculum" in state:
            outermost(self.envs, "curriculum").set_state(state["curriculum"])
        self.observation = self.encode(self.raw_observation)

    def _stateful_parts(self) -> list[Any]:
        sensor, core = outermost(self.envs, "sensor"), self.envs.unwrapped
        return [*getattr(core, "envs", [core]), *([sensor] if isinstance(sensor, Sensor) else [])]

    def _count_episodes(self, ids: np.ndarray, success: np.ndarray | None) -> None:
        self.reports_success |= success is not None
        charts = {
            "episodic_return": self._returns,
            "episodic_length": self._lengths,
            # Some envs give the flag only while it is true.
            "success_rate": np.zeros(self.num_envs) if success is None else success,
        }
        for name, values in charts.items():
            tally = np.array([values[ids].sum(), len(ids)])
            self._finished[name] = self._finished.get(name, 0) + tally
        self.episodes += len(ids)


def _upgraded(state: dict[str, Any], num_envs: int) -> dict[str, Any]:
    """In 0.1.0, the env held the curriculum's progress, and a sensor had one generator in all."""
    first, last = state["envs"][0], state["envs"][-1]
    if isinstance(first, dict) and first.get("progress") is not None:
        under_way = {"steps": first["steps"], "success": np.zeros(num_envs, bool)}
        state = state | {"curriculum": {"progress": first["progress"], **under_way}}
    if isinstance(last, tuple) and len(last) == 2 and isinstance(last[1], dict):
        queues, shared = last
        generators = np.random.default_rng(shared["state"]["state"]).spawn(num_envs)
        sensor = queues, [generator.bit_generator.state for generator in generators]
        state = state | {"envs": [*state["envs"][:-1], sensor]}
    return state
