"""Saves and restores an env together with its wrappers."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
from gymnasium import vector, wrappers

from rlmanip.wrappers.layers import AnyEnv

# These watch an episode and are no part of it, so an env may have them or not.
_ONLOOKERS = (
    wrappers.PassiveEnvChecker,
    wrappers.HumanRendering,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.vector.HumanRendering,
    wrappers.vector.RecordVideo,
)
_NOT_STATE = {"env", "envs", "env_fns", "spec", "cached_spec", "saved_kwargs", "metadata", "closed"}


class _Layer:
    """In a saved state, stands for an env or wrapper that some attribute refers to."""


def get_state(env: AnyEnv) -> dict[str, Any]:
    """All that `set_state` needs to go on from here bit for bit: the env's and its wrappers'.

    A wrapper's state is a copy of its attributes, unless it defines `get_wrapper_state()` and
    `set_wrapper_state(state)`. The result can be pickled, and restored any number of times.
    """
    layers = _stateful_layers(env)
    stand_ins = [_Layer() for _ in layers]
    swaps = dict(zip(map(id, layers), stand_ins, strict=True))
    return {
        "names": [_name(layer) for layer in layers],
        "stand_ins": stand_ins,
        "states": [_state_of(layer, swaps) for layer in layers],
    }


def set_state(env: AnyEnv, state: Mapping[str, Any]) -> None:
    """Restore `get_state` of this env, or of one with the same arguments and wrappers."""
    layers = _stateful_layers(env)
    if not isinstance(state, Mapping) or "stand_ins" not in state:
        raise ValueError("state must be a dict that rlmanip.get_state(env) returned")
    names = [_name(layer) for layer in layers]
    if state["names"] != names:
        raise ValueError(f"this state is from the layers {state['names']}, not {names}")
    swaps = dict(zip(map(id, state["stand_ins"]), layers, strict=True))
    # The env goes first: if it refuses the state, nothing has changed.
    for layer, saved in zip(layers, state["states"], strict=True):
        _restore(layer, copy.deepcopy(saved, swaps))
    for layer in _layers(env):
        # Its first look at a step needs to have seen a reset.
        if isinstance(layer, wrappers.PassiveEnvChecker) and not layer.checked_reset:
            layer.checked_reset = layer.checked_step = layer.checked_data_reuse = True


def _stateful_layers(env: AnyEnv) -> list[Any]:
    return [layer for layer in _layers(env) if not isinstance(layer, _ONLOOKERS)]


def _layers(env: AnyEnv) -> Iterator[Any]:
    """From the inside out."""
    if isinstance(env, gymnasium.Wrapper | vector.VectorWrapper):
        yield from _layers(env.env)
    elif isinstance(env, vector.SyncVectorEnv):
        for each in env.envs:
            yield from _layers(each)
    elif not (hasattr(env, "get_state") and hasattr(env, "set_state")):
        raise ValueError(
            f"{type(env).__name__} has no state to save: that needs an RLManip env in this "
            "process, or one with get_state() and set_state(state)"
        )
    yield env


def _name(layer: AnyEnv) -> str:
    return "env" if _is_simulation(layer) else type(layer).__name__


def _is_simulation(layer: AnyEnv) -> bool:
    return layer is layer.unwrapped and not isinstance(layer, vector.SyncVectorEnv)


def _state_of(layer: Any, swaps: dict[int, Any]) -> Any:
    if _is_simulation(layer):
        return layer.get_state()
    if hasattr(layer, "get_wrapper_state"):
        return copy.deepcopy(layer.get_wrapper_state(), swaps)
    settings = _NOT_STATE | set(getattr(layer, "_saved_kwargs", ()))
    state = {}
    for name, value in vars(layer).items():
        is_tool = callable(value) or isinstance(value, gymnasium.Space)
        if not is_tool and name.lstrip("_") not in settings:
            with contextlib.suppress(TypeError):  # an open file or a lock, which stays as it is
                state[name] = copy.deepcopy(value, swaps)
    return state


def _restore(layer: Any, state: Any) -> None:
    if _is_simulation(layer):
        layer.set_state(state)
    elif hasattr(layer, "set_wrapper_state"):
        layer.set_wrapper_state(state)
    else:
        vars(layer).update(state)
