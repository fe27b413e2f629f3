"""What every wrapper shares, whether it wraps a single or a vector env."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv

from rlmanip.envs.base import TaskEnv

AnyEnv = gymnasium.Env | VectorEnv
GOAL_KEYS = ("achieved_goal", "desired_goal")


def single_observation_space(env: AnyEnv) -> Any:
    return env.single_observation_space if isinstance(env, VectorEnv) else env.observation_space


def is_goal_space(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and all(key in space.spaces for key in GOAL_KEYS)


def outermost(env: Any, name: str) -> Any:
    """The attribute `name` of the outermost layer that has it, or None.

    Unlike `get_wrapper_attr`, this looks through vector wrappers and into vectorised envs.
    """
    if hasattr(env, name):
        return getattr(env, name)
    if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        return outermost(env.env, name)
    if hasattr(env, "call") and env.call("has_wrapper_attr", name)[0]:
        # Not `get_attr`: it calls what it finds.
        return env.call("get_wrapper_attr", name)[0]
    return None


class GoalWrapper(RecordConstructorArgs):
    """Checks the wrapped env, and passes its goal interface on, which Gymnasium does not do."""

    env: Any
    _wraps_vector_envs: ClassVar[bool]

    def __init__(self, env: AnyEnv, **arguments: Any):
        name = type(self).__name__
        if isinstance(env, VectorEnv) != self._wraps_vector_envs:
            home = "rlmanip.wrappers" if self._wraps_vector_envs else "rlmanip.wrappers.vector"
            raise ValueError(f"wrap this kind of env in {home}.{name} instead")
        if not is_goal_space(single_observation_space(env)):
            raise ValueError(
                f"{name} needs a goal env, whose observations are dicts with {GOAL_KEYS}; "
                f"this env observes {single_observation_space(env)}"
            )
        RecordConstructorArgs.__init__(self, **arguments)
        super(RecordConstructorArgs, self).__init__(env)  # type: ignore[call-arg]

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        return outermost(self.env, "compute_reward")(achieved_goal, desired_goal, info)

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
