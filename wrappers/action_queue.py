"""Actions on their way from an agent to its envs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.core import ObsType
from numpy.typing import ArrayLike

from rlmanip.envs.task import Arrays
from rlmanip.envs.validation import as_floats, check_integer
from rlmanip.errors import UsageError
from rlmanip.wrappers.actions import cast
from rlmanip.wrappers.aliases import AnyEnv, Seed
from rlmanip.wrappers.layers import innermost, layers, single_space
from rlmanip.wrappers.layout import (
    VECTOR,
    by_key,
    check_layout_holds,
    observation_layout,
    with_entries,
)
from rlmanip.wrappers.seeding import EnvGenerators, GeneratorStates

MAX_DELAY = 1000  # steps

type Delay = int | Sequence[int]
type QueueState = tuple[np.ndarray, int, np.ndarray, np.ndarray, GeneratorStates]


def delay_range(delay: Delay) -> tuple[int, int]:
    """The shortest and the longest delay."""
    ends = np.array(delay, object).tolist()
    if not isinstance(ends, list):
        ends = [ends, ends]
    for end in ends:
        check_integer("delay", end, 0, MAX_DELAY)
    if len(ends) != 2 or ends[0] > ends[1]:
        raise UsageError(f"delay must be a number of steps or a pair (low, high), not {delay!r}")
    return int(ends[0]), int(ends[1])


class ActionQueue:
    """A `Channel` that also carries actions. Each env has a ring of its latest ones."""

    def __init__(self, env: AnyEnv, delay: Delay, num_envs: int):
        self._low, self._high = delay_range(delay)
        self._space = single_space(env, "action")
        self._last_action_part = observation_layout(env).get("last_action")
        self._check_fits(env)
        self._shape = env.action_space.shape
        self._neutral = np.clip(0, self._space.low, self._space.high)
        self._everyone = np.arange(num_envs)
        self._ring = np.zeros((num_envs, self._high + 1, *self._space.shape))
        self._slot = 0  # of the ring, for the next action
        self._last_sent = np.zeros((num_envs, *self._space.shape))
        self._delays = np.full(num_envs, self._low)
        self._generators = EnvGenerators(num_envs, "action delay")

    @property
    def delay(self) -> int | tuple[int, int]:
        return self._low if self._low == self._high else (self._low, self._high)

    def send(self, actions: ArrayLike) -> np.ndarray:
        """The actions that arrive now. Time moves only in `read`, as the env may refuse to step."""
        sent = as_floats("action", actions)
        if sent.shape != self._shape:
            raise ValueError(f"action must have shape {self._shape}, not {sent.shape}")
        if np.count_nonzero(np.isnan(sent)):  # the env would say so only steps later
            raise ValueError(f"action has a NaN at index {np.argwhere(np.isnan(sent))[0].tolist()}")
        self._ring[:, self._slot] = sent
        arriving = self._ring[self._everyone, self._slot - self._delays].reshape(sent.shape)
        given_type = np.asarray(actions).dtype  # kept, so that a delay of 0 rounds nothing
        return cast(arriving, given_type if given_type.kind == "f" else self._space.dtype)

    def seed(self, seed: Seed, mask: np.ndarray | None = None) -> None:
        self._generators.seed(seed, mask)

    def read(self, observation: ObsType, mask: np.ndarray | None = None) -> ObsType:
        self._last_sent = np.clip(self._ring[:, self._slot], self._space.low, self._space.high)
        self._slot = (self._slot + 1) % (self._high + 1)
        return self._with_last_sent(observation)

    def restart(self, observation: ObsType, mask: np.ndarray | None = None) -> ObsType:
        ids = self._generators.ids(mask)
        self._ring[ids] = self._neutral
        self._last_sent[ids] = 0
        if self._low < self._high:
            for index in ids:
                self._delays[index] = self._generators[index].integers(self._low, self._high + 1)
        return self._with_last_sent(observation)

    def report(self, observation: object) -> Arrays:
        return {"action_delay": self._delays}

    def get_state(self) -> QueueState:
        return self._ring, self._slot, self._last_sent, self._delays, self._generators.get_state()

    def set_state(self, state: QueueState) -> None:
        if state[0].shape != self._ring.shape:
            raise ValueError(f"this state is not from an ActionDelay of {self.delay}")
        self._ring, self._slot, self._last_sent, self._delays, generators = state
        self._generators.set_state(generators)

    def _with_last_sent(self, observation: Any) -> Any:
        if self._last_action_part is None:
            return observation
        vector = np.array(by_key(observation)[VECTOR])
        part = vector[..., self._last_action_part]
        part[...] = self._last_sent.reshape(part.shape)
        return with_entries(observation, {VECTOR: vector})

    def _check_fits(self, env: AnyEnv) -> None:
        if not isinstance(self._space, spaces.Box):
            raise UsageError(
                f"ActionDelay needs continuous actions, since none of {self._space} is known to "
                "do nothing. If a wrapper numbers the actions, put ActionDelay inside it"
            )
        if any(isinstance(getattr(layer, "channel", None), ActionQueue) for layer in layers(env)):
            raise UsageError("this env has an ActionDelay already: give that one the whole delay")
        if self._last_action_part is None:
            return
        check_layout_holds(env, "ActionDelay")
        if self._space != single_space(innermost(env), "action"):
            raise UsageError(
                "ActionDelay shows the last action in the env's own units: put it inside the "
                "wrapper that changes the actions"
            )
