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
from rlmanip.envs.validation import check_names, check_number
from rlmanip.wrappers.base import GoalWrapper
from rlmanip.wrappers.infos import SUCCESS_KEYS, InfoBatch
from rlmanip.wrappers.layers import AnyEnv, layers


class Reward(GoalWrapper):
    """A rule that replaces the env's reward."""

    def _check_ending(self, reward: Any, terminated: Any, info: Mapping[str, Any]) -> None:
        """Called for a step at which some episode has terminated."""


class Sparse(Reward):
    """0 within `tolerance` of the goal and -1 elsewhere, on any goal env.

    Args:
        tolerance: a Euclidean distance; by default the env's `tolerance` or `distance_threshold`.
    """

    reward_bounds = SPARSE_BOUNDS

    def __init__(self, env: AnyEnv, tolerance: float | None = None):
        super().__init__(env, tolerance=tolerance)
        self._own_tolerance = tolerance
        # Looked up at each step, because the env's tolerance may be set later.
        stated = (
            (layer, name)
            for name in ("tolerance", "distance_threshold")
            for layer in layers(env)
            if getattr(layer, name, None)
        )
        self._stated_by = next(stated, None)
        check_number("tolerance", self._tolerance(), 0, np.inf)

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        return sparse_reward(goal_distance(achieved_goal, desired_goal) <= self._tolerance())

    def _tolerance(self) -> float:
        if self._stated_by is None:
            if self._own_tolerance is None:
                raise ValueError("this env does not state its tolerance: pass SparseReward one")
            return self._own_tolerance
        layer, name = self._stated_by
        of_env = getattr(layer, name)
        if self._own_tolerance in (None, of_env):
            return of_env
        if getattr(layer, "terminate_on_success", False):
            raise ValueError(
                f"this env ends its episodes within {of_env} of the goal, so SparseReward cannot "
                f"pay within {self._own_tolerance}: pass that tolerance to gymnasium.make instead"
            )
        return self._own_tolerance

    def _check_ending(self, reward: Any, terminated: Any, info: Mapping[str, Any]) -> None:
        """Another package's env may also end at its goal, and does not say so beforehand."""
        success = next((info[key] for key in SUCCESS_KEYS if key in info), False)
        if self._own_tolerance is not None and np.any(
            terminated & np.asarray(success, bool) & (reward < 0)
        ):
            raise ValueError(
                f"this env has ended an episode as a success, further than {self._own_tolerance} "
                "from the goal: give the env itself that tolerance, and SparseReward none"
            )


class Dense(Reward):
    """Minus the Euclidean distance to the goal, on any goal env."""

    reward_bounds = DENSE_BOUNDS

    def __init__(self, env: AnyEnv):
        super().__init__(env)

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        return dense_reward(goal_distance(achieved_goal, desired_goal))


class Staged(Reward):
    """Minus the weighted share of the task's stages that is still undone: between -1 and 0.

    Stages that a task lacks are left out.

    Args:
        reach: weight of the gripper's distance from the object.
        grasp: weight of not holding the object.
        move: weight of the object's distance from the goal (for a valve, of the turn left).
        finish: weight of not being within the tolerance.
        own_stages: weights of the stages that only your task has. Each is 1 by default.
    """

    reward_bounds = (-1.0, 0.0)

    def __init__(
        self,
        env: AnyEnv,
        reach: float = 2.0,
        grasp: float = 0.5,
        move: float = 2.0,
        finish: float = 1.0,
        **own_stages: float,
    ):
        weights = {"reach": reach, "grasp": grasp, "move": move, "finish": finish, **own_stages}
        super().__init__(env, **weights)
        for name, weight in weights.items():
            check_number(name, weight, 0, 1e6)
        self._core = self._task_env()
        observation, features = self._core.batch.observe()
        achieved = observation["achieved_goal"]
        stages = self._undone(achieved, achieved + 1, features)  # for their names
        check_names("stage", own_stages, stages)
        self._weights = dict.fromkeys(stages, 1.0) | weights
        if not any(self._weights[stage] for stage in stages.keys() - {"reach", "grasp"}):
            raise ValueError("move or finish needs a positive weight, or the goal would not count")

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        undone = self._undone(achieved_goal, desired_goal, info)
        cost: Any = sum(self._weights[stage] * share for stage, share in undone.items())
        return -cost / sum(self._weights[stage] for stage in undone)

    def _undone(self, achieved_goal: Any, desired_goal: Any, info: Any) -> dict[str, np.ndarray]:
        task = self._core.task
        achieved, goal = np.asarray(achieved_goal, np.float64), np.asarray(desired_goal, np.float64)
        finish = {"finish": goal_distance(achieved, goal) > task.tolerance}
        return finish | task.stages(achieved, goal, functools.partial(_column, info))


def _column(info: Any, key: str) -> np.ndarray:
    """One entry of an info, of a vector env's info, or of a sequence of infos."""
    try:
        has_columns = isinstance(info, Mapping | InfoBatch)
        values = info[key] if has_columns else [each[key] for each in info]
    except (KeyError, TypeError):
        raise ValueError(
            f"a staged reward needs info[{key!r}], from the task's stage_features. With "
            "Stable-Baselines3's HER, pass replay_buffer_kwargs=dict(copy_info_dict=True)."
        ) from None
    return np.asarray(values, np.float64)
