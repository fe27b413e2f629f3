"""What a baseline script imports: flags, the run folder, logs, checkpoints and evaluation.

These names are public, and a script that uses them keeps working. Each loads on first use, so
that the tabular scripts need no torch.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlmanip.errors import UsageError as UsageError
    from rlmanip.training.env_kwargs import EnvKwargs as EnvKwargs
    from rlmanip.training.envs import EnvInfo as EnvInfo
    from rlmanip.training.envs import check_actions as check_actions
    from rlmanip.training.envs import check_observations as check_observations
    from rlmanip.training.envs import columns_of as columns_of
    from rlmanip.training.evaluation import evaluate as evaluate
    from rlmanip.training.evaluation import training_seed as training_seed
    from rlmanip.training.flags import RunFlags as RunFlags
    from rlmanip.training.flags import env_spec as env_spec
    from rlmanip.training.flags import main as main
    from rlmanip.training.flags import parse_args as parse_args
    from rlmanip.training.imperfections import DelaySteps as DelaySteps
    from rlmanip.training.imperfections import Deviations as Deviations
    from rlmanip.training.monitor import Monitor as Monitor
    from rlmanip.training.ranges import Count as Count
    from rlmanip.training.ranges import Fraction as Fraction
    from rlmanip.training.ranges import NonNegative as NonNegative
    from rlmanip.training.ranges import Range as Range
    from rlmanip.training.ranges import Seed as Seed
    from rlmanip.training.run import Run as Run
    from rlmanip.training.torch_policy import PerceptionPolicy as PerceptionPolicy
    from rlmanip.training.torch_utils import ActionScaling as ActionScaling
    from rlmanip.training.torch_utils import Tensors as Tensors
    from rlmanip.training.torch_utils import as_tensors as as_tensors
    from rlmanip.training.torch_utils import has_fast_bfloat16 as has_fast_bfloat16
    from rlmanip.training.torch_utils import start_torch as start_torch
    from rlmanip.wrappers.layers import reward_bounds as reward_bounds
    from rlmanip.wrappers.layers import time_limit as time_limit

_NAMES_BY_MODULE = {
    "errors": ["UsageError"],
    "training.env_kwargs": ["EnvKwargs"],
    "training.envs": ["EnvInfo", "check_actions", "check_observations", "columns_of"],
    "training.evaluation": ["evaluate", "training_seed"],
    "training.flags": ["RunFlags", "env_spec", "main", "parse_args"],
    "training.imperfections": ["DelaySteps", "Deviations"],
    "training.monitor": ["Monitor"],
    "training.ranges": ["Count", "Fraction", "NonNegative", "Range", "Seed"],
    "training.run": ["Run"],
    "training.torch_policy": ["PerceptionPolicy"],
    "training.torch_utils": [
        "ActionScaling",
        "Tensors",
        "as_tensors",
        "has_fast_bfloat16",
        "start_torch",
    ],
    "wrappers.layers": ["reward_bounds", "time_limit"],
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = list(_HOMES)

if not TYPE_CHECKING:  # or mypy would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'rlmanip.training' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"rlmanip.{_HOMES[name]}"), name)
        return value
