"""Gymnasium environments, wrappers and baselines for robot manipulation.

Importing the package only registers its env ids. Its other names load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rlmanip.registration import register, register_built_in_envs

if TYPE_CHECKING:
    from rlmanip import wrappers
    from rlmanip.envs.task import Task
    from rlmanip.experts import expert
    from rlmanip.policy import load_policy

__all__ = ["Task", "expert", "load_policy", "register", "wrappers"]

_HOMES = {"Task": "rlmanip.envs.task", "expert": "rlmanip.experts", "load_policy": "rlmanip.policy"}

register_built_in_envs()


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return importlib.import_module("rlmanip.wrappers")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'rlmanip' has no attribute {name!r}")
