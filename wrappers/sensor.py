"""A slow and noisy sensor between any env and its agent."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.core import ObsType

from rlmanip.envs.task import Arrays
from rlmanip.envs.validation import check_integer, check_number
from rlmanip.wrappers.aliases import Seed
from rlmanip.wrappers.seeding import EnvGenerators, GeneratorStates

type SensorState = tuple[Arrays, GeneratorStates]  # the queues, and each env's generator


class Sensor:
    """A `Channel` with a queue of readings for each array of an observation."""

    def __init__(self, space: spaces.Space, delay: int, noise: float, num_envs: int):
        check_integer("delay", delay, 0, 1000)
        check_number("noise", noise, 0, 1e6)
        self.delay = delay
        self.noise = noise
        self._space = space
        self._generators = EnvGenerators(num_envs, "sensor")
        self._queues: Arrays = {}  # by the array's path in the observation; oldest reading first

    def seed(self, seed: Seed, mask: np.ndarray | None = None) -> None:
        self._generators.seed(seed, mask)

    def read(self, observation: ObsType, mask: np.ndarray | None = None) -> ObsType:
        """Queue this step's observation, and return the one that has arrived."""
        return self._sense(observation, self._space, "", mask, is_start=False)

    def restart(self, observation: ObsType, mask: np.ndarray | None = None) -> ObsType:
        """Forget the past of the envs in `mask`, and return what every env now reads."""
        return self._sense(observation, self._space, "", mask, is_start=True)

    def report(self, observation: object) -> Arrays:
        return {}

    def get_state(self) -> SensorState:
        return self._queues, self._generators.get_state()

    def set_state(self, state: SensorState) -> None:
        self._queues, generators = state
        self._generators.set_state(generators)

    def _sense(
        self, value: Any, space: spaces.Space, path: str, mask: np.ndarray | None, is_start: bool
    ) -> Any:
        """The reading of the part of an observation at `path`, which is from `space`."""
        if isinstance(space, spaces.Dict):
            return {
                key: self._sense(value[key], part, f"{path}/{key}", mask, is_start)
                for key, part in space.items()
            }
        if isinstance(space, spaces.Tuple):
            return tuple(
                self._sense(value[index], part, f"{path}/{index}", mask, is_start)
                for index, part in enumerate(space)
            )
        if path == "/desired_goal":
            return value
        reading = np.asarray(value, space.dtype if space.shape is not None else object)
        if self.noise and reading.dtype.kind == "f" and isinstance(space, spaces.Box):
            noisy = reading + self.noise * self._standard_normal(reading.shape, mask)
            reading = np.clip(noisy, space.low, space.high).astype(space.dtype)
        if path not in self._queues:
            self._queues[path] = np.array([reading] * (self.delay + 1))
        queue = self._queues[path]
        if is_start:  # transposed, the envs' axis lines up with the mask
            where = True if mask is None else np.array(mask)[:, None]
            np.copyto(queue.T, reading.T[..., None], where=where)
        else:
            queue[:-1] = queue[1:]
            queue[-1] = reading
        return queue[:1].copy()[0]

    def _standard_normal(self, shape: tuple[int, ...], mask: np.ndarray | None) -> np.ndarray:
        noise = np.zeros(shape)
        rows = noise.reshape(len(self._generators), -1)
        for index in self._generators.ids(mask):
            self._generators[index].standard_normal(out=rows[index])
        return noise
