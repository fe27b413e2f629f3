"""Collisions of fast physics.

The robot gets primitive shapes. A built-in scene gets a list of what can touch, with contacts that
are fitted to the stock model. Any other scene collides by MuJoCo's own rules, with firm contacts.
"""

import itertools
from collections.abc import Collection

import mujoco
import numpy as np

from rlmanip.envs.robots.description import is_robot_part
from rlmanip.envs.robots.fetch import stock_model as fetch
from rlmanip.envs.robots.parts import carrier_of
from rlmanip.envs.task import Task

# With long substeps, a firm table throws a sliding block into the air. This one starts soft and
# hardens with depth; it is fitted to the stock block's motion under pushes.
_TABLE_SOLIMP, _TABLE_SOLREF = (0.5, 0.999, 0.006, 0.5, 2), (0.025, 1.2)
# The palm can crush an object against the table. Fingers this hard would lose their grasp.
_PALM_SOLIMP = (0.95, 0.995, 0.005, 0.5, 2)

_DEFAULT_IMPEDANCE, _HIGHEST_IMPEDANCE = 0.95, 0.9999
_GRIPPER_SOLIMP = (0.9999, 0.9999, 0.0001, 0.5, 2)
_DEFAULT_SOLREF, _FIRM_SOLREF = (0.02, 1), (0.008, 1)
_CUSHION_SOLIMP = (0.95, 0.9999, 0.002, 0.5, 2)
_FIRM_IMPRATIO = 50.0
_NEVER_TOUCHING = -1e3  # m, as a pair's margin
_PAIR_SETTINGS = ("condim", "friction", "gap", "margin", "solimp", "solref", "solreffriction")


def list_contacts(spec: mujoco.MjSpec) -> None:
    """Name the pairs of a built-in scene that can touch, which spares MuJoCo its search."""
    for pair in _add_pairs(spec, (*fetch.PADS, fetch.HAND)):
        if "table" in (pair.geomname1, pair.geomname2):
            soften_table(pair)
        elif pair.geomname1 == fetch.HAND:
            pair.solimp = _PALM_SOLIMP
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0


def soften_table(pair: mujoco.MjsPair) -> None:
    pair.solimp, pair.solref = _TABLE_SOLIMP, _TABLE_SOLREF


def make_constraints_firm(spec: mujoco.MjSpec) -> None:
    """Harden contacts, limits, equalities and friction, unless they were made soft on purpose.

    MuJoCo's give way by force over mass, so that fingers shut right through 50 g, and they take so
    long to brake that a thin door swings through its stop. A contact's first touch stays soft: if
    that is hard too, a rolling ball comes off a wall with energy that it never had.
    """
    for geom in spec.geoms:
        if is_robot_part(geom.name):
            geom.solimp, geom.solref = _GRIPPER_SOLIMP, _FIRM_SOLREF
        elif geom.name in ("table", "floor") or _is_loose(geom):
            _harden(geom.solimp)  # what falls on the table lands as it does in plain MuJoCo
        else:
            _harden(geom.solimp, geom.solref)
    for pair in spec.pairs:
        touches_robot = is_robot_part(pair.geomname1) or is_robot_part(pair.geomname2)
        _harden(pair.solimp, pair.solref, is_hard_at_once=touches_robot)
    for equality in (each for each in spec.equalities if not is_robot_part(each.name1)):
        _harden(equality.solimp, equality.solref, is_hard_at_once=True)
        _anchor_at_its_body(equality)
    for part in (*spec.joints, *spec.tendons):
        if not is_robot_part(part.name):
            _harden(part.solimp_limit, part.solref_limit)
    stop_creep(spec)


def cushion_robot(spec: mujoco.MjSpec, pads: Collection[str]) -> None:
    """Pads and covers give a little, which a real arm's momentum needs. Links slide off each other:
    with friction they would wedge.
    """
    gripping = {geom.name for pad in pads for geom in spec.body(pad).find_all("geom")}
    for geom in spec.geoms:
        if is_robot_part(geom.name):
            geom.solimp, geom.solref = _CUSHION_SOLIMP, _DEFAULT_SOLREF
            if geom.name not in gripping:
                geom.condim = 1


def stop_grasps_creeping(spec: mujoco.MjSpec) -> None:
    """Friction gives way as a contact does, so an object would slide out from cushioned pads."""
    if spec.option.impratio == 1:  # and not as the scene or the robot has chosen
        spec.option.impratio = _FIRM_IMPRATIO
        spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC  # a pyramid would harden contacts too


def stop_creep(spec: mujoco.MjSpec) -> None:
    """Make the friction of joints and tendons hold still until the load exceeds it."""
    for part in (*spec.joints, *spec.tendons):
        if not is_robot_part(part.name):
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


def tune_pairs(spec: mujoco.MjSpec, task: Task, gripper_bodies: Collection[str]) -> None:
    """Let the task edit or delete contacts as named pairs. MuJoCo's rules keep the others."""
    if type(task).tune_fast_scene is Task.tune_fast_scene:
        return
    pairs = _add_pairs(spec, gripper_bodies)
    offered = {pair.name: (pair.geomname1, pair.geomname2, _settings(pair)) for pair in pairs}
    task.tune_fast_scene(spec)
    remaining = {pair.name: pair for pair in spec.pairs}
    for name, (first, second, settings) in offered.items():
        if name not in remaining:
            if spec.geom(first) and spec.geom(second):
                spec.add_pair(geomname1=first, geomname2=second, margin=_NEVER_TOUCHING)
        elif _settings(remaining[name]) == settings:
            spec.delete(remaining[name])


def _add_pairs(spec: mujoco.MjSpec, gripper_bodies: Collection[str]) -> list[mujoco.MjsPair]:
    """A pair named "A on B" for the gripper and all it can touch, and for each loose object."""
    solid = [geom for geom in spec.geoms if geom.contype or geom.conaffinity]
    gripper = [geom for geom in solid if geom.parent.name in gripper_bodies]
    base = [geom for geom in solid if geom.name == fetch.BASE]
    scene = [geom for geom in solid if not is_robot_part(geom.name)]
    held = [pair for pair in itertools.product(gripper, scene) if pair[1].name != "floor"]
    loose = [
        (first, second)
        for first, second in itertools.combinations([*scene, *base], 2)
        if first.parent != second.parent and (_is_loose(first) or _is_loose(second))
    ]
    return [_add_pair(spec, first, second) for first, second in (*held, *loose)]


def _is_loose(geom: mujoco.MjsGeom) -> bool:
    joints = carrier_of(geom.parent).joints
    return any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in joints)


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
