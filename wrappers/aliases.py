"""Names for what envs take and return."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

AnyEnv = gymnasium.Env | gymnasium.vector.VectorEnv
Seed = int | Sequence[int | None] | None  # a vector env also takes one for each env
Options = dict[str, Any] | None
Info = dict[str, Any]
GoalObservation = Mapping[str, np.ndarray]

# As in Gymnasium, the wrapped env decides what an observation is.
Reset = tuple[Any, Info]
Step = tuple[Any, SupportsFloat, bool, bool, Info]
VectorStep = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]

# What `compute_reward` takes: one step's info, a vector env's info, or a sequence of infos.
Infos = Info | Sequence[Info] | np.ndarray | None
GoalRule = Callable[[np.ndarray, np.ndarray, Infos], np.ndarray]
