"""Wrappers for single envs. `rlmanip.wrappers.vector` has the same names for vector envs."""

import importlib
from types import ModuleType

from rlmanip.wrappers import vector
from rlmanip.wrappers.action_delay import ActionDelay
from rlmanip.wrappers.delayed_sensor import DelayedSensor
from rlmanip.wrappers.dense_reward import DenseReward
from rlmanip.wrappers.discrete_action import DiscreteAction
from rlmanip.wrappers.discrete_state import DiscreteState
from rlmanip.wrappers.flatten_goal import FlattenGoal
from rlmanip.wrappers.hindsight import HerReplayBuffer, Transitions
from rlmanip.wrappers.hindsight_relabel import HindsightRelabel
from rlmanip.wrappers.sensor_noise import SensorNoise
from rlmanip.wrappers.sparse_reward import SparseReward
from rlmanip.wrappers.staged_reward import StagedReward
from rlmanip.wrappers.start_state_curriculum import StartStateCurriculum
from rlmanip.wrappers.tile_coding import TileCoding

__all__ = [
    "ActionDelay",
    "DelayedSensor",
    "DenseReward",
    "DiscreteAction",
    "DiscreteState",
    "FlattenGoal",
    "HerReplayBuffer",
    "HindsightRelabel",
    "SensorNoise",
    "SparseReward",
    "StagedReward",
    "StartStateCurriculum",
    "TileCoding",
    "Transitions",
    "vector",
]


def __getattr__(name: str) -> ModuleType:
    if name == "sb3":  # on first use, because it loads Stable-Baselines3 and torch
        return importlib.import_module("rlmanip.wrappers.sb3")
    raise AttributeError(f"module 'rlmanip.wrappers' has no attribute {name!r}")
