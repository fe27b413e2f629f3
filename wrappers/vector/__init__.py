"""The wrappers for vector envs. All work in every autoreset mode."""

from rlmanip.wrappers.vector.action_delay import ActionDelay
from rlmanip.wrappers.vector.delayed_sensor import DelayedSensor
from rlmanip.wrappers.vector.dense_reward import DenseReward
from rlmanip.wrappers.vector.discrete_action import DiscreteAction
from rlmanip.wrappers.vector.discrete_state import DiscreteState
from rlmanip.wrappers.vector.flatten_goal import FlattenGoal
from rlmanip.wrappers.vector.hindsight_relabel import HindsightRelabel
from rlmanip.wrappers.vector.sensor_noise import SensorNoise
from rlmanip.wrappers.vector.sparse_reward import SparseReward
from rlmanip.wrappers.vector.staged_reward import StagedReward
from rlmanip.wrappers.vector.start_state_curriculum import StartStateCurriculum
from rlmanip.wrappers.vector.tile_coding import TileCoding

__all__ = [
    "ActionDelay",
    "DelayedSensor",
    "DenseReward",
    "DiscreteAction",
    "DiscreteState",
    "FlattenGoal",
    "HindsightRelabel",
    "SensorNoise",
    "SparseReward",
    "StagedReward",
    "StartStateCurriculum",
    "TileCoding",
]
