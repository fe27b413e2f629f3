"""ValveTilted's scripted expert: line up in front of the handle, go in, grip, and turn."""

from typing import TYPE_CHECKING

import numpy as np

from rlmanip.envs.geometry import direction, length, limit_norm, rotate, swing
from rlmanip.envs.robots.kinematics import Chain
from rlmanip.envs.task import STEP_LENGTH, Arrays

if TYPE_CHECKING:
    from rlmanip.envs.tasks.valve_tilted import ValveTilted

HOVER = 0.06  # m, from the handle
_STEP_ANGLE = 0.3  # rad, that it expects of a full action
_MOST_ASIDE, _MOST_TWIST, _MOST_AIM_ERROR = 0.015, 0.3, 0.25  # m, rad and rad, to go in
_INSIDE_HEIGHT, _INSIDE_ASIDE = 0.012, 0.025  # m, within which the fingers are around the handle
_ROOM, _ROOM_PER_ACTION = 0.03, 0.01  # m wider than the handle, that it opens the fingers
_PLUNGE = 0.03  # m ahead, that it aims on its way in. A sudden start would throw the arm off line
_PRIED = 0.012  # m, by which a stiff handle may pry the fingers apart
_SLIP = 0.007  # m off the handle, from where it turns more slowly, so that the arm catches up
_LEAST_PACE = 0.3
_ARC = 0.225  # rad, that it carries a lever round in a step of a full turning action
_JOINT_MARGIN = 0.2  # rad from a joint's limit, within which its aim gives way


def tool_commands(task: ValveTilted, state: Arrays, goal: np.ndarray) -> np.ndarray:
    kind, axis, angle = state["handle_kind"], state["valve_axis"], state["valve_angle"]
    yaw = state["gripper_yaw"]
    lever = task.grip_radius(kind) * along_handle(axis, angle)
    offset = state["valve_position"] + lever - state["gripper_position"]
    height = -np.vecdot(offset, axis)[:, None]
    aside = length(offset + height * axis)[:, None]
    twist = task.grip_yaw(yaw, task.wrist_middle(state), state, goal) - yaw
    room = state["finger_positions"].sum(axis=1, keepdims=True) - task.width(kind)
    aim_error = length(state["stem_direction"] + (1, 0, 0))[:, None]

    is_inside = (height < _INSIDE_HEIGHT) & (aside < _INSIDE_ASIDE)
    is_lined_up = (aside < np.minimum(room / 2, _MOST_ASIDE)) & (np.abs(twist) < _MOST_TWIST)
    goes_in = is_inside | (is_lined_up & (aim_error < _MOST_AIM_ERROR))
    holds = is_inside & (room < _PRIED)

    gain = task.expert_gain
    pace = np.clip(2 - length(offset)[:, None] / _SLIP, _LEAST_PACE, 1)
    turn = pace * task.turning_effort(goal - angle, _STEP_ANGLE)
    wrist = np.where(holds, turn, np.clip(gain * twist / _STEP_ANGLE, -1, 1) * ~is_inside)
    arc = holds * wrist * _ARC * np.cross(axis, lever)
    stand_off = np.where(goes_in, np.maximum(height - _PLUNGE, 0), HOVER)
    move = gain * (offset + stand_off * axis) + arc
    fingers = np.where(is_inside, -1, np.clip((_ROOM - room) / _ROOM_PER_ACTION, -1, 1))
    aim = _aim(task.mechanism.chain, state)
    return np.hstack([limit_norm(move / STEP_LENGTH), fingers, wrist, aim])


def along_handle(axis: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Unit vectors from the stem towards the handle's mark."""
    return rotate(swing(axis), np.hstack([np.cos(angle), np.sin(angle), 0 * angle]))


def _aim(chain: Chain, state: Arrays) -> np.ndarray:
    """Along the stem, unless that would press a joint against its range's end."""
    positions = state["joint_positions"]
    room = np.minimum(chain.high - positions, positions - chain.low)[:, :-1]
    strain = np.maximum(1 - room.min(axis=1, keepdims=True) / _JOINT_MARGIN, 0)
    present = state["tool_orientation"][:, :3]
    return direction(strain * present - (1 - strain) * state["valve_axis"])
