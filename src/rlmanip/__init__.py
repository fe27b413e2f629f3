"""Gymnasium environments, wrappers and baselines for robot manipulation.

Importing the package only registers its env ids. Its other names load on first use.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlmanip.registration import register, register_built_in_envs

if TYPE_CHECKING:
    from rlmanip import wrappers
    from rlmanip.envs.robots.arm import Arm
    from rlmanip.envs.robots.description import Motor, Robot
    from rlmanip.envs.task import Task
    from rlmanip.experts import expert
    from rlmanip.policy import load_policy
    from rlmanip.state import get_state, set_state

__all__ = [
    "Arm",
    "Motor",
    "Robot",
    "Task",
    "expert",
    "get_state",
    "load_policy",
    "register",
    "set_state",
    "wrappers",
]

_HOMES = {
    "Arm": "rlmanip.envs.robots.arm",
    "Motor": "rlmanip.envs.robots.description",
    "Robot": "rlmanip.envs.robots.description",
    "Task": "rlmanip.envs.task",
    "expert": "rlmanip.experts",
    "get_state": "rlmanip.state",
    "load_policy": "rlmanip.policy",
    "set_state": "rlmanip.state",
}

# In a checkout without symlinks, as on Windows, envs/, wrappers/ and assets/ are only at its top.
if not (Path(__file__).parent / "envs").is_dir():
    __path__.append(str(Path(__file__).parents[2]))

register_built_in_envs()


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return importlib.import_module("rlmanip.wrappers")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'rlmanip' has no attribute {name!r}")
