"""The two goal rewards. Envs and wrappers share them, so that they agree to the last bit."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.geometry import length

SPARSE_BOUNDS = (-1.0, 0.0)
DENSE_BOUNDS = (-np.inf, 0.0)
_ONE = np.array(1.0)  # NumPy takes an array faster than a float


def goal_distance(achieved_goal: ArrayLike, desired_goal: ArrayLike) -> np.ndarray:
    """Euclidean distance over the last axis, in float64 whatever the goals' type."""
    achieved, desired = np.asarray(achieved_goal), np.asarray(desired_goal)
    if not achieved.ndim or achieved.shape[-1:] != desired.shape[-1:]:
        raise ValueError(
            f"goals must be vectors of one size, not of shapes {achieved.shape} and {desired.shape}"
        )
    return distance_between(achieved, desired)


def distance_between(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """`goal_distance` without its checks, for the env's own arrays."""
    # NumPy is slow along a short last axis. Under 8 entries, it sums alike in either order.
    order: Literal["F", "C"] = "F" if achieved.shape[-1] < 8 else "C"
    return length(np.subtract(achieved, desired, dtype=np.float64, order=order))


def sparse_reward(is_at_goal: np.ndarray) -> np.ndarray:
    """0 at the goal and -1 elsewhere."""
    return is_at_goal - _ONE


def dense_reward(distance: np.ndarray) -> np.ndarray:
    return -distance
