"""Saves and restores an env together with its wrappers."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import vector, wrappers

from rlmanip.wrappers.aliases import AnyEnv

# These watch an episode and are no part of it, so an env may have them or not.
_MONITORS = (
    wrappers.PassiveEnvChecker,
    wrappers.HumanRendering,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.vector.HumanRendering,
    wrappers.vector.RecordVideo,
)
# What Gymnasium keeps in every wrapper, and in a sync vector env.
_WRAPPER_SETTINGS = {"env", "_cached_spec", "_saved_kwargs", "_metadata"}
_SYNC_ENV_SETTINGS = {"envs", "env_fns", "spec", "metadata", "closed"}


class _StandIn:
    """In a saved state, for a part of the env that some attribute refers to."""


def get_state(env: AnyEnv) -> dict[str, Any]:
    """All that `set_state` needs to go on from here bit for bit: the env's and its wrappers'.

    A wrapper's state is a copy of its attributes, unless it defines `get_wrapper_state()` and
    `set_wrapper_state(state)`. The result can be pickled, and restored any number of times.
    """
    layers = _stateful_layers(env)
    parts = _shared_parts(layers)
    stand_ins = [_StandIn() for _ in parts]
    memo = dict(zip(map(id, parts), stand_ins, strict=True))  # deepcopy swaps these
    return {
        "names": [_name(layer) for layer in layers],
        "stand_ins": stand_ins,
        "states": [_state_of(layer, memo) for layer in layers],
    }


def set_state(env: AnyEnv, state: Mapping[str, Any]) -> None:
    """Restore `get_state` of this env, or of one with the same arguments and wrappers."""
    layers = _stateful_layers(env)
    if not isinstance(state, Mapping) or "stand_ins" not in state:
        raise ValueError("state must be a dict that rlmanip.get_state(env) returned")
    names = [_name(layer) for layer in layers]
    if state["names"] != names:
        raise ValueError(f"this state is from the layers {state['names']}, not {names}")
    memo = dict(zip(map(id, state["stand_ins"]), _shared_parts(layers), strict=True))
    # The env goes first: if it refuses the state, nothing has changed.
    for layer, saved in zip(layers, state["states"], strict=True):
        _restore(layer, copy.deepcopy(saved, memo))
    for layer in _layers(env):
        # Its first look at a step needs to have seen a reset.
        if isinstance(layer, wrappers.PassiveEnvChecker) and not layer.checked_reset:
            layer.checked_reset = layer.checked_step = layer.checked_data_reuse = True


def _stateful_layers(env: AnyEnv) -> list[AnyEnv]:
    return [layer for layer in _layers(env) if not isinstance(layer, _MONITORS)]


def _layers(env: AnyEnv) -> Iterator[AnyEnv]:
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


def _shared_parts(layers: list[AnyEnv]) -> list[object]:
    return [*layers, *(layer.np_random for layer in layers if _is_simulation(layer))]


def _name(layer: AnyEnv) -> str:
    return "env" if _is_simulation(layer) else type(layer).__name__


def _is_simulation(layer: AnyEnv) -> bool:
    return layer is layer.unwrapped and not isinstance(layer, vector.SyncVectorEnv)


def _state_of(layer: Any, memo: dict[int, Any]) -> object:
    if _is_simulation(layer):
        return layer.get_state()
    if hasattr(layer, "get_wrapper_state"):
        return copy.deepcopy(layer.get_wrapper_state(), memo)
    values = {}
    for name in vars(layer).keys() - _settings_of(layer):
        if not _is_left_out(vars(layer)[name]):
            with contextlib.suppress(TypeError):  # an open file or a lock, which stays as it is
                values[name] = copy.deepcopy(vars(layer)[name], memo)
    return {"names": list(vars(layer)), "values": values}


def _settings_of(layer: AnyEnv) -> set[str]:
    """The attributes that say what a layer is. Gymnasium's own never change their arguments."""
    if isinstance(layer, vector.SyncVectorEnv):
        return _SYNC_ENV_SETTINGS
    is_gymnasiums = type(layer).__module__.startswith("gymnasium.")
    arguments = getattr(layer, "_saved_kwargs", ()) if is_gymnasiums else ()
    return _WRAPPER_SETTINGS | {prefix + name for name in arguments for prefix in ("", "_")}


def _is_left_out(value: object) -> bool:
    is_function = inspect.isroutine(value) or isinstance(value, type | functools.partial | np.ufunc)
    is_network = hasattr(value, "state_dict")
    return is_function or is_network or isinstance(value, gymnasium.Space)


def _restore(layer: Any, state: Any) -> None:
    if _is_simulation(layer):
        layer.set_state(state)
    elif hasattr(layer, "set_wrapper_state"):
        layer.set_wrapper_state(state)
    else:
        attributes = vars(layer)
        for name in attributes.keys() - state["names"] - _settings_of(layer):  # made since
            del attributes[name]
        for name, value in state["values"].items():
            attributes[name] = _in_place_of(attributes.get(name), value)


def _in_place_of(present: object, saved: object) -> object:
    """An object keeps its identity, since others may share it: a normaliser's moments, say."""
    is_alike = type(present) is type(saved) and present is not saved
    is_plain = type(saved).__reduce_ex__ is object.__reduce_ex__ and hasattr(saved, "__dict__")
    if not (is_alike and is_plain) or isinstance(saved, list | dict | set | tuple):
        return saved
    vars(present).clear()
    vars(present).update(vars(saved))
    return present
