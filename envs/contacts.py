"""Collisions of fast physics: primitive shapes for the robot, and a list of what can touch."""

import itertools

import mujoco
import numpy as np

from rlmanip.envs.robot import BASE, FINGER_JOINTS, FINGERS, PALM

# With long substeps, a firm table throws a sliding block into the air. This one starts soft and
# hardens with depth; it is fitted to the stock block's motion under pushes.
_TABLE_SOLIMP, _TABLE_SOLREF = (0.5, 0.999, 0.006, 0.5, 2), (0.025, 1.2)
# The palm can crush an object against the table. Fingers this hard would lose their grasp.
_PALM_SOLIMP = (0.95, 0.995, 0.005, 0.5, 2)

# Centres and half sizes of boxes that stand in for meshes. While the gripper stays in the
# workspace, no other link comes near the table or what is on it.
_BOXES = {PALM: ((-0.092, 0, 0), (0.061, 0.059, 0.036)), BASE: ((0, 0, 0.18), (0.28, 0.26, 0.18))}


def use_primitive_shapes(spec: mujoco.MjSpec) -> None:
    for name, (centre, half_size) in _BOXES.items():
        geom = spec.geom(name)
        geom.type, geom.meshname = mujoco.mjtGeom.mjGEOM_BOX, ""
        geom.pos, geom.size = centre, half_size


def fuse_fingers(spec: mujoco.MjSpec) -> None:
    """One rigid box for two shut fingers, which is faster. For `Task.tune_fast_scene`."""
    for joint in FINGER_JOINTS:
        spec.delete(spec.joint(joint))
    for pair in spec.pairs:
        if pair.geomname1 == FINGERS[1]:
            spec.delete(pair)
    spec.delete(spec.geom(FINGERS[1]))
    both = spec.geom(FINGERS[0])
    both.pos[1], both.size[1] = -0.0159, 0.0149


def list_contacts(spec: mujoco.MjSpec) -> None:
    """Name the pairs that can touch, which spares MuJoCo its search for them."""
    for index, geom in enumerate(spec.geoms):
        geom.name = geom.name or f"geom{index}"
    gripper = [geom for geom in spec.geoms if geom.name in (*FINGERS, PALM)]
    scene = [geom for geom in spec.geoms if not geom.name.startswith("robot0:")]
    for hand, thing in itertools.product(gripper, scene):
        if thing.name != "floor":
            _add_pair(spec, hand, thing)
    for first, second in itertools.combinations([*scene, spec.geom(BASE)], 2):
        if first.parent != second.parent and (_is_loose(first) or _is_loose(second)):
            _add_pair(spec, first, second)
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = 0


def _is_loose(geom: mujoco.MjsGeom) -> bool:
    return any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in geom.parent.joints)


def _add_pair(spec: mujoco.MjSpec, first: mujoco.MjsGeom, second: mujoco.MjsGeom) -> None:
    """A pair with the parameters that MuJoCo would mix from its geoms, but for two exceptions."""
    slide, spin, roll = np.maximum(first.friction, second.friction)
    solimp, solref = (first.solimp + second.solimp) / 2, (first.solref + second.solref) / 2
    if "table" in (first.name, second.name):
        solimp, solref = _TABLE_SOLIMP, _TABLE_SOLREF
    elif first.name == PALM:
        solimp = _PALM_SOLIMP
    spec.add_pair(
        name=f"{first.name} on {second.name}",
        geomname1=first.name,
        geomname2=second.name,
        condim=max(first.condim, second.condim),
        friction=(slide, slide, spin, roll, roll),
        margin=first.margin + second.margin,
        solimp=solimp,
        solref=solref,
    )
