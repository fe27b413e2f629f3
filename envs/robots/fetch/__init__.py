"""The Fetch robot, whose model is read from the installed gymnasium-robotics."""

import mujoco
import numpy as np

from rlmanip import assets
from rlmanip.envs.robots.description import Robot
from rlmanip.envs.robots.fetch.kinematics import arm_angles

_ARM = "shoulder_pan shoulder_lift upperarm_roll elbow_flex forearm_roll wrist_flex wrist_roll"
_BODY = "slide0 slide1 slide2 torso_lift_joint head_pan_joint head_tilt_joint"
_RIGHT, _LEFT = "robot0:r_gripper_finger_joint", "robot0:l_gripper_finger_joint"


def _load_model(scene: str) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_file(str(assets.fetch_directory() / scene))
    spec.body("table0").geoms[0].name = "table"
    spec.geom("floor0").name = "floor"
    for decoration in (*spec.body(FETCH.mocap_body).geoms, spec.body("floor0")):
        spec.delete(decoration)
    (weld,) = (each for each in spec.equalities if each.name1 == FETCH.mocap_body)
    weld.name = FETCH.mocap_weld
    weld.data[:7] = (0, 0, 0, 0, 0, 0, 1)  # no offset between the hand and its target
    return spec


FETCH = Robot(
    load_model=_load_model,
    prefix="robot0:",
    base_body="robot0:base_link",
    hand_body="robot0:gripper_link",
    tool_site="robot0:grip",
    arm_joints=tuple(f"robot0:{name}_joint" for name in _ARM.split()),
    fixed_joints=tuple(f"robot0:{name}" for name in _BODY.split()),
    finger_joints=(_RIGHT, _LEFT),
    finger_servos={_LEFT: _LEFT, _RIGHT: _RIGHT},
    pads=("robot0:r_gripper_finger_link", "robot0:l_gripper_finger_link"),
    palm="robot0:gripper_link",
    # While the hand stays in the workspace, no other link comes near the table or what is on it.
    collision_boxes={
        "robot0:gripper_link": ((-0.092, 0, 0), (0.061, 0.059, 0.036)),
        "robot0:base_link": ((0, 0, 0.18), (0.28, 0.26, 0.18)),
    },
    wrist_camera={"pos": (-0.07, 0, 0.08), "xyaxes": (0, -1, 0, 0.5, 0, 0.87), "fovy": 70},
    base_position=(0.6919, 0.7441, 0.0),
    home=(1.3419, 0.7491, 0.5347),
    tool_to_hand=(0.0, 0.0, 0.02),
    workspace=((0.36, -0.45, 0.38), (1.2, 0.45, 1.0)),  # keeps the arm off the robot's body
    start_box=((0.36, -0.45, 0.415), (0.83, 0.45, 0.98)),
    full_opening=0.05,
    yaw_limit=1.5 * np.pi,
    inverse_kinematics=arm_angles,
    mocap_body="robot0:mocap",
    mocap_weld="robot0:weld",
    stall_force=32600.0,
    grip_force=750.0,
)
