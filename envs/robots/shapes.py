"""Primitive shapes that stand in for a robot's collision meshes."""

from collections.abc import Mapping
from typing import NamedTuple

import mujoco

from rlmanip.envs.robots.description import Point


class Capsule(NamedTuple):
    start: Point
    end: Point
    radius: float


class Cuboid(NamedTuple):
    centre: Point
    half_size: Point


def use_primitives(spec: mujoco.MjSpec, shapes: Mapping[str, Capsule | Cuboid]) -> None:
    """Reshape the geoms of these names, in their bodies' frames."""
    for name, shape in shapes.items():
        geom = spec.geom(name)
        geom.meshname = ""
        if isinstance(shape, Cuboid):
            geom.type = mujoco.mjtGeom.mjGEOM_BOX
            geom.pos, geom.size = shape
        else:
            geom.type = mujoco.mjtGeom.mjGEOM_CAPSULE
            geom.fromto = (*shape.start, *shape.end)
            geom.size[0] = shape.radius
