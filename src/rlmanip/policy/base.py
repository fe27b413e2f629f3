"""What every policy offers, however it is stored."""

import abc
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

FILE_NAME = "policy.safetensors"
METADATA_KEY = "rlmanip"

type Observation = Mapping[str, np.ndarray] | ArrayLike


class Setting(NamedTuple):
    """Where a policy was trained. `sensor` has the arguments of a `DelayedSensor`, if any."""

    env_id: str
    env_kwargs: dict
    sensor: dict | None = None


class Policy(abc.ABC):
    """A function from the env's observation, single or batched, to the deterministic action.

    Attributes:
        has_memory: whether it is recurrent, and so needs `reset` as each episode starts.
        num_states: how many numbered states it tells apart, if those are its inputs.
    """

    has_memory: bool
    num_states: int | None

    def __init__(self, setting: Setting):
        self.env_id, self.env_kwargs, self.sensor = setting
        self._memory: list[np.ndarray] = []  # each with a row per env

    @property
    def setting(self) -> Setting:
        return Setting(self.env_id, self.env_kwargs, self.sensor)

    def reset(self, mask: ArrayLike | None = None) -> None:
        """Forget the episode so far: in all envs, or in those of a boolean mask."""
        if mask is None:
            self._memory = []
        for part in self._memory:
            part[np.asarray(mask, bool)] = 0

    @abc.abstractmethod
    def __call__(self, observation: Observation) -> np.ndarray: ...

    @abc.abstractmethod
    def save(self, path: Path) -> None: ...

    def _batch_shape(self, given: np.ndarray, shape: tuple[int, ...]) -> tuple[int, ...]:
        batch_shape = given.shape[: given.ndim - len(shape)]
        if given.shape != batch_shape + shape:
            raise ValueError(
                f"this policy, trained on {self.env_id}, reads inputs of shape {shape}; "
                f"the observation gives {given.shape}"
            )
        return batch_shape
