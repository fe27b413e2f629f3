"""What every wrapper shares, whether it wraps a single or a vector env."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv

from rlmanip.envs.base import TaskEnv
from rlmanip.wrappers.layers import AnyEnv, check_goal_env, outermost, reward_for


class GoalWrapper(RecordConstructorArgs):
    """Checks the wrapped env, and passes its goal interface on, which Gymnasium does not do."""

    env: Any
    _wraps_vector_envs: ClassVar[bool]

    def __init__(self, env: AnyEnv, **arguments: Any):
        name = type(self).__name__
        if isinstance(env, VectorEnv) != self._wraps_vector_envs:
            home = "rlmanip.wrappers" if self._wraps_vector_envs else "rlmanip.wrappers.vector"
            raise ValueError(f"wrap this kind of env in {home}.{name} instead")
        check_goal_env(env, name)
        RecordConstructorArgs.__init__(self, **arguments)
        super(RecordConstructorArgs, self).__init__(env)  # type: ignore[call-arg]

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        return reward_for(self.env, achieved_goal, desired_goal, info)

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
        return outermost(self.env, "compute_terminated")(achieved_goal, desired_goal, info)

    def compute_truncated(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
        return outermost(self.env, "compute_truncated")(achieved_goal, desired_goal, info)

    def _task_env(self) -> TaskEnv:
        if not isinstance(self.env.unwrapped, TaskEnv):
            raise ValueError(
                f"{type(self).__name__} needs an RLManip env, not {self.env.unwrapped}. With sync "
                "or async vectorisation, wrap each single env instead."
            )
        return self.env.unwrapped
