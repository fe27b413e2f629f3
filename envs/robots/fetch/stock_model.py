"""The scenes of gymnasium-robotics, and the Fetch in them, whose hand is welded to a target."""

import mujoco

from rlmanip import assets
from rlmanip.envs.robots.description import PREFIX, is_robot_part
from rlmanip.envs.robots.fetch import SHAPES, Fetch

_BODY_JOINTS = "slide0 slide1 slide2 torso_lift_joint head_pan_joint head_tilt_joint"

BASE = "robot0:base_link"
HAND = "robot0:gripper_link"  # a body and its geom, as each of the `PADS` is
GRIP_SITE = "robot0:grip"
TARGET = "robot0:mocap"
WELD = "robot0:weld"
PADS = tuple(PREFIX + name for name in Fetch.pads)
ARM_JOINTS = tuple(PREFIX + name for name in Fetch.joints)
FINGER_JOINTS = tuple(PREFIX + name for name in Fetch.fingers)
FINGER_SERVOS = FINGER_JOINTS[::-1]  # each is named after its joint
BODY_JOINTS = tuple(PREFIX + name for name in _BODY_JOINTS.split())
# While the hand stays in its workspace, no other link comes near the table or what is on it.
SOLID_SHAPES = {name: SHAPES[name.removeprefix(PREFIX)] for name in (HAND, BASE)}
WRIST_CAMERA = {"pos": (-0.07, 0, 0.08), "xyaxes": (0, -1, 0, 0.5, 0, 0.87), "fovy": 70}

GRIP_TO_HAND = (0.0, 0.0, 0.02)  # m, when it points down
STALL_FORCE = 32600.0  # N, of the weld under a full action
GRIP_FORCE = 750.0  # N, of each finger on an object 5 cm wide


def load_scene(name: str) -> mujoco.MjSpec:
    """The robot, a "table", a "floor" and any object."""
    spec = mujoco.MjSpec.from_file(str(assets.robotics_directory() / "fetch" / name))
    spec.body("table0").geoms[0].name = "table"
    spec.geom("floor0").name = "floor"
    for decoration in (*spec.body(TARGET).geoms, spec.body("floor0")):
        spec.delete(decoration)
    (weld,) = (each for each in spec.equalities if each.name1 == TARGET)
    weld.name = WELD
    weld.data[:7] = (0, 0, 0, 0, 0, 0, 1)  # no offset between the hand and its target
    return spec


def remove_robot(spec: mujoco.MjSpec) -> None:
    named = [part for part in (*spec.meshes, *spec.materials) if is_robot_part(part.name)]
    for part in (*spec.actuators, spec.body(TARGET), spec.body(BASE), *named):
        spec.delete(part)
    spec.delete(spec.find_default("robot0:fetch"))


def fix_body(spec: mujoco.MjSpec) -> None:
    for joint in filter(None, map(spec.joint, BODY_JOINTS)):
        spec.delete(joint)
