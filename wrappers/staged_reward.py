import functools
import typing
from collections.abc import Mapping

import gymnasium
import numpy as np

from rlmanip.envs.goals import goal_distance
from rlmanip.envs.task import Arrays
from rlmanip.envs.validation import check_names, check_number
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv, Infos
from rlmanip.wrappers.base import GoalRewardWrapper
from rlmanip.wrappers.infos import InfoBatch
from rlmanip.wrappers.layers import task_env


class StagedReward(GoalRewardWrapper):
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
        env: gymnasium.Env,
        reach: float = 2.0,
        grasp: float = 0.5,
        move: float = 2.0,
        finish: float = 1.0,
        **own_stages: float,
    ):
        weights = dict(reach=reach, grasp=grasp, move=move, finish=finish, **own_stages)
        super().__init__(env, **weights)
        self._stages = WeightedStages(env, weights)

    def compute_reward(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Infos = None
    ) -> np.ndarray:
        return self._stages.reward(achieved_goal, desired_goal, info)


class WeightedStages:
    """The staged reward, as a pure function of the two goals and `info`."""

    def __init__(self, env: AnyEnv, weights: dict[str, float]):
        for name, weight in weights.items():
            check_number(name, weight, 0, 1e6)
        self._core = task_env(env, "StagedReward")
        observation, features = self._core.batch.observe()
        achieved = observation["achieved_goal"]
        stages = self._undone(achieved, achieved + 1, features).keys()
        check_names("stage", weights.keys() - {"reach", "grasp", "move", "finish"}, stages)
        self._weights = dict.fromkeys(stages, 1.0) | weights
        if not any(self._weights[stage] for stage in stages - {"reach", "grasp"}):
            raise UsageError("move or finish needs a positive weight, or the goal would not count")

    def reward(self, achieved: np.ndarray, goal: np.ndarray, info: Infos) -> np.ndarray:
        undone = self._undone(achieved, goal, info)
        cost = sum(self._weights[stage] * share for stage, share in undone.items())
        total_weight = sum(self._weights[stage] for stage in undone)
        return typing.cast(np.ndarray, -cost / total_weight)

    def _undone(self, achieved: np.ndarray, goal: np.ndarray, info: Infos) -> Arrays:
        task = self._core.task
        achieved = np.asarray(achieved, np.float64)
        goal = np.asarray(goal, np.float64)
        finish = {"finish": goal_distance(achieved, goal) > task.tolerance}
        return finish | task.stages(achieved, goal, functools.partial(_feature, info))


def _feature(info: Infos, key: str) -> np.ndarray:
    try:
        if isinstance(info, Mapping | InfoBatch):
            return np.asarray(info[key], np.float64)
        return np.asarray([each[key] for each in info], np.float64)  # type: ignore[union-attr]
    except KeyError, TypeError:
        raise UsageError(
            f"a staged reward needs info[{key!r}], from the task's stage_features. With "
            "Stable-Baselines3's HER, pass replay_buffer_kwargs=dict(copy_info_dict=True)."
        ) from None
