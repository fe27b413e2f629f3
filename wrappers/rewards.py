"""Reward rules. Each is a pure function of the two goals and `info`, and at most 0."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlmanip.envs.goals import (
    DENSE_BOUNDS,
    SPARSE_BOUNDS,
    dense_reward,
    goal_distance,
    sparse_reward,
)
from rlmanip.envs.validation import check_number
from rlmanip.wrappers.base import AnyEnv, GoalWrapper, outermost

_FAR_FROM_OBJECT = 0.15  # m


class Sparse(GoalWrapper):
    """0 within `tolerance` of the goal and -1 elsewhere, on any goal env.

    Args:
        tolerance: a Euclidean distance; by default the env's `tolerance` or `distance_threshold`.
    """

    reward_bounds = SPARSE_BOUNDS

    def __init__(self, env: AnyEnv, tolerance: float | None = None):
        super().__init__(env, tolerance=tolerance)
        if tolerance is None:
            tolerance = outermost(env, "tolerance") or outermost(env, "distance_threshold")
        if tolerance is None:
            raise ValueError("this env does not state its tolerance: pass SparseReward tolerance=")
        check_number("tolerance", tolerance, 0, np.inf)
        self._tolerance = float(tolerance)

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        return sparse_reward(goal_distance(achieved_goal, desired_goal), self._tolerance)


class Dense(GoalWrapper):
    """Minus the Euclidean distance to the goal, on any goal env."""

    reward_bounds = DENSE_BOUNDS

    def __init__(self, env: AnyEnv):
        super().__init__(env)

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        return dense_reward(goal_distance(achieved_goal, desired_goal))


class Staged(GoalWrapper):
    """Minus the weighted share of the task's stages that is still undone: between -1 and 0.

    Stages that a task lacks are left out; `features` names the `info` entries that are read.

    Args:
        reach: weight of the gripper's distance from the object.
        grasp: weight of not holding the object.
        move: weight of the object's distance from the goal (for a valve, of the turn left).
        finish: weight of not being within the tolerance.
    """

    reward_bounds = (-1.0, 0.0)

    def __init__(
        self,
        env: AnyEnv,
        reach: float = 1.0,
        grasp: float = 0.5,
        move: float = 2.0,
        finish: float = 0.5,
    ):
        weights = {"reach": reach, "grasp": grasp, "move": move, "finish": finish}
        super().__init__(env, **weights)
        for name, weight in weights.items():
            check_number(name, weight, 0, 1e6)
        task_env = self._task_env()
        self._tolerance, self._goal_scale = task_env.tolerance, task_env.task.goal_scale
        offered = task_env.batch.observe()[1]
        self.features = [key for key in ("reach_distance", "is_grasped", "coast") if key in offered]
        reach *= "reach_distance" in offered
        grasp *= "is_grasped" in offered
        total = reach + grasp + move + finish
        if not total:
            raise ValueError("at least one of this task's stages needs a positive weight")
        self._reach, self._grasp = reach / total, grasp / total
        self._move, self._finish = move / total, finish / total

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        features = {key: _column(info, key) for key in self.features}
        # A sliding object is judged by where it will stop.
        distance = goal_distance(np.add(achieved_goal, features.get("coast", 0)), desired_goal)
        cost = self._move * _saturate(distance / self._goal_scale)
        cost = cost + self._finish * (distance > self._tolerance)
        if self._reach:
            cost = cost + self._reach * _saturate(features["reach_distance"] / _FAR_FROM_OBJECT)
        if self._grasp:
            cost = cost + self._grasp * (1 - features["is_grasped"])
        return -cost


def _saturate(x: np.ndarray) -> np.ndarray:
    """Rises from 0 towards 1, and never goes flat."""
    return x / (1 + x)


def _column(info: Any, key: str) -> np.ndarray:
    """One entry of an info, of a vector env's info, or of a sequence of infos."""
    try:
        values = info[key] if isinstance(info, Mapping) else [each[key] for each in info]
    except (KeyError, TypeError):
        raise ValueError(
            f"a staged reward needs info[{key!r}] from the step that it scores. With "
            "Stable-Baselines3's HER, pass replay_buffer_kwargs=dict(copy_info_dict=True)."
        ) from None
    return np.asarray(values, np.float64)
