"""Reward rules. Each is a pure function of the two goals and `info`, and at most 0."""

import functools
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
from rlmanip.wrappers.base import GoalWrapper
from rlmanip.wrappers.infos import InfoBatch
from rlmanip.wrappers.layers import AnyEnv, outermost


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

    Stages that a task lacks are left out.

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
        reach: float = 2.0,
        grasp: float = 0.5,
        move: float = 2.0,
        finish: float = 1.0,
    ):
        weights = {"reach": reach, "grasp": grasp, "move": move, "finish": finish}
        super().__init__(env, **weights)
        for name, weight in weights.items():
            check_number(name, weight, 0, 1e6)
        self._task, self._weights = self._task_env().task, weights
        if not move + finish:
            raise ValueError("move or finish needs a positive weight, or the goal would not count")

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        achieved, goal = np.asarray(achieved_goal, np.float64), np.asarray(desired_goal, np.float64)
        undone = {"finish": goal_distance(achieved, goal) > self._task.tolerance}
        undone |= self._task.stages(achieved, goal, functools.partial(_column, info))
        cost: Any = sum(self._weights[stage] * share for stage, share in undone.items())
        return -cost / sum(self._weights[stage] for stage in undone)


def _column(info: Any, key: str) -> np.ndarray:
    """One entry of an info, of a vector env's info, or of a sequence of infos."""
    try:
        has_columns = isinstance(info, Mapping | InfoBatch)
        values = info[key] if has_columns else [each[key] for each in info]
    except (KeyError, TypeError):
        raise ValueError(
            f"a staged reward needs info[{key!r}] from the step that it scores. With "
            "Stable-Baselines3's HER, pass replay_buffer_kwargs=dict(copy_info_dict=True)."
        ) from None
    return np.asarray(values, np.float64)
