"""The Fetch mobile manipulator, with its base, torso and head at rest."""

import mujoco

from rlmanip import assets
from rlmanip.envs.robots.description import PREFIX, Motor, Robot
from rlmanip.envs.robots.shapes import Capsule, Cuboid, use_primitives

_FINGER_MASS = 0.08  # kg; gymnasium-robotics has 4
_HIDDEN_PARTS = ("estop_link", "laser_link", "head_tilt_link", "torso_fixed_link")
SHAPES: dict[str, Capsule | Cuboid] = {
    "base_link": Cuboid((0, 0, 0.18), (0.28, 0.26, 0.18)),
    "torso_lift_link": Cuboid((-0.06, 0, 0.31), (0.125, 0.171, 0.29)),
    "head_pan_link": Cuboid((0.036, 0, 0.055), (0.161, 0.143, 0.058)),
    "shoulder_pan_link": Capsule((0, 0, 0), (0.111, -0.033, 0.062), 0.071),
    "shoulder_lift_link": Capsule((0, 0.031, 0), (0.13, 0, 0), 0.064),
    "upperarm_roll_link": Capsule((-0.016, 0, 0), (0.133, -0.031, 0), 0.06),
    "elbow_flex_link": Capsule((0, 0.032, 0), (0.133, 0, 0), 0.059),
    "forearm_roll_link": Capsule((-0.007, 0, 0), (0.122, -0.058, 0), 0.055),
    "wrist_flex_link": Capsule((0, 0.005, 0), (0.1, 0, 0), 0.066),
    "gripper_link": Cuboid((-0.092, 0, 0), (0.061, 0.059, 0.036)),
}


class Fetch(Robot):
    """Its limits are those of Fetch Robotics' `fetch.urdf`."""

    joints = {
        "shoulder_pan_joint": Motor(1.256, 33.82),
        "shoulder_lift_joint": Motor(1.454, 131.76),
        "upperarm_roll_joint": Motor(1.571, 76.94),
        "elbow_flex_joint": Motor(1.521, 66.18),
        "forearm_roll_joint": Motor(1.571, 29.35),
        "wrist_flex_joint": Motor(2.268, 25.7),
        "wrist_roll_joint": Motor(2.268, 7.36),
    }
    # With its elbow out to the side, the arm stays clear of the head and its wrist stays bent.
    home = (-0.87, -0.12, 1.53, 1.59, -1.45, 1.53, 0.72)
    tool_site = "grip"
    pads = ("r_gripper_finger_link", "l_gripper_finger_link")
    fingers = {"r_gripper_finger_joint": (0, 0.05), "l_gripper_finger_joint": (0, 0.05)}
    finger_motor = Motor(0.05, 60)
    base_position = (0.6919, 0.7441, 0)
    substep = 0.01

    def load(self) -> mujoco.MjSpec:
        """gymnasium-robotics' model, without the dampers and masses that steady its weld."""
        spec = mujoco.MjSpec.from_file(str(assets.robotics_directory() / "fetch" / "reach.xml"))
        for part in (*spec.equalities, *spec.excludes):
            spec.delete(part)
        for part in (*spec.bodies[1:], *spec.joints, *spec.geoms, *spec.sites):
            part.name = part.name.removeprefix(PREFIX)
        for joint in spec.joints:
            joint.armature = joint.damping[0] = joint.stiffness[0] = 0
        for finger in map(spec.body, self.pads):
            finger.mass = _FINGER_MASS
            finger.inertia = (1e-5, 4e-5, 4e-5)
        for geom in spec.geoms:
            geom.margin = 0
        return spec

    def simplify(self, spec: mujoco.MjSpec) -> None:
        spec.body("torso_lift_link").add_geom(name="bracket")  # which carries the shoulder
        use_primitives(spec, SHAPES | {"bracket": Cuboid((0.11, 0, 0.25), (0.055, 0.052, 0.09))})
        for name in (*_HIDDEN_PARTS, "wrist_roll_link"):  # inside those shapes, or out of reach
            spec.delete(spec.geom(name))
