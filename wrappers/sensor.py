"""A slow and noisy sensor between any env and its agent."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rlmanip.envs.validation import check_integer, check_number
from rlmanip.wrappers.base import Rule, own_generator
from rlmanip.wrappers.layers import AnyEnv, single_space


class Delayed(Rule):
    """Observations arrive late and noisy. Rewards, endings, infos and a desired goal do not.

    Args:
        delay: in steps. Until then, an episode's first reading is repeated.
        noise: the standard deviation of Gaussian noise on each real-valued entry, in that entry's
            units. The result is clipped to the observation space.
    """

    def __init__(self, env: AnyEnv, delay: int = 3, noise: float = 0.0):
        super().__init__(env, delay=delay, noise=noise)
        check_integer("delay", delay, 0, 1000)
        check_number("noise", noise, 0, 1e6)
        self.sensor = Sensor(single_space(env, "observation"), delay, noise)

    def _seed(self, seed: Any) -> None:
        if seed is not None:
            self.sensor.rng = own_generator(seed, "sensor")


class Sensor:
    """A queue of readings for each array of an observation, single or batched."""

    def __init__(self, space: spaces.Space, delay: int, noise: float):
        self.rng = np.random.default_rng()
        self._queues: dict[str, np.ndarray] = {}  # oldest first
        self._space, self._delay, self._noise = space, delay, noise

    def read(self, observation: Any) -> Any:
        """Queue this step's observation, and return the one that has arrived."""

        def push(queue: np.ndarray, reading: np.ndarray) -> None:
            queue[:-1], queue[-1] = queue[1:], reading

        return self._each(push, self._space, observation, "")

    def restart(self, observation: Any, mask: Any) -> Any:
        """Forget the past of the envs in `mask`, and return what every env now reads."""

        def fill(queue: np.ndarray, reading: np.ndarray) -> None:
            np.copyto(queue.T, reading.T[..., None], where=np.array(mask)[..., None])

        return self._each(fill, self._space, observation, "")

    def get_state(self) -> tuple[Any, ...]:
        return self._queues, self.rng.bit_generator.state

    def set_state(self, state: tuple[Any, ...]) -> None:
        self._queues, self.rng.bit_generator.state = state

    def _each(self, update: Callable[..., None], space: Any, value: Any, path: str) -> Any:
        if isinstance(space, spaces.Dict):
            return {
                key: self._each(update, space[key], value[key], f"{path}/{key}") for key in space
            }
        if isinstance(space, spaces.Tuple):
            parts = enumerate(zip(space, value, strict=True))
            return tuple(self._each(update, *part, f"{path}/{index}") for index, part in parts)
        if path == "/desired_goal":
            return value
        reading = np.asarray(value, space.dtype if space.shape is not None else object)
        if self._noise and reading.dtype.kind == "f":
            noisy = reading + self._noise * self.rng.standard_normal(reading.shape)
            reading = np.clip(noisy, space.low, space.high).astype(space.dtype)
        if path not in self._queues:
            self._queues[path] = np.array([reading] * (self._delay + 1))
        update(self._queues[path], reading)
        return self._queues[path][:1].copy()[0]
