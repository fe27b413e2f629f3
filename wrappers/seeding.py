"""Random numbers for wrappers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlmanip.wrappers.aliases import Seed

_NUMBERS_AHEAD = 1024  # per env

type GeneratorStates = list[Mapping[str, Any]]
type StreamState = tuple[np.ndarray, np.ndarray, GeneratorStates]


def own_generator(seed: Seed, purpose: str) -> np.random.Generator | None:
    """From a reset's seed or seeds: a generator whose numbers are not also the env's.

    None if there is no seed, as in `[None, None]`: the present stream then goes on.
    """
    seeds = [int(each) for each in np.ravel(np.array(seed, object)) if each is not None]
    if not seeds:
        return None
    return np.random.default_rng(np.random.SeedSequence(seeds, spawn_key=list(purpose.encode())))


class EnvGenerators:
    """A generator for each env, so that an episode depends on its seed alone.

    A `mask` says which envs a call is about; None means all.
    """

    def __init__(self, num_envs: int, purpose: str):
        self._purpose = purpose
        self._generators = np.random.default_rng().spawn(num_envs)

    def __len__(self) -> int:
        return len(self._generators)

    def __getitem__(self, index: int) -> np.random.Generator:
        return self._generators[index]

    def ids(self, mask: np.ndarray | None) -> list[int]:
        return list(range(len(self))) if mask is None else np.flatnonzero(mask).tolist()

    def seed(self, seed: Seed, mask: np.ndarray | None) -> list[int]:
        """As a reset does: env `i` gets `seed + i` or `seed[i]`, and None changes nothing.

        Returns the envs that have got a new generator.
        """
        if seed is None:
            return []
        seeded = []
        for index in self.ids(mask):
            own_seed = int(seed) + index if isinstance(seed, int | np.integer) else seed[index]
            if generator := own_generator(own_seed, self._purpose):
                self._generators[index] = generator
                seeded.append(index)
        return seeded

    def get_state(self) -> GeneratorStates:
        return [generator.bit_generator.state for generator in self._generators]

    def set_state(self, state: GeneratorStates) -> None:
        for generator, saved in zip(self._generators, state, strict=True):
            generator.bit_generator.state = saved


class NormalStreams:
    """Rows of standard normal numbers for each env, drawn ahead so that a step needs no loop."""

    def __init__(self, num_envs: int, width: int, purpose: str):
        self._generators = EnvGenerators(num_envs, purpose)
        self._length = max(_NUMBERS_AHEAD // max(width, 1), 1)  # rows in a block
        self._blocks = np.zeros((num_envs, self._length, width), np.float32)
        self._used = np.full(num_envs, self._length)

    def seed(self, seed: Seed, mask: np.ndarray | None) -> None:
        self._used[self._generators.seed(seed, mask)] = self._length

    def draw(self, mask: np.ndarray | None) -> np.ndarray:
        """The next row of each env in `mask`."""
        ids = np.arange(len(self._used)) if mask is None else np.flatnonzero(mask)
        spent = ids[self._used[ids] == self._length]
        for index in spent.tolist():
            self._generators[index].standard_normal(dtype=np.float32, out=self._blocks[index])
        self._used[spent] = 0
        rows = self._blocks[ids, self._used[ids]]
        self._used[ids] += 1
        return rows

    def get_state(self) -> StreamState:
        return self._blocks, self._used, self._generators.get_state()

    def set_state(self, state: StreamState) -> None:
        self._blocks, self._used, generators = state
        self._generators.set_state(generators)
