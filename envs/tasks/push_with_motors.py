"""Push's expert for a real arm, which lags, gives way under load and has a limited reach."""

import numpy as np

from rlmanip.envs.geometry import direction, length, limit_norm
from rlmanip.envs.task import MOTOR_EXPERT_GAIN, STEP_LENGTH, Arrays

# From the object's centre to the grip point.
_STAND_OFF = 0.075  # m, where a push begins
_PASSING = 0.058  # m, at which the fingers clear the object's corners
_BESIDE = 0.046  # m along x or y, at which they clear its sides
_TOUCHING = 0.055  # m behind it
_FAR_OFF = 0.1  # m, from where the fingers can rise on their way
_HOVER, _ABOVE, _LOW = 0.06, 0.035, 0.025  # m up: to cross over, to set out, and to push
_PALM_ROOM = 0.004  # m up, which keeps a Panda's palm off the block

_LEAST_BEHIND = 0.02  # m, to push
_LANE, _LANE_SPREAD = 0.02, 0.2  # m each way of the line to the goal, and more per metre behind
_APPROACH = 0.018  # m per step, up to the object
_SLOWEST, _FASTEST = 0.018, 0.038  # m per step. A loaded servo gives less than it is asked for
_HASTE = 0.2  # 1/step, times the distance that is left
_CENTRING = 0.3  # 1/step, in contact. With more, the fingers would drag the block aside
_LEVELLING = 1.0  # 1/step

_FARTHEST = (1.537, 0.745)  # m, the x and y to which Fetch reaches with its fingers down
_REACH_CURVATURE = 1.0  # 1/m: it reaches less far to either side
_UPRIGHT = 0.04  # m short of that reach, from where the fingers lean
_LEAN = 2.5  # rad/m
_LEAST_ROOM = 0.05  # m, that upright fingers need behind the block
_LOYALTY = 2.0  # to the side of the object that the fingers are on, against the goal's side


def push_with_motors(
    state: Arrays, goal: np.ndarray, level: float, tolerance: float, can_lean: bool
) -> np.ndarray:
    """Go round or over the block to a station behind it, push it, and back off at the goal.

    The block's centre rests at the height `level`. To get behind a far block, the fingers lean
    outwards. If the control keeps them upright, they push it slantwise.
    """
    offset = state["object_offset"][:, :2]
    height = state["gripper_position"][:, 2:] - level - _PALM_ROOM
    goal_delta = (goal - state["object_position"])[:, :2]
    distance = length(goal_delta)[:, None]
    ahead = direction(goal_delta) if can_lean else _reachable_heading(state, goal_delta)
    behind = np.vecdot(offset, ahead)[:, None]
    to_line = offset - behind * ahead
    is_in_lane = length(to_line)[:, None] < _LANE + _LANE_SPREAD * behind
    is_lined_up = is_in_lane & (behind > _LEAST_BEHIND) & (height < _LOW)

    speed = np.minimum(_SLOWEST + _HASTE * distance, _FASTEST)
    speed = np.where(behind > _TOUCHING, _APPROACH, speed)
    centring = np.where(behind > _TOUCHING, MOTOR_EXPERT_GAIN, _CENTRING)
    push = np.hstack([speed * ahead + centring * to_line, -_LEVELLING * height])
    move = np.where(is_lined_up, push, go_round(offset, height, -_STAND_OFF * ahead))

    crowding = np.maximum(_PASSING - length(offset), 0)[:, None]
    back_off = np.hstack([-MOTOR_EXPERT_GAIN * crowding * direction(offset), 0 * height])
    command = as_command(np.where(distance > tolerance / 2, move, back_off))
    return np.hstack([command, _yaw_and_aim(state)]) if can_lean else command


def go_round(offset: np.ndarray, height: np.ndarray, station: np.ndarray) -> np.ndarray:
    """A move towards `station`, from the object: straight if that is clear, or else over it."""
    path = offset + station
    nearest = np.clip(np.vecdot(offset, direction(path)), 0, length(path))[:, None]
    would_graze = length(nearest * direction(path) - offset)[:, None] < _PASSING
    is_beside = (height < _LOW) | (np.abs(offset).max(axis=1, keepdims=True) > _BESIDE)
    is_leaving = is_beside & (nearest == 0)
    is_blocked = would_graze & ~is_leaving
    may_move = ~is_blocked | (height > _ABOVE) | (length(offset)[:, None] > _FAR_OFF)
    rise = is_blocked * _HOVER - height
    return MOTOR_EXPERT_GAIN * np.hstack([may_move * path, rise])


def as_command(move: np.ndarray) -> np.ndarray:
    """Of a move in metres, with the fingers shut. A long way across does not slow the rise."""
    across, rise = np.hsplit(move / STEP_LENGTH, [2])
    return np.hstack([limit_norm(across), np.clip(rise, -1, 1), 0 * rise])


def _reachable_heading(state: Arrays, goal_delta: np.ndarray) -> np.ndarray:
    """Towards the goal, but slantwise where the arm cannot get behind the block."""
    ahead = direction(goal_delta)
    least_x = np.clip(_beyond_reach(state["object_position"]) / _LEAST_ROOM, -1, 0)
    side = goal_delta[:, 1:] + _LOYALTY * state["object_offset"][:, 1:2]
    slantwise = np.hstack([least_x, np.copysign(np.sqrt(1 - least_x**2), side)])
    return np.where(ahead[:, :1] < least_x, slantwise, ahead)


def _yaw_and_aim(state: Arrays) -> np.ndarray:
    lean = _LEAN * np.maximum(_beyond_reach(state["gripper_position"]) + _UPRIGHT, 0)
    return np.hstack([0 * lean, np.sin(lean), 0 * lean, -np.cos(lean)])


def _beyond_reach(points: np.ndarray) -> np.ndarray:
    """In metres along x, and negative within the reach of upright fingers."""
    x, y = np.hsplit(points[:, :2] - _FARTHEST, 2)
    return x + _REACH_CURVATURE * y**2
