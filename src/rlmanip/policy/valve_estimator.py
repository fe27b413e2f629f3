"""The "valve_estimator" layer of policy format 1, which 0.1.0's `valve_vision.py` saved.

It reads both cameras and the robot's own state, and gives what FetchValve would observe.
"""

import math
from collections.abc import Mapping
from types import ModuleType

import numpy as np

from rlmanip.envs.geometry import wrap

_OFFSET_UNIT = 0.05  # m
_SPIN_UNIT = 0.2  # rad per step
_TABLE_CENTRE = (1.3, 0.75, 0.55)  # m
_RATE_UNITS = (0.02, 0.02, 0.02, 0.02, 0.02, _SPIN_UNIT)


def see_valve(
    xp: ModuleType, observation: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    robot = observation["observation"]
    position, fingers, yaw, rates = robot[:, :3], robot[:, 3:5], robot[:, 5:6], robot[:, 6:]
    centred = position - xp.asarray(_TABLE_CENTRE)
    scaled_rates = rates / xp.asarray(_RATE_UNITS)
    scaled = [centred / 0.1, fingers / 0.02, xp.sin(yaw), xp.cos(yaw), scaled_rates]
    state = xp.asarray(xp.concat(scaled, axis=1), dtype=xp.float32)
    images = xp.concat([observation["head_image"], observation["wrist_image"]], axis=2)
    estimate = _estimate(xp, xp.asarray(images, dtype=xp.float32) * (2 / 255) - 1, state, arrays)

    offset = _OFFSET_UNIT * estimate[:, :3]
    rough_twist = xp.atan2(estimate[:, 3:4], estimate[:, 4:5])
    doubled_twist = xp.atan2(estimate[:, 5:6], estimate[:, 6:7])
    twist = rough_twist + wrap(doubled_twist / 2 - rough_twist, math.pi)
    goal = observation["desired_goal"]
    angle = goal + wrap(yaw + twist - goal)
    parts = [position, position + offset, offset, fingers, yaw, angle]
    parts += [xp.sin(2 * twist), xp.cos(2 * twist), rates, _SPIN_UNIT * estimate[:, 7:]]
    return {"observation": xp.concat(parts, axis=1), "achieved_goal": angle, "desired_goal": goal}


def _estimate(
    xp: ModuleType, x: np.ndarray, state: np.ndarray, arrays: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Convolutions of stride 2 and padding 1, then linear layers, with ReLU between them all."""
    for index in range(sum(name.startswith("weight") for name in arrays)):
        weight = arrays[f"weight{index}"]
        if index:
            x = x.clip(min=0)
        if weight.ndim == 4:
            x = _patches(xp, x, int(weight.shape[1]))
        elif x.ndim == 4:
            x = xp.concat([x.reshape(x.shape[0], -1), state], axis=1)
        x = x @ weight.reshape(weight.shape[0], -1).T + arrays[f"bias{index}"]
    return x


def _patches(xp: ModuleType, x: np.ndarray, size: int) -> np.ndarray:
    x = xp.concat([0 * x[:, :1], x, 0 * x[:, :1]], axis=1)
    x = xp.concat([0 * x[:, :, :1], x, 0 * x[:, :, :1]], axis=2)
    shifts = [slice(start, start + 1 - size or None, 2) for start in range(size)]
    return xp.concat([x[:, rows, columns] for rows in shifts for columns in shifts], axis=3)
