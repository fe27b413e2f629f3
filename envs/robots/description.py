"""A robot as data. Controllers, sensors and models find its parts by these names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

Point = tuple[float, float, float]  # m
Box = tuple[Point, Point]  # its lowest and its highest corner


@dataclass(frozen=True, kw_only=True, eq=False)
class Robot:
    """The hand's x axis points along the fingers, and they open along its y axis."""

    load_model: Callable[[str], mujoco.MjSpec]  # a scene by name: the robot, "table" and "floor"
    prefix: str  # of every name of the robot's
    base_body: str
    hand_body: str
    tool_site: str  # the grip point
    arm_joints: tuple[str, ...]
    fixed_joints: tuple[str, ...]  # which fast physics removes
    finger_joints: tuple[str, ...]
    finger_servos: Mapping[str, str]  # each actuator's joint
    pads: tuple[str, str]  # a geom each, in a body of the same name
    palm: str  # likewise
    collision_boxes: Mapping[str, tuple[Point, Point]]  # centre and half size, in place of a mesh
    wrist_camera: Mapping[str, object]  # MuJoCo's attributes, in the hand's frame

    base_position: Point
    home: Point  # of the grip point
    tool_to_hand: Point  # when it points down
    workspace: Box  # of the hand, from the base
    start_box: Box  # around where the grip point may start, from the base
    full_opening: float  # m, per finger
    yaw_limit: float  # rad, each way
    inverse_kinematics: Callable[[np.ndarray, np.ndarray], np.ndarray]  # as Fetch's `arm_angles`

    mocap_body: str
    mocap_weld: str  # of the hand to that body
    stall_force: float  # N, of that weld under a full action
    grip_force: float  # N, of each finger on an object 5 cm wide

    def owns(self, name: str) -> bool:
        return name.startswith(self.prefix)
