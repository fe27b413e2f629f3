"""Finds a robot's parts in its spec, and poses them in its compiled model."""

from collections.abc import Mapping

import mujoco
import numpy as np

from rlmanip.envs.robots.description import Robot


def base_of(robot: Robot, spec: mujoco.MjSpec) -> mujoco.MjsBody:
    """The outermost body."""
    body = hand_of(robot, spec)
    while body.parent.parent:
        body = body.parent
    return body


def hand_of(robot: Robot, spec: mujoco.MjSpec) -> mujoco.MjsBody:
    """The body of the arm's last joint."""
    *_, last = robot.joints
    return spec.joint(last).parent


def carrier_of(body: mujoco.MjsBody) -> mujoco.MjsBody:
    """The nearest body with a joint to which this one is fixed: itself, another or the world."""
    while body.parent and not body.joints:
        body = body.parent
    return body


def joints_beyond(body: mujoco.MjsBody) -> list[mujoco.MjsJoint]:
    return [joint for inner in body.find_all("body") for joint in inner.joints]


def solid_geoms(body: mujoco.MjsBody) -> list[mujoco.MjsGeom]:
    """Those of the body, and of the bodies inside it, that can collide."""
    return [geom for geom in body.find_all("geom") if geom.contype or geom.conaffinity]


def pad_geoms(robot: Robot, spec: mujoco.MjSpec) -> list[list[str]]:
    """The names of each pad's solid geoms."""
    return [[geom.name for geom in solid_geoms(spec.body(pad))] for pad in robot.pads]


def posed(model: mujoco.MjModel, positions: Mapping[str, float]) -> mujoco.MjData:
    data = mujoco.MjData(model)
    for name, position in positions.items():
        data.joint(name).qpos = position
    mujoco.mj_kinematics(model, data)
    return data


def extent(data: mujoco.MjData, name: str, along: np.ndarray) -> float:
    """How far the box around a geom reaches along a unit vector, from the world's origin."""
    geom = data.geom(name)
    centre, half_size = data.model.geom_aabb[geom.id].reshape(2, 3)
    local = along @ geom.xmat.reshape(3, 3)
    return float(along @ geom.xpos + local @ centre + np.abs(local) @ half_size)
