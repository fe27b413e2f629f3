"""What every wrapper shares, whether it wraps a single or a vector env."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from rlmanip.envs.base import TaskEnv
from rlmanip.wrappers.layers import AnyEnv, check_goal_env, outermost, reward_bounds, reward_for


class Rule(RecordConstructorArgs):
    """A wrapper's logic, to be mixed into its single and its vector form."""

    env: Any
    _wraps_vector_envs: ClassVar[bool]

    def __init__(self, env: AnyEnv, **arguments: Any):
        if isinstance(env, VectorEnv) != self._wraps_vector_envs:
            home = "rlmanip.wrappers" if self._wraps_vector_envs else "rlmanip.wrappers.vector"
            raise ValueError(f"wrap this kind of env in {home}.{type(self).__name__} instead")
        RecordConstructorArgs.__init__(self, **arguments)
        super(RecordConstructorArgs, self).__init__(env)  # type: ignore[call-arg]

    def get_wrapper_state(self) -> Any:
        """This wrapper's own part of `rlmanip.get_state`. Its arrays need not be copies."""

    def set_wrapper_state(self, state: Any) -> None:
        pass

    def _set_space(self, kind: str, space: Space) -> None:
        """Replace one env's "observation" or "action" space."""
        if self._wraps_vector_envs:
            setattr(self, f"single_{kind}_space", space)
            space = batch_space(space, self.env.num_envs)
        setattr(self, f"{kind}_space", space)


class GoalWrapper(Rule):
    """Checks the wrapped env, and passes its goal interface on, which Gymnasium does not do."""

    _needs_to_observe_both_goals = False

    def __init__(self, env: AnyEnv, **arguments: Any):
        super().__init__(env, **arguments)
        check_goal_env(env, type(self).__name__, not self._needs_to_observe_both_goals)

    @property
    def reward_bounds(self) -> tuple[float, float]:
        return reward_bounds(self.env)

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> np.ndarray:
        return reward_for(self.env, achieved_goal, desired_goal, info)

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
        return self._inner_rule("compute_terminated")(achieved_goal, desired_goal, info)

    def compute_truncated(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
        return self._inner_rule("compute_truncated")(achieved_goal, desired_goal, info)

    def _inner_rule(self, name: str) -> Callable[..., Any]:
        rule = outermost(self.env, name)
        if rule is None:
            raise NotImplementedError(f"{self.env.unwrapped} has no {name}")
        return rule

    def _task_env(self) -> TaskEnv:
        if not isinstance(self.env.unwrapped, TaskEnv):
            raise ValueError(
                f"{type(self).__name__} needs an RLManip env, not {self.env.unwrapped}. With sync "
                "or async vectorisation, wrap each single env instead."
            )
        return self.env.unwrapped


def own_generator(seed: Any, purpose: str) -> np.random.Generator | None:
    """From a reset's seed or seeds: a generator whose numbers are not also the env's.

    None if there is no seed, as in `[None, None]`: the present stream then goes on.
    """
    seeds = [int(each) for each in np.ravel(np.array(seed, object)) if each is not None]
    if not seeds:
        return None
    return np.random.default_rng(np.random.SeedSequence(seeds, spawn_key=list(purpose.encode())))
