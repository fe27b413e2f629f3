"""Checks that the reward which hindsight computes for a step is the one that the step paid."""

import functools
from typing import NamedTuple

import numpy as np

from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv, GoalRule
from rlmanip.wrappers.base import BaseWrapper
from rlmanip.wrappers.infos import InfoBatch
from rlmanip.wrappers.layers import check_goal_env, layers, reward_for
from rlmanip.wrappers.vector.base import BaseVectorWrapper

_ROUNDING = 1e-5  # an env may score a step in float64 and show its goals in float32
_PASSING_ON = (BaseWrapper.compute_reward, BaseVectorWrapper.compute_reward)


class PaidRewards(NamedTuple):
    """One step's rewards, with a row for each env that acted, and what they are computed from."""

    achieved_goal: np.ndarray
    desired_goal: np.ndarray
    info: InfoBatch
    reward: np.ndarray

    def check(self, env: AnyEnv) -> None:
        if not len(self.reward):
            return
        rule = functools.partial(reward_for, env)
        computed = for_each(rule, self.achieved_goal, self.desired_goal, self.info)
        is_wrong = np.abs(computed - self.reward) > _ROUNDING * (1 + np.abs(self.reward))
        if np.count_nonzero(is_wrong):
            raise UsageError(
                f"a step paid {self.reward[is_wrong][0]:g}, but compute_reward gives "
                f"{computed[is_wrong][0]:g} for it, so hindsight cannot score new goals. Give the "
                "wrapper that changes rewards a compute_reward, and put one that changes the "
                "observed goals, such as DelayedSensor, inside a reward wrapper"
            )


def check_scores_goals(env: AnyEnv) -> None:
    """RLManip's wrappers all have a `compute_reward`, but most only pass the question on."""
    check_goal_env(env, "hindsight")
    classes = [type(layer) for layer in layers(env) if hasattr(layer, "compute_reward")]
    if all(getattr(each, "compute_reward", None) in _PASSING_ON for each in classes):
        raise UsageError(f"hindsight needs a goal env with a compute_reward, and {env} has none")


def for_each(rule: GoalRule, achieved: np.ndarray, goal: np.ndarray, info: InfoBatch) -> np.ndarray:
    """One value per step. Some envs' rules give a single value even for a batch."""
    values = np.asarray(rule(achieved, goal, info))
    if values.shape == (len(goal),):
        return values
    return np.array([rule(*step) for step in zip(achieved, goal, info, strict=True)]).ravel()
