"""ValveTilted's shaping: how far a gripper is from a gentle approach to the handle.

The way in is a funnel. Near the handle the gripper must be in line, open and slow, or its fingers
strike the handle with hundreds of newtons.
"""

import numpy as np

from rlmanip.envs.geometry import length
from rlmanip.envs.task import Arrays

_PER_AIM_ERROR = 0.1  # m per rad
_FREE_PLAY = 0.004  # m off the stem's line
_FREE_TWIST, _PER_TWIST = 0.2, 0.02  # rad off the handle's direction, and m per rad beyond
_ROOM = 0.02  # m, by which the fingers should be wider than the handle
_FUNNEL_SLOPE, _FUNNEL_HEIGHT = 4.0, 0.05  # m of height for each m of misfit, and at most
_TOUCH_SPEED, _SPEED_PER_DISTANCE = 0.06, 3.0  # m/s at the handle, and more for each m from it
_PER_SPEED = 0.6  # m per m/s beyond that


def approach_error(state: Arrays, room: np.ndarray, speed: np.ndarray) -> np.ndarray:
    """In metres, and 0 at rest around the handle. `room` is the fingers' gap less its width."""
    offset, stem = state["grip_offset"], state["stem_direction"]
    distance = length(offset)
    height = -np.vecdot(offset, stem)
    aside = length(offset + height[:, None] * stem)
    twist = np.abs(np.arctan2(*state["handle_alignment"].T)) / 2
    too_narrow = np.maximum(_ROOM - room, 0)

    misfit = np.maximum(aside - _FREE_PLAY, 0) + _PER_TWIST * np.maximum(twist - _FREE_TWIST, 0)
    misfit += too_narrow * _ramp(height, 0.006, 0.014)  # around the handle, the fingers may shut
    too_low = np.maximum(np.minimum(_FUNNEL_SLOPE * misfit, _FUNNEL_HEIGHT) - height, 0)
    too_fast = np.maximum(speed - _TOUCH_SPEED - _SPEED_PER_DISTANCE * distance, 0)
    return (
        distance
        + aside
        + _PER_AIM_ERROR * length(stem + (1, 0, 0))
        + 2 * too_narrow * _ramp(distance, 0.01, 0.03)
        + 1.5 * too_low
        + _PER_SPEED * too_fast
    )


def _ramp(x: np.ndarray, start: float, end: float) -> np.ndarray:
    return np.clip((x - start) / (end - start), 0, 1)
