import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.goals import SPARSE_BOUNDS, goal_distance, sparse_reward
from rlmanip.envs.validation import check_number
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv, Info, Infos
from rlmanip.wrappers.base import GoalRewardWrapper
from rlmanip.wrappers.infos import SUCCESS_KEYS
from rlmanip.wrappers.layers import layers


class SparseReward(GoalRewardWrapper):
    """0 within `tolerance` of the goal and -1 elsewhere, on any goal env.

    Args:
        tolerance: a Euclidean distance; by default the env's `tolerance` or `distance_threshold`.
    """

    reward_bounds = SPARSE_BOUNDS

    def __init__(self, env: gymnasium.Env, tolerance: float | None = None):
        super().__init__(env, tolerance=tolerance)
        self._tolerance = Tolerance(env, tolerance)

    def compute_reward(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Infos = None
    ) -> np.ndarray:
        return sparse_reward(goal_distance(achieved_goal, desired_goal) <= self._tolerance.get())

    def _check_termination(self, reward: np.ndarray, terminated: ArrayLike, info: Info) -> None:
        self._tolerance.check_termination(reward, terminated, info)


class Tolerance:
    """The wrapper's own tolerance or else the env's, which may be set at any time."""

    def __init__(self, env: AnyEnv, own: float | None):
        self._own = own
        attributes = (
            (layer, name)
            for name in ("tolerance", "distance_threshold")
            for layer in layers(env)
            if getattr(layer, name, None)
        )
        self._attribute = next(attributes, None)
        check_number("tolerance", self.get(), 0, np.inf)

    def get(self) -> float:
        if self._attribute is None:
            if self._own is None:
                raise UsageError("this env does not state its tolerance: pass SparseReward one")
            return self._own
        layer, name = self._attribute
        of_env = getattr(layer, name)
        if self._own is None or self._own == of_env:
            return of_env
        if getattr(layer, "terminate_on_success", False):
            raise UsageError(
                f"this env ends its episodes within {of_env} of the goal, so SparseReward cannot "
                f"pay within {self._own}: pass that tolerance to gymnasium.make instead"
            )
        return self._own

    def check_termination(self, reward: np.ndarray, terminated: ArrayLike, info: Info) -> None:
        """Another package's env may also end at its goal, and does not say so beforehand."""
        success = next((info[key] for key in SUCCESS_KEYS if key in info), False)
        ended_in_success = np.logical_and(terminated, np.asarray(success, bool))
        if self._own is not None and np.any(ended_in_success & (reward < 0)):
            raise UsageError(
                f"this env has ended an episode as a success, further than {self._own} "
                "from the goal: give the env itself that tolerance, and SparseReward none"
            )
