"""Noise and bias on the named parts of an observation."""

import fnmatch
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.core import ObsType
from gymnasium.vector import VectorEnv

from rlmanip.envs.base import TaskEnv
from rlmanip.envs.task import Arrays
from rlmanip.envs.validation import check_number
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv, Seed
from rlmanip.wrappers.layers import TRUE_GOAL, innermost, layers, single_space
from rlmanip.wrappers.layout import (
    VECTOR,
    by_key,
    check_layout_holds,
    observation_layout,
    with_entries,
)
from rlmanip.wrappers.seeding import NormalStreams, StreamState

type Deviations = Mapping[str, float]  # standard deviations, by a part's name, a pattern or a unit
type NoiseState = tuple[np.ndarray, np.ndarray, StreamState]


class Part(NamedTuple):
    key: str  # of the observation
    span: slice  # of that entry, flattened
    unit: str | None


def read_deviations(name: str, deviations: Deviations | None) -> dict[str, float]:
    """As plain data, so that the env's spec can be written as JSON."""
    if deviations is None:
        return {}
    if not isinstance(deviations, Mapping) or not all(isinstance(key, str) for key in deviations):
        raise UsageError(
            f"{name} must be a dict from names to standard deviations, not {deviations!r}"
        )
    for key, value in deviations.items():
        check_number(f"the {name} of {key!r}", value, 0, 1e6)
    return {key: float(value) for key, value in deviations.items()}


class PartNoise:
    """A `Channel`. Each env's error is a row over the observation's entries that have one."""

    def __init__(self, env: AnyEnv, noise: Deviations | None, bias: Deviations | None):
        if any(isinstance(getattr(layer, "channel", None), PartNoise) for layer in layers(env)):
            raise UsageError("this env has a SensorNoise already: name all parts in that one")
        parts = _parts_of(env)
        self.noise = _by_part(read_deviations("noise", noise), parts)
        self.bias = _by_part(read_deviations("bias", bias), parts)
        entries = by_key(single_space(env, "observation"))
        keys = {parts[name].key for name in self.noise | self.bias}
        self._boxes: dict[str, spaces.Box] = {key: entries[key] for key in sorted(keys)}
        self._noise_row = self._as_row(self.noise, parts)
        self._bias_row = self._as_row(self.bias, parts)
        self._has_goal = "achieved_goal" in entries
        core = innermost(env)
        self._goal = _TaskGoal(core) if self._has_goal and isinstance(core, TaskEnv) else None
        self._is_batched = isinstance(env, VectorEnv)
        num_envs = env.num_envs if isinstance(env, VectorEnv) else 1
        self._biases = np.zeros((num_envs, len(self._noise_row)))
        self._errors = np.zeros_like(self._biases)  # of the latest reading, with the bias
        self._streams = NormalStreams(num_envs, len(self._noise_row), "sensor noise")

    def seed(self, seed: Seed, mask: np.ndarray | None = None) -> None:
        self._streams.seed(seed, mask)

    def read(self, observation: ObsType, mask: np.ndarray | None = None) -> ObsType:
        rows = slice(None) if mask is None else mask
        self._errors[rows] = self._biases[rows] + self._noise_row * self._streams.draw(mask)
        return self._with_errors(observation) if self._boxes else observation

    def restart(self, observation: ObsType, mask: np.ndarray | None = None) -> ObsType:
        rows = slice(None) if mask is None else mask
        self._biases[rows] = self._bias_row * self._streams.draw(mask)
        return self.read(observation, mask)

    def report(self, observation: Any) -> Arrays:
        if not self._has_goal:
            return {}
        goal = np.asarray(observation["achieved_goal"])
        return {TRUE_GOAL: goal if self._is_batched else goal[None]}

    def get_state(self) -> NoiseState:
        return self._biases, self._errors, self._streams.get_state()

    def set_state(self, state: NoiseState) -> None:
        self._biases, self._errors, streams = state
        self._streams.set_state(streams)

    def _as_row(self, deviations: Deviations, parts: Mapping[str, Part]) -> np.ndarray:
        rows = {key: np.zeros(box.low.size) for key, box in self._boxes.items()}
        for name, deviation in deviations.items():
            rows[parts[name].key][parts[name].span] = deviation
        return np.concatenate([[], *rows.values()])

    def _with_errors(self, observation: Any) -> Any:
        clean = by_key(observation)
        noisy = {}
        end = 0
        for key, box in self._boxes.items():
            start, end = end, end + box.low.size
            error = self._errors[:, start:end].reshape(np.shape(clean[key]))
            reading = np.clip(clean[key] + error, box.low, box.high)
            noisy[key] = np.where(error == 0, clean[key], reading).astype(box.dtype)
        if self._goal:
            noisy["achieved_goal"] = self._goal.as_read(clean, noisy[VECTOR])
        return with_entries(observation, noisy)


class _TaskGoal:
    """A task's achieved goal is a function of its parts, so their errors carry over to it."""

    def __init__(self, core: TaskEnv):
        self._core = core
        state = core.task.observe(core.batch.sim, core.batch.robot) if core.task.hidden else {}
        # These have no error. Any value will do for a goal that adds them or leaves them out.
        self._hidden = {name: state[name][:1].copy() for name in state if name in core.task.hidden}

    def as_read(self, clean: Mapping[str, np.ndarray], noisy_vector: np.ndarray) -> np.ndarray:
        goal = clean["achieved_goal"]
        error = self._goal_of(noisy_vector) - self._goal_of(clean[VECTOR])
        return (goal + error.reshape(goal.shape)).astype(goal.dtype)

    def _goal_of(self, vector: np.ndarray) -> np.ndarray:
        rows = np.array(vector, np.float64, ndmin=2)
        state = {name: row.repeat(len(rows), axis=0) for name, row in self._hidden.items()}
        state |= {name: rows[:, span] for name, span in self._core.observation_layout.items()}
        return self._core.task.achieved_goal(state)


def _parts_of(env: AnyEnv) -> dict[str, Part]:
    """Those of the env's layout, or else the real-valued entries of its observation."""
    if layout := observation_layout(env):
        check_layout_holds(env, "SensorNoise")
        units = getattr(innermost(env), "observation_units", {})
        return {name: Part(VECTOR, span, units.get(name)) for name, span in layout.items()}
    space = single_space(env, "observation")
    parts = {
        key: Part(key, slice(None), None)
        for key, box in by_key(space).items()
        if isinstance(box, spaces.Box) and box.low.dtype.kind == "f" and key != "desired_goal"
    }
    if not parts:
        raise UsageError(f"SensorNoise needs real-valued observations, not {space}")
    return parts


def _by_part(deviations: Deviations, parts: Mapping[str, Part]) -> dict[str, float]:
    """A name beats a pattern, which beats a unit. Of two patterns, the later one counts."""
    by_unit: dict[str, float] = {}
    by_pattern: dict[str, float] = {}
    by_name: dict[str, float] = {}
    for key, deviation in deviations.items():
        if key in parts:
            by_name[key] = deviation
        elif names := [name for name, part in parts.items() if part.unit == key]:
            by_unit |= dict.fromkeys(names, deviation)
        elif names := [name for name in parts if fnmatch.fnmatchcase(name, key)]:
            by_pattern |= dict.fromkeys(names, deviation)
        else:
            known = (f"{name} ({part.unit})" if part.unit else name for name, part in parts.items())
            raise UsageError(
                f"{key!r} matches no part of the observation. Its parts: {', '.join(known)}"
            )
    return by_unit | by_pattern | by_name
