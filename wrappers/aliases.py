"""Names for what envs take and return."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

type AnyEnv = gymnasium.Env | gymnasium.vector.VectorEnv
type Seed = int | Sequence[int | None] | None  # a vector env also takes one for each env
type Options = dict[str, Any] | None
type Info = dict[str, Any]
type GoalObservation = Mapping[str, np.ndarray]

# As in Gymnasium, the wrapped env decides what an observation is.
type Reset = tuple[Any, Info]
type Step = tuple[Any, SupportsFloat, bool, bool, Info]
type VectorStep = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]

# What `compute_reward` takes: one step's info, a vector env's info, or a sequence of infos.
type Infos = Info | Sequence[Info] | np.ndarray | None
type GoalRule = Callable[[np.ndarray, np.ndarray, Infos], np.ndarray]
