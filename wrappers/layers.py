"""Looks through a stack of wrappers, single or vector, for the goal interface."""

import weakref
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, vector, wrappers

AnyEnv = gymnasium.Env | vector.VectorEnv
GOAL_KEYS = ("achieved_goal", "desired_goal")
_SCORING_ATTRIBUTES = ("tolerance", "distance_threshold", "reward_type", "terminate_on_success")
_REWARD_WRAPPERS = (
    gymnasium.RewardWrapper,
    vector.VectorRewardWrapper,
    wrappers.NormalizeReward,
    wrappers.vector.NormalizeReward,
)

_local_twins: weakref.WeakKeyDictionary[Any, gymnasium.Env] = weakref.WeakKeyDictionary()


def single_space(env: AnyEnv, kind: str) -> Any:
    """One env's "observation" or "action" space."""
    prefix = "single_" if isinstance(env, vector.VectorEnv) else ""
    return getattr(env, f"{prefix}{kind}_space")


def achieved_goal(observation: Any, info: Any) -> Any:
    """An env with cameras keeps it from the agent, in `info`."""
    return (observation if "achieved_goal" in observation else info)["achieved_goal"]


def check_goal_env(env: AnyEnv, user: str, may_be_hidden: bool = False) -> None:
    space = single_space(env, "observation")
    if may_be_hidden and getattr(outermost(env, "task"), "cameras", None):
        return
    if not (isinstance(space, spaces.Dict) and all(key in space.spaces for key in GOAL_KEYS)):
        raise ValueError(
            f"{user} needs a goal env, whose observations are dicts with {GOAL_KEYS}; "
            f"this env observes {space}"
        )
    inner = single_space(list(layers(env))[-1], "observation")
    if isinstance(inner, spaces.Dict) and "desired_goal" in inner.spaces:
        shape, own_shape = space["desired_goal"].shape or (), inner["desired_goal"].shape or ()
        if len(shape) > len(own_shape):
            raise ValueError(
                f"{user} needs one goal per observation, of shape {own_shape}, and gets {shape}: "
                "put it inside FrameStackObservation, or whichever wrapper stacks the goals"
            )


def layers(env: Any) -> Iterator[Any]:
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


def _make_twin(envs: vector.AsyncVectorEnv) -> gymnasium.Env:
    """A local env that scores goals as the first worker's does, also after `set_attr`."""
    twin, set_in_workers = envs.env_fns[0](), envs.set_attr

    def catch_up() -> None:
        for name in filter(twin.has_wrapper_attr, _SCORING_ATTRIBUTES):
            value = envs.get_attr(name)[0]
            if not np.array_equal(value, twin.get_wrapper_attr(name)):
                twin.set_wrapper_attr(name, value)

    def set_attr(name: str, values: Any) -> None:
        set_in_workers(name, values)
        catch_up()

    catch_up()
    vars(envs)["set_attr"] = set_attr
    return twin


def single_autoreset(env: AnyEnv) -> wrappers.Autoreset | None:
    """The layer that makes a single env's step after an episode's end a reset, if there is one."""
    if isinstance(env, vector.VectorEnv):
        return None
    return next((layer for layer in layers(env) if isinstance(layer, wrappers.Autoreset)), None)


def time_limit(env: AnyEnv) -> int | None:
    """The steps after which an episode is cut, if anything is known to cut it."""
    limits = []
    for layer in layers(env):
        if isinstance(layer, wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
        elif isinstance(layer, vector.VectorEnv):
            limits.append(getattr(layer, "max_episode_steps", -1))
    return min((limit for limit in limits if limit > 0), default=None)


def outermost(env: Any, name: str) -> Any:
    """The attribute `name` of the outermost layer that has it, or None."""
    return next((getattr(layer, name) for layer in layers(env) if hasattr(layer, name)), None)


def reward_bounds(env: AnyEnv) -> tuple[float, float]:
    """As the outermost layer states them, unless a layer outside it changes the rewards."""
    for layer in layers(env):
        if hasattr(layer, "reward_bounds"):
            return layer.reward_bounds
        if hasattr(layer, "compute_reward") or isinstance(layer, _REWARD_WRAPPERS):
            break
    return -np.inf, np.inf


def reward_for(env: Any, achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
    """What `env.step` would pay for these goals, through every wrapper that changes rewards."""
    passed = []
    for layer in layers(env):
        if hasattr(layer, "compute_reward"):
            break
        passed.append(layer)
    else:
        raise ValueError(f"{env} has no compute_reward, so its rewards cannot be recomputed")
    reward = layer.compute_reward(achieved_goal, desired_goal, info)
    for layer in reversed(passed):
        if isinstance(layer, gymnasium.RewardWrapper):
            reward = np.vectorize(layer.reward, [float])(reward)
        elif isinstance(layer, vector.VectorRewardWrapper):
            reward = layer.rewards(np.array(reward, float, ndmin=1)).reshape(np.shape(reward))
        elif isinstance(layer, wrappers.NormalizeReward | wrappers.vector.NormalizeReward):
            raise ValueError("NormalizeReward's rewards depend on history and cannot be recomputed")
    return reward
