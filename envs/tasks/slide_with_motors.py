"""Slide's expert for a real arm, which is too slow to strike the puck, and so shoves it."""

import numpy as np

from rlmanip.envs.geometry import direction, length
from rlmanip.envs.task import MOTOR_PERIOD, STEP_LENGTH, Arrays
from rlmanip.envs.tasks import puck
from rlmanip.envs.tasks.push_with_motors import as_command, go_round

TOOL_SPEED = 1.0  # m/s, of a full action. At this speed, the puck slides half a metre

# From the puck's centre to the grip point.
_STAND_OFF = 0.065  # m, where a shove begins
_TOUCHING = 0.05  # m behind it
_LEAST_BEHIND = 0.02  # m, to shove
_LANE, _MOVING_LANE = 0.012, 0.02  # m each way of the shove's line, to begin and to go on
_LANE_SPREAD = 0.1  # more of that, per metre behind
_LOW = 0.012  # m up, to shove
_ROOM = 0.005  # m up, which keeps the fingers off the table as the arm speeds up

_MOVING = 0.1  # m/s, of the puck
_APPROACH = 0.2  # m/s, up to the puck
_FASTEST = 0.5  # m/s. A faster puck would leave the arm's reach before its aim is put right
_ACCELERATION = 3.0  # m/s^2
_CENTRING = 6.0  # 1/s
_AIM_CORRECTION = 1.0  # share of the puck's sideways velocity that the shove makes up for


def slide_with_motors(
    state: Arrays, goal: np.ndarray, level: float, tolerance: float, dt: float
) -> np.ndarray:
    """Get behind the puck, at the height `level`, and shove it until it would stop at the goal."""
    offset = state["object_offset"][:, :2]
    height = state["gripper_position"][:, 2:] - level - _ROOM
    goal_delta = (goal - state["object_position"])[:, :2]
    launch = puck.launch_velocity(goal_delta, dt) / dt
    ahead = direction(launch)
    behind = np.vecdot(offset, ahead)[:, None]
    to_line = offset - behind * ahead
    velocity = puck.velocity(state) / dt
    speed = np.vecdot(velocity, ahead)[:, None]
    is_moving = speed > _MOVING
    lane = np.where(is_moving, _MOVING_LANE, _LANE) + _LANE_SPREAD * behind
    is_lined_up = (length(to_line)[:, None] < lane) & (behind > _LEAST_BEHIND) & (height < _LOW)

    # The speed at which a step of shoving, and then sliding, would just get there.
    loss = puck.BRAKING * dt
    enough = np.hypot(length(launch)[:, None], loss) - loss
    wanted = np.minimum(enough, np.maximum(speed, 0) + _ACCELERATION * dt).clip(max=_FASTEST)
    shove = wanted * ahead - _AIM_CORRECTION * (velocity - speed * ahead)
    approach = _APPROACH * ahead + _CENTRING * to_line
    across = np.where(is_moving | (behind < _TOUCHING), shove, approach)
    in_lane = np.hstack([across, -_CENTRING * height, 0 * height])

    elsewhere = as_command(go_round(offset, height, -_STAND_OFF * ahead))
    command = np.where(is_lined_up, in_lane, elsewhere * STEP_LENGTH / MOTOR_PERIOD) / TOOL_SPEED
    would_miss = length(goal_delta - puck.coast(state, dt))[:, None] > tolerance / 2
    return np.clip(command, -1, 1) * would_miss
