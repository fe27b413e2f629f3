"""The stand that ValveTilted's panel is hinged on. It is only drawn."""

import mujoco
import numpy as np

from rlmanip.envs.robots.description import TABLE_TOP

_TABLE_EDGE = 1.55  # m along x, on the far side from the robot
_POST_RADIUS = 0.022  # m
_FOOT_RADIUS, _FOOT_HEIGHT = 0.06, 0.012  # m
_CLEARANCE = 0.08  # m, of the foot's centre from the table's edge


def add_stand(valve: mujoco.MjSpec) -> None:
    """A mocap body, for the task to put at the hinge."""
    body = valve.worldbody.add_body(name="post", mocap=True)
    for name, radius in (("post", _POST_RADIUS), ("foot", _FOOT_RADIUS)):
        geom = body.add_geom(valve.find_default("trim"), name=name, material="wall dark_steel")
        geom.size[:2] = radius, _FOOT_HEIGHT / 2


def show_stand(model: mujoco.MjModel, hinge: np.ndarray) -> None:
    """Stand it on the table, or on the floor behind that. Near the edge, it leans."""
    x, y, _ = hinge
    if x < _TABLE_EDGE:
        ground = (min(x, _TABLE_EDGE - _CLEARANCE), y, TABLE_TOP)
    else:
        ground = (max(x, _TABLE_EDGE + _CLEARANCE), y, 0.0)
    to_ground = ground - hinge
    post, foot = model.geom("valve:post"), model.geom("valve:foot")
    post.pos = to_ground / 2
    post.size[1] = np.linalg.norm(to_ground) / 2
    mujoco.mju_quatZ2Vec(post.quat, -to_ground)
    foot.pos = to_ground + (0, 0, _FOOT_HEIGHT / 2)
    post.sameframe = foot.sameframe = 0  # or MuJoCo would ignore those poses
