"""Refuses a robot's description that does not fit its model, and says why."""

import itertools
from collections.abc import Mapping

import mujoco

from rlmanip.envs.robots.description import Motor, Robot
from rlmanip.envs.robots.gripper import solid_geoms
from rlmanip.envs.validation import check_names, check_number, read_rows

_ONE_AXIS = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)
_SETTINGS = tuple(Robot.__annotations__)


def check_values(robot: Robot) -> None:
    for name in _SETTINGS:
        is_replaced = name == "model" and type(robot).load is not Robot.load
        if not (hasattr(robot, name) or is_replaced):
            raise ValueError(f"it has no `{name}`")
    own = [name for name, value in vars(type(robot)).items() if not callable(value)]
    check_names("setting", [name for name in own if not name.startswith("_")], _SETTINGS)

    if not isinstance(robot.joints, Mapping) or not robot.joints:
        raise ValueError("`joints` must map each joint's name to its rlmanip.Motor")
    for name, motor in (*robot.joints.items(), ("finger_motor", robot.finger_motor)):
        if not isinstance(motor, Motor):
            raise ValueError(f"{name} needs an rlmanip.Motor(speed, torque), not {motor!r}")
        check_number(f"the speed of {name}, in rad/s or m/s,", motor.speed, 1e-3, 20)
        check_number(f"the torque of {name}", motor.torque, 1e-3, 1e5)
    if not isinstance(robot.fingers, Mapping) or not robot.fingers:
        raise ValueError("`fingers` must map each driven joint's name to (shut, open)")
    for name, positions in robot.fingers.items():
        read_rows(f"(shut, open) of {name}", positions, 1, 2)
    if isinstance(robot.pads, str) or len(set(robot.pads)) != 2:
        raise ValueError(f"`pads` must name two bodies, not {robot.pads!r}")
    read_rows("home", robot.home, 1, len(robot.joints))
    read_rows("base_position", robot.base_position, 1, 3)
    read_rows("wrist_camera", robot.wrist_camera, 1, 3)
    check_number("substep", robot.substep, 1e-4, 0.01)


def check_parts(robot: Robot, spec: mujoco.MjSpec) -> None:
    check_names("joint", [*robot.joints, *robot.fingers], [joint.name for joint in spec.joints])
    check_names("body", robot.pads, [body.name for body in spec.bodies])
    check_names("site", [robot.tool_site], [site.name for site in spec.sites])
    for name in (*robot.joints, *robot.fingers):
        if spec.joint(name).type not in _ONE_AXIS:
            raise ValueError(f"{name!r} must be a hinge or a slide")
    for inner, outer in itertools.pairwise(robot.joints):
        if outer not in _names(spec.joint(inner).parent, "joint"):
            raise ValueError(f"{inner!r} does not move {outer!r}: list `joints` from the base on")

    *_, last = robot.joints
    wrist = spec.joint(last).parent
    for kind, names in (("joint", robot.fingers), ("body", robot.pads)):
        for name in set(names) - _names(wrist, kind) | set(names) & {*robot.joints}:
            raise ValueError(f"{name!r} is no part of the gripper, which comes after {last!r}")
    body = spec.site(robot.tool_site).parent
    while body.parent and not body.joints:
        body = body.parent
    if body.name != wrist.name:
        raise ValueError(
            f"the site {robot.tool_site!r} must move with {last!r}, and with no joint after it"
        )
    for pad in robot.pads:
        if not solid_geoms(spec.body(pad)):
            raise ValueError(f"the pad {pad!r} has no geom that collides")


def check_ranges(robot: Robot, model: mujoco.MjModel) -> None:
    given = {name: [at] for name, at in zip(robot.joints, robot.home, strict=True)}
    for name, positions in (given | dict(robot.fingers)).items():
        joint = model.joint(name)
        low, high = joint.range if joint.limited[0] else (-20, 20)
        for position in positions:
            check_number(f"a position of {name}, in rad or m,", position, low - 1e-3, high + 1e-3)


def _names(body: mujoco.MjsBody, kind: str) -> set[str]:
    return {part.name for part in body.find_all(kind)}
