"""Collisions of fast physics.

The robot gets primitive shapes. A built-in scene gets a list of what can touch, with contacts that
are fitted to the stock model. Any other scene collides by MuJoCo's own rules, with firm contacts.
"""

import itertools
from collections.abc import Callable

import mujoco
import numpy as np

from rlmanip.envs.robots.description import Robot

# With long substeps, a firm table throws a sliding block into the air. This one starts soft and
# hardens with depth; it is fitted to the stock block's motion under pushes.
_TABLE_SOLIMP, _TABLE_SOLREF = (0.5, 0.999, 0.006, 0.5, 2), (0.025, 1.2)
# The palm can crush an object against the table. Fingers this hard would lose their grasp.
_PALM_SOLIMP = (0.95, 0.995, 0.005, 0.5, 2)

_DEFAULT_IMPEDANCE, _HIGHEST_IMPEDANCE = 0.95, 0.9999
_GRIPPER_SOLIMP = (0.9999, 0.9999, 0.0001, 0.5, 2)
_DEFAULT_SOLREF, _FIRM_SOLREF = (0.02, 1), (0.008, 1)
_NEVER_TOUCHING = -1e3  # m, as a pair's margin
_PAIR_SETTINGS = ("condim", "friction", "gap", "margin", "solimp", "solref", "solreffriction")


def use_primitive_shapes(spec: mujoco.MjSpec, robot: Robot) -> None:
    for name, (centre, half_size) in robot.collision_boxes.items():
        geom = spec.geom(name)
        geom.type = mujoco.mjtGeom.mjGEOM_BOX
        geom.meshname = ""
        geom.pos, geom.size = centre, half_size


def list_contacts(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Name the pairs of a built-in scene that can touch, which spares MuJoCo its search."""
    for pair in _add_pairs(spec, robot):
        if "table" in (pair.geomname1, pair.geomname2):
            pair.solimp, pair.solref = _TABLE_SOLIMP, _TABLE_SOLREF
        elif pair.geomname1 == robot.palm:
            pair.solimp = _PALM_SOLIMP
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0


def make_constraints_firm(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Harden contacts, limits, equalities and friction, unless they were made soft on purpose.

    MuJoCo's give way by force over mass, so that fingers shut right through 50 g, and they take so
    long to brake that a thin door swings through its stop. A contact's first touch stays soft: if
    that is hard too, a rolling ball comes off a wall with energy that it never had.
    """
    for geom in spec.geoms:
        if robot.owns(geom.name):
            geom.solimp, geom.solref = _GRIPPER_SOLIMP, _FIRM_SOLREF
        elif geom.name in ("table", "floor") or _is_loose(geom):
            _harden(geom.solimp)  # what falls on the table lands as it does in plain MuJoCo
        else:
            _harden(geom.solimp, geom.solref)
    for pair in spec.pairs:
        touches_robot = robot.owns(pair.geomname1) or robot.owns(pair.geomname2)
        _harden(pair.solimp, pair.solref, is_hard_at_once=touches_robot)
    for equality in (each for each in spec.equalities if not robot.owns(each.name)):
        _harden(equality.solimp, equality.solref, is_hard_at_once=True)
        _anchor_at_its_body(equality)
    for part in (*spec.joints, *spec.tendons):
        if not robot.owns(part.name):
            _harden(part.solimp_limit, part.solref_limit)
    stop_creep(spec, robot)


def stop_creep(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Make the friction of joints and tendons hold still until the load exceeds it."""
    for part in (*spec.joints, *spec.tendons):
        if not robot.owns(part.name):
            _harden(part.solimp_friction, is_hard_at_once=True)


def _anchor_at_its_body(weld: mujoco.MjsEquality) -> None:
    """A weld to the world holds at the world's origin: a lever of over a metre for the arm."""
    is_to_the_world = weld.type == mujoco.mjtEq.mjEQ_WELD and weld.name2 in ("", "world")
    anchor, relative_quat = weld.data[:3], weld.data[6:10]
    if is_to_the_world and not (anchor.any() or relative_quat.any()):
        weld.name1, weld.name2 = "world", weld.name1


def _harden(
    solimp: np.ndarray, solref: np.ndarray | None = None, is_hard_at_once: bool = False
) -> None:
    if solimp[1] < _DEFAULT_IMPEDANCE:
        return
    solimp[1] = _HIGHEST_IMPEDANCE
    if is_hard_at_once:
        solimp[0] = _HIGHEST_IMPEDANCE
    if solref is not None and tuple(solref) == _DEFAULT_SOLREF:
        solref[:] = _FIRM_SOLREF


def offer_pairs(spec: mujoco.MjSpec, robot: Robot, tune: Callable[[mujoco.MjSpec], None]) -> None:
    """Let `tune` edit or delete contacts as named pairs. MuJoCo's rules keep the others."""
    pairs = _add_pairs(spec, robot)
    offered = {pair.name: (pair.geomname1, pair.geomname2, _settings(pair)) for pair in pairs}
    tune(spec)
    remaining = {pair.name: pair for pair in spec.pairs}
    for name, (first, second, settings) in offered.items():
        if name not in remaining:
            if spec.geom(first) and spec.geom(second):
                spec.add_pair(geomname1=first, geomname2=second, margin=_NEVER_TOUCHING)
        elif _settings(remaining[name]) == settings:
            spec.delete(remaining[name])


def _add_pairs(spec: mujoco.MjSpec, robot: Robot) -> list[mujoco.MjsPair]:
    """A pair named "A on B" for the gripper and all it can touch, and for each loose object."""
    gripper = [geom for geom in spec.geoms if geom.name in (*robot.pads, robot.palm)]
    solid = [geom for geom in spec.geoms if geom.contype or geom.conaffinity]
    scene = [geom for geom in solid if not robot.owns(geom.name)]
    held = [pair for pair in itertools.product(gripper, scene) if pair[1].name != "floor"]
    loose = [
        (first, second)
        for first, second in itertools.combinations([*scene, spec.geom(robot.base_body)], 2)
        if first.parent != second.parent and (_is_loose(first) or _is_loose(second))
    ]
    return [_add_pair(spec, first, second) for first, second in (*held, *loose)]


def _is_loose(geom: mujoco.MjsGeom) -> bool:
    body = geom.parent
    while body.parent and not body.joints:
        body = body.parent
    return any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in body.joints)


def _add_pair(spec: mujoco.MjSpec, first: mujoco.MjsGeom, second: mujoco.MjsGeom) -> mujoco.MjsPair:
    """With the parameters that MuJoCo mixes from two geoms of equal priority."""
    slide, spin, roll = np.maximum(first.friction, second.friction)
    return spec.add_pair(
        name=f"{first.name} on {second.name}",
        geomname1=first.name,
        geomname2=second.name,
        condim=max(first.condim, second.condim),
        friction=(slide, slide, spin, roll, roll),
        margin=first.margin + second.margin,
        solimp=(first.solimp + second.solimp) / 2,
        solref=(first.solref + second.solref) / 2,
    )


def _settings(pair: mujoco.MjsPair) -> list[float]:
    return np.hstack([getattr(pair, name) for name in _PAIR_SETTINGS]).tolist()
