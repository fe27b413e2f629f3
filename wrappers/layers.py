"""Looks through a stack of wrappers, single or vector, for the goal interface."""

import weakref
from collections.abc import Iterator
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces, vector, wrappers

from rlmanip.envs.base import TaskEnv
from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv, GoalObservation, GoalRule, Info, Infos

GOAL_KEYS = ("achieved_goal", "desired_goal")
TRUE_GOAL = "true_achieved_goal"  # the key in `info`, where the observed one has errors
_SCORING_ATTRIBUTES = ("tolerance", "distance_threshold", "reward_type", "terminate_on_success")
_REWARD_WRAPPERS = (
    gymnasium.RewardWrapper,
    vector.VectorRewardWrapper,
    wrappers.NormalizeReward,
    wrappers.vector.NormalizeReward,
)

_local_twins: weakref.WeakKeyDictionary[AnyEnv, gymnasium.Env] = weakref.WeakKeyDictionary()


def single_space(env: AnyEnv, kind: Literal["observation", "action"]) -> Any:
    """One env's space."""
    prefix = "single_" if isinstance(env, vector.VectorEnv) else ""
    return getattr(env, f"{prefix}{kind}_space")


def achieved_goal(observation: GoalObservation, info: Info) -> np.ndarray:
    """The one to score. Cameras and `SensorNoise` keep it from the agent, in `info`."""
    if TRUE_GOAL in info:
        return info[TRUE_GOAL]
    return (observation if "achieved_goal" in observation else info)["achieved_goal"]


def check_goal_env(env: AnyEnv, user: str, may_be_hidden: bool = False) -> None:
    """`may_be_hidden` allows an env with cameras, whose achieved goal is in `info`."""
    core = find_layer(env, TaskEnv)
    if may_be_hidden and core and core.task.cameras:
        return
    space = single_space(env, "observation")
    if not (isinstance(space, spaces.Dict) and all(key in space.spaces for key in GOAL_KEYS)):
        raise UsageError(
            f"{user} needs a goal env, whose observations are dicts with {GOAL_KEYS}; "
            f"this env observes {space}"
        )
    inner = single_space(innermost(env), "observation")
    if isinstance(inner, spaces.Dict) and "desired_goal" in inner.spaces:
        shape = space["desired_goal"].shape or ()
        own_shape = inner["desired_goal"].shape or ()
        if len(shape) > len(own_shape):
            raise UsageError(
                f"{user} needs one goal per observation, of shape {own_shape}, and gets {shape}: "
                "put it inside FrameStackObservation, or whichever wrapper stacks the goals"
            )


def layers(env: AnyEnv) -> Iterator[Any]:
    """From the outermost wrapper to the env. Inside sync or async vectorisation, the first env."""
    yield env
    if isinstance(env, gymnasium.Wrapper | vector.VectorWrapper):
        yield from layers(env.env)
    elif isinstance(env, vector.SyncVectorEnv):
        yield from layers(env.envs[0])
    elif isinstance(env, vector.AsyncVectorEnv):  # its envs are in other processes
        if env not in _local_twins:
            _local_twins[env] = _make_twin(env)
        yield from layers(_local_twins[env])


def innermost(env: AnyEnv) -> AnyEnv:
    """As `unwrapped`, but also through sync or async vectorisation."""
    return list(layers(env))[-1]


def find_layer[Layer](env: AnyEnv, kind: type[Layer]) -> Layer | None:
    """The outermost layer of that class."""
    return next((layer for layer in layers(env) if isinstance(layer, kind)), None)


def task_env(env: AnyEnv, user: str) -> TaskEnv:
    if not isinstance(env.unwrapped, TaskEnv):
        raise UsageError(
            f"{user} needs an RLManip env, not {env.unwrapped}. With sync or async vectorisation, "
            "wrap each single env instead."
        )
    return env.unwrapped


def _make_twin(envs: vector.AsyncVectorEnv) -> gymnasium.Env:
    """A local env that scores goals as the first worker's does, also after `set_attr`."""
    twin = envs.env_fns[0]()
    set_in_workers = envs.set_attr

    def catch_up() -> None:
        for name in filter(twin.has_wrapper_attr, _SCORING_ATTRIBUTES):
            value = envs.get_attr(name)[0]
            if not np.array_equal(value, twin.get_wrapper_attr(name)):
                twin.set_wrapper_attr(name, value)

    def set_attr(name: str, values: object) -> None:
        set_in_workers(name, values)
        catch_up()

    catch_up()
    vars(envs)["set_attr"] = set_attr
    return twin


def single_autoreset(env: AnyEnv) -> wrappers.Autoreset | None:
    """The layer that makes a single env's step after an episode's end a reset, if there is one."""
    return None if isinstance(env, vector.VectorEnv) else find_layer(env, wrappers.Autoreset)


def time_limit(env: AnyEnv) -> int | None:
    """The steps after which an episode is cut, if anything is known to cut it."""
    limits = []
    for layer in layers(env):
        if isinstance(layer, wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
        elif isinstance(layer, vector.VectorEnv):
            limits.append(getattr(layer, "max_episode_steps", -1))
    return min((limit for limit in limits if limit > 0), default=None)


def goal_rule(env: AnyEnv, name: Literal["compute_terminated", "compute_truncated"]) -> GoalRule:
    """That method of the outermost layer that has it. A goal env need not have either."""
    for layer in layers(env):
        if hasattr(layer, name):
            return getattr(layer, name)
    raise NotImplementedError(f"{env.unwrapped} has no {name}")


def reward_bounds(env: AnyEnv) -> tuple[float, float]:
    """As the outermost layer states them, unless a layer outside it changes the rewards."""
    for layer in layers(env):
        if hasattr(layer, "reward_bounds"):
            return layer.reward_bounds
        if hasattr(layer, "compute_reward") or isinstance(layer, _REWARD_WRAPPERS):
            break
    return -np.inf, np.inf


def reward_for(
    env: AnyEnv, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Infos = None
) -> np.ndarray:
    """What `env.step` would pay for these goals, through every wrapper that changes rewards."""
    outer_layers = []
    for layer in layers(env):
        if hasattr(layer, "compute_reward"):
            break
        outer_layers.append(layer)
    else:
        raise UsageError(f"{env} has no compute_reward, so its rewards cannot be recomputed")
    reward = layer.compute_reward(achieved_goal, desired_goal, info)
    for layer in reversed(outer_layers):
        if isinstance(layer, gymnasium.RewardWrapper):
            reward = np.vectorize(layer.reward, [float])(reward)
        elif isinstance(layer, vector.VectorRewardWrapper):
            reward = layer.rewards(np.array(reward, float, ndmin=1)).reshape(np.shape(reward))
        elif isinstance(layer, wrappers.NormalizeReward | wrappers.vector.NormalizeReward):
            raise UsageError("NormalizeReward's rewards depend on history and cannot be recomputed")
    return reward
