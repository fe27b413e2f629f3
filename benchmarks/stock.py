"""The stock gymnasium-robotics envs, as the yardstick for tests and benchmarks."""

import contextlib
import io
from types import SimpleNamespace
from typing import Any

import gymnasium
import mujoco

with contextlib.redirect_stderr(io.StringIO()):  # it prints a notice about other envs
    from gymnasium_robotics.utils import mujoco_utils

TASKS = ("Reach", "Push", "Slide", "PickAndPlace")

# Since MuJoCo 3.12 its enums do not equal NumPy integers, which trips assertions in this one
# module. Plain integers get the stock envs running and change nothing else.
_joint_types = SimpleNamespace(**{k: int(v) for k, v in mujoco.mjtJoint.__members__.items()})
mujoco_utils.mujoco = SimpleNamespace(**vars(mujoco) | {"mjtJoint": _joint_types})


def make_stock(task: str, dense: bool = False, **arguments: Any) -> gymnasium.Env:
    return gymnasium.make(f"Fetch{task}{'Dense' if dense else ''}-v4", **arguments)
