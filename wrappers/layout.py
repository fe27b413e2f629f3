"""Finds the named parts of an observation, under a stack of wrappers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlmanip.errors import UsageError
from rlmanip.wrappers.aliases import AnyEnv
from rlmanip.wrappers.layers import innermost, single_space

VECTOR = "observation"  # the key that a layout describes, and that of an observation without keys


def observation_layout(env: AnyEnv) -> dict[str, slice]:
    """Empty for an env that names no parts."""
    return getattr(innermost(env), "observation_layout", {})


def check_layout_holds(env: AnyEnv, user: str) -> None:
    """Under `FlattenGoal`, say, the parts have moved, or have been used already."""
    outer = single_space(env, "observation")
    inner = single_space(innermost(env), "observation")
    if type(outer) is not type(inner) or by_key(outer).get(VECTOR) != by_key(inner).get(VECTOR):
        raise UsageError(
            f"{user} needs the env's own observation: put it inside the wrapper that changes that"
        )


def by_key(observation: Any) -> Mapping[str, Any]:
    """The entries of an observation or its space. One that is no dict has a single entry."""
    if isinstance(observation, spaces.Dict):
        return observation.spaces
    return observation if isinstance(observation, Mapping) else {VECTOR: observation}


def with_entries(observation: Any, entries: Mapping[str, np.ndarray]) -> Any:
    """A new observation, in which these entries of `by_key` are replaced."""
    return {**observation, **entries} if isinstance(observation, Mapping) else entries[VECTOR]
