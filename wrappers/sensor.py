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
        num_envs = self.env.num_envs if self._wraps_vector_envs else 1
        self.sensor = Sensor(single_space(env, "observation"), delay, noise, num_envs)

    @property
    def delay(self) -> int:
        return self.sensor._delay

    @property
    def noise(self) -> float:
        return self.sensor._noise

    def get_wrapper_state(self) -> Any:
        return self.sensor.get_state()

    def set_wrapper_state(self, state: Any) -> None:
        self.sensor.set_state(state)


class Sensor:
    """A queue of readings for each array of an observation, single or batched.

    Each env draws its own noise, so that an episode depends on its seed alone. A `mask` says which
    envs a call is about; True means all.
    """

    def __init__(self, space: spaces.Space, delay: int, noise: float, num_envs: int):
        self._generators = np.random.default_rng().spawn(num_envs)
        self._queues: dict[str, np.ndarray] = {}  # oldest first
        self._space, self._delay, self._noise = space, delay, noise

    def seed(self, seed: Any, mask: Any = True) -> None:
        """As a reset does: env `i` gets `seed + i` or `seed[i]`, and None changes nothing."""
        if seed is None:
            return
        for index in self._ids(mask):
            own = seed[index] if np.ndim(seed) else int(seed) + index
            self._generators[index] = own_generator(own, "sensor") or self._generators[index]

    def read(self, observation: Any, mask: Any = True) -> Any:
        """Queue this step's observation, and return the one that has arrived."""

        def push(queue: np.ndarray, reading: np.ndarray) -> None:
            queue[:-1], queue[-1] = queue[1:], reading

        return self._each(push, mask, self._space, observation, "")

    def restart(self, observation: Any, mask: Any = True) -> Any:
        """Forget the past of the envs in `mask`, and return what every env now reads."""

        def fill(queue: np.ndarray, reading: np.ndarray) -> None:
            np.copyto(queue.T, reading.T[..., None], where=np.array(mask)[..., None])

        return self._each(fill, mask, self._space, observation, "")

    def get_state(self) -> tuple[Any, ...]:
        return self._queues, [generator.bit_generator.state for generator in self._generators]

    def set_state(self, state: tuple[Any, ...]) -> None:
        self._queues, positions = state
        for generator, position in zip(self._generators, positions, strict=True):
            generator.bit_generator.state = position

    def _each(
        self, update: Callable[..., None], mask: Any, space: Any, value: Any, path: str
    ) -> Any:
        if isinstance(space, spaces.Dict):
            return {
                key: self._each(update, mask, space[key], value[key], f"{path}/{key}")
                for key in space
            }
        if isinstance(space, spaces.Tuple):
            parts = enumerate(zip(space, value, strict=True))
            return tuple(self._each(update, mask, *part, f"{path}/{i}") for i, part in parts)
        if path == "/desired_goal":
            return value
        reading = np.asarray(value, space.dtype if space.shape is not None else object)
        if self._noise and reading.dtype.kind == "f":
            noisy = reading + self._noise * self._draw(reading.shape, mask)
            reading = np.clip(noisy, space.low, space.high).astype(space.dtype)
        if path not in self._queues:
            self._queues[path] = np.array([reading] * (self._delay + 1))
        update(self._queues[path], reading)
        return self._queues[path][:1].copy()[0]

    def _draw(self, shape: tuple[int, ...], mask: Any) -> np.ndarray:
        noise = np.zeros(shape)
        rows = noise.reshape(len(self._generators), -1)
        for index in self._ids(mask):
            self._generators[index].standard_normal(out=rows[index])
        return noise

    def _ids(self, mask: Any) -> Any:
        return range(len(self._generators)) if mask is True else np.flatnonzero(mask).tolist()
