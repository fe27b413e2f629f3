"""The Franka Emika Panda, on a stand beside the table."""

import mujoco

from rlmanip import assets
from rlmanip.envs.robots.description import Motor, Robot
from rlmanip.envs.robots.shapes import Capsule, Cuboid, use_primitives

_SHAPES: dict[str, Capsule | Cuboid] = {
    "link0": Capsule((0, 0, 0.059), (-0.062, 0, 0.032), 0.096),
    "link1": Capsule((0, 0, -0.142), (0, -0.052, 0), 0.074),
    "link2": Capsule((0, 0, 0.053), (0, -0.145, 0), 0.073),
    "link3": Capsule((0, 0, -0.082), (0.083, 0.043, 0), 0.067),
    "link4": Capsule((0, 0, 0.043), (-0.081, 0.085, 0), 0.067),
    "link5": Capsule((0, 0, -0.217), (0, 0.063, -0.006), 0.069),
    "link6": Capsule((0.022, 0, 0.006), (0.082, 0.007, 0), 0.071),
    "link7": Capsule((-0.008, -0.006, 0.075), (0.034, 0.035, 0.082), 0.044),
    "hand": Cuboid((0, -0.002, 0.028), (0.028, 0.101, 0.038)),
}


class Panda(Robot):
    """Its limits are those that Franka publishes."""

    model = assets.DIRECTORY / "panda.xml"
    joints = {
        "joint1": Motor(2.175, 87),
        "joint2": Motor(2.175, 87),
        "joint3": Motor(2.175, 87),
        "joint4": Motor(2.175, 87),
        "joint5": Motor(2.61, 12),
        "joint6": Motor(2.61, 12),
        "joint7": Motor(2.61, 12),
    }
    home = (0, -0.1, 0, -2.2, 0, 2.1, 0.785)
    tool_site = "tcp"
    pads = ("left_finger", "right_finger")
    fingers = {"left_finger": (0, 0.04), "right_finger": (0, 0.04)}
    finger_motor = Motor(0.05, 70)
    substep = 0.01

    def load(self) -> mujoco.MjSpec:
        spec = super().load()
        spec.meshdir = str(assets.robotics_directory() / "kitchen_franka/franka_assets/meshes")
        return spec

    def simplify(self, spec: mujoco.MjSpec) -> None:
        use_primitives(spec, _SHAPES)
        spec.add_exclude(bodyname1="link5", bodyname2="link7")  # only their capsules can meet
