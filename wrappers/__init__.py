"""Wrappers for single envs. `rlmanip.wrappers.vector` has the same names for vector envs."""

import importlib
from typing import Any

from rlmanip.wrappers import vector
from rlmanip.wrappers.hindsight import HerReplayBuffer
from rlmanip.wrappers.relabelling import Transitions
from rlmanip.wrappers.single import (
    DelayedSensor,
    DenseReward,
    DiscreteAction,
    DiscreteState,
    FlattenGoal,
    HindsightRelabel,
    SparseReward,
    StagedReward,
    StartStateCurriculum,
    TileCoding,
)

__all__ = [
    "DelayedSensor",
    "DenseReward",
    "DiscreteAction",
    "DiscreteState",
    "FlattenGoal",
    "HerReplayBuffer",
    "HindsightRelabel",
    "SparseReward",
    "StagedReward",
    "StartStateCurriculum",
    "TileCoding",
    "Transitions",
    "vector",
]


def __getattr__(name: str) -> Any:
    if name == "sb3":  # on first use, because it loads Stable-Baselines3 and torch
        return importlib.import_module("rlmanip.wrappers.sb3")
    raise AttributeError(f"module 'rlmanip.wrappers' has no attribute {name!r}")
