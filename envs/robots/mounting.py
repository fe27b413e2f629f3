"""Stands a robot beside the table."""

import itertools

import mujoco
import numpy as np

from rlmanip.envs.geometry import length
from rlmanip.envs.robots.description import Robot
from rlmanip.envs.robots.parts import base_of, hand_of, posed, solid_geoms

_TABLE_CENTRE = np.array([1.3, 0.75])  # m
_LEAST_REACH = 0.1  # m. With less, a robot faces no way in particular
_STAND_RADIUS = 0.09  # m
_STAND_COLOUR = (0.25, 0.27, 0.3, 1)


def face_the_table(robot: Robot, spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Move the base, in both, to `base_position`, and turn it by quarters until `home` is ahead."""
    base = base_of(robot, spec)
    data = posed(model, dict(zip(robot.joints, robot.home, strict=True)))
    written = model.body(base.name)
    ahead = (data.site(robot.tool_site).xpos - written.pos)[:2]
    wanted = _TABLE_CENTRE - robot.base_position[:2]
    turn = np.angle(complex(*wanted) * complex(*ahead).conjugate())
    half_turn = round(turn / (np.pi / 2)) * np.pi / 4 if length(ahead) > _LEAST_REACH else 0
    about_z = np.array([np.cos(half_turn), 0, 0, np.sin(half_turn)])
    mujoco.mju_mulQuat(written.quat, about_z, written.quat.copy())
    written.pos = robot.base_position

    base.set_frame(spec.worldbody.add_frame())
    base.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    base.pos, base.quat = written.pos, written.quat


def add_stand(scene: mujoco.MjSpec, base_position: np.ndarray) -> None:
    """It is only drawn."""
    x, y, height = base_position
    if height > 0:
        stand = scene.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, rgba=_STAND_COLOUR)
        stand.fromto = (x, y, 0, x, y, height)
        stand.size[0] = _STAND_RADIUS
        stand.contype = stand.conaffinity = 0


def exclude_neighbours(robot: Robot, spec: mujoco.MjSpec, at_home: mujoco.MjData) -> None:
    """Parts that overlap at home do so by design, and so do the gripper's own."""
    model = at_home.model
    mujoco.mj_collision(model, at_home)
    touching = model.geom_bodyid[at_home.contact.geom].tolist()
    pairs = [[model.body(body).name for body in pair] for pair in touching]
    gripper = dict.fromkeys(geom.parent.name for geom in solid_geoms(hand_of(robot, spec)))
    pairs += map(list, itertools.combinations(gripper, 2))
    shoulder = spec.joint(next(iter(robot.joints))).parent
    pairs.append([shoulder.parent.name, shoulder.name])  # MuJoCo spares only moving parents
    excluded = {frozenset((each.bodyname1, each.bodyname2)) for each in spec.excludes}
    for first, second in pairs:
        if {first, second} not in excluded and "world" not in (first, second):
            excluded.add(frozenset((first, second)))
            spec.add_exclude(bodyname1=first, bodyname2=second)
