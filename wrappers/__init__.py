"""Wrappers for single envs. `rlmanip.wrappers.vector` has the same names for vector envs."""

from rlmanip.wrappers import vector
from rlmanip.wrappers.single import (
    DenseReward,
    FlattenGoal,
    SparseReward,
    StagedReward,
    StartStateCurriculum,
)

__all__ = [
    "DenseReward",
    "FlattenGoal",
    "SparseReward",
    "StagedReward",
    "StartStateCurriculum",
    "vector",
]
