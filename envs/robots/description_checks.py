"""Refuses a robot's description that does not fit its model, and says why."""

import itertools
import os
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from rlmanip.envs.robots.description import Motor, Robot
from rlmanip.envs.robots.parts import carrier_of, hand_of, joints_beyond, solid_geoms
from rlmanip.envs.validation import as_floats, check_names, check_number

_ONE_AXIS = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)
_SETTINGS = tuple(Robot.__annotations__)
_REQUIRED = {
    "model": "the path of its MJCF file",
    "joints": "a dict from the name of each of the arm's joints to its rlmanip.Motor",
    "home": "a position for each of `joints`, in rad or m",
    "tool_site": "the name of a site between the fingertips",
    "pads": "the names of the two bodies that grip",
    "fingers": "a dict from the name of each driven finger joint to its (shut, open) positions",
}
_FURTHEST = 20.0  # rad or m, of a joint that has no range
_ROUNDING = 1e-3  # rad or m, by which a position may pass its joint's range


def check_values(robot: Robot) -> None:
    own = [name for name, value in vars(type(robot)).items() if _is_setting(name, value)]
    check_names("setting", own, _SETTINGS)
    for name, meaning in _REQUIRED.items():
        if name == "model" and type(robot).load is not Robot.load:
            continue
        if not hasattr(robot, name):
            raise ValueError(f"it has no `{name}`: give {meaning}")
        if not _has_its_form(name, value := getattr(robot, name)):
            raise ValueError(f"`{name}` must be {meaning}, not {value!r:.60}")

    for name, motor in robot.joints.items():
        _check_motor(name, motor, "rad/s or m/s", top_speed=20)
    _check_motor("finger_motor", robot.finger_motor, "m/s", top_speed=1)
    for name, positions in robot.fingers.items():
        _check_numbers(f"(shut, open) of {name!r}", positions, 2)
    _check_numbers("`home`, with one for each of `joints`,", robot.home, len(robot.joints))
    _check_numbers("`base_position`", robot.base_position, 3)
    _check_numbers("`wrist_camera`", robot.wrist_camera, 3)
    check_number("`substep`, in seconds,", robot.substep, 1e-4, 0.01)


def check_parts(robot: Robot, spec: mujoco.MjSpec) -> None:
    check_names("joint", [*robot.joints, *robot.fingers], [joint.name for joint in spec.joints])
    check_names("body", robot.pads, [body.name for body in spec.bodies])
    sites = [site.name for site in spec.sites if site.name]
    if not sites:
        raise ValueError("its model has no site: add one to the hand, between the fingertips")
    check_names("site", [robot.tool_site], sites)
    _check_arm(robot, spec)
    _check_gripper(robot, spec)


def check_ranges(robot: Robot, model: mujoco.MjModel) -> None:
    given = [("home", *each) for each in zip(robot.joints, robot.home, strict=True)]
    given += [("fingers", name, end) for name, ends in robot.fingers.items() for end in ends]
    for setting, name, position in given:
        joint = model.joint(name)
        low, high = joint.range if joint.limited[0] else (-_FURTHEST, _FURTHEST)
        if not low - _ROUNDING <= position <= high + _ROUNDING:
            raise ValueError(
                f"`{setting}` puts {name!r} at {position:g}, outside its range of {low:.4g} to "
                f"{high:.4g}: give radians or metres, even if the model has degrees"
            )


def _check_arm(robot: Robot, spec: mujoco.MjSpec) -> None:
    for inner, outer in itertools.pairwise(robot.joints):
        moved = [joint.name for joint in spec.joint(inner).parent.find_all("joint")]
        if outer not in moved[moved.index(inner) :]:
            raise ValueError(f"{inner!r} does not move {outer!r}: list `joints` from the base on")
    for joint in (*map(spec.joint, robot.joints), *joints_beyond(hand_of(robot, spec))):
        if joint.type not in _ONE_AXIS:
            raise ValueError(f"the joint {joint.name!r} must be a hinge or a slide")


def _check_gripper(robot: Robot, spec: mujoco.MjSpec) -> None:
    *_, last = robot.joints
    hand = hand_of(robot, spec)
    for names, parts in ((robot.fingers, joints_beyond(hand)), (robot.pads, hand.find_all("body"))):
        for name in set(names) - {part.name for part in parts}:
            raise ValueError(
                f"{name!r} is no part of the gripper, which is all that comes after the last of "
                f"`joints`, {last!r}"
            )
    carrier = carrier_of(spec.site(robot.tool_site).parent)
    if carrier.name != hand.name:
        raise ValueError(
            f"the site {robot.tool_site!r} moves with {carrier.name!r}, not with {hand.name!r}: "
            "fix it to the hand, and list all of the arm's `joints`"
        )
    for pad in robot.pads:
        if not solid_geoms(spec.body(pad)):
            raise ValueError(f"the pad {pad!r} has no geom that collides: name the body that has")


def _is_setting(name: str, value: object) -> bool:
    return not (name.startswith("_") or name.isupper() or hasattr(value, "__get__"))


def _has_its_form(name: str, value: object) -> bool:
    match name, value:
        case ("model", str() | os.PathLike()):
            return "<" not in str(value)
        case ("joints" | "fingers", Mapping()):
            return bool(value)
        case ("pads", [str(first), str(second)]):
            return first != second
        case ("tool_site", str()) | ("home", Sequence() | np.ndarray()):
            return True
    return False


def _check_motor(name: str, motor: object, unit: str, top_speed: float) -> None:
    if not isinstance(motor, Motor):
        raise ValueError(f"{name} needs an rlmanip.Motor(speed, torque), not {motor!r}")
    check_number(f"the speed of {name}, in {unit},", motor.speed, 1e-3, top_speed)
    check_number(f"the torque of {name}", motor.torque, 1e-3, 1e5)


def _check_numbers(name: str, value: Sequence[float], count: int) -> None:
    numbers = as_floats(name, value)
    if numbers.shape != (count,) or not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be {count} numbers, not {value!r}")
