"""The frame that every robot's tool has here, whatever the axes of its own site.

Its x points along the fingers, which open along its y.
"""

import mujoco
import numpy as np

from rlmanip.envs.geometry import direction
from rlmanip.envs.robots.description import PREFIX, Robot
from rlmanip.envs.robots.parts import hand_of, pad_geoms

TOOL_SITE, _WRIST_SITE = "tool frame", "wrist frame"  # the second is at the hand's origin
TOOL, WRIST = PREFIX + TOOL_SITE, PREFIX + _WRIST_SITE  # their names in a scene

_Same = mujoco.mjtSameFrame
_CAMERA = {"xyaxes": (0, -1, 0, 0.5, 0, 0.87), "fovy": 70}


def find(
    robot: Robot, spec: mujoco.MjSpec, opened: mujoco.MjData
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Its position in the hand, and a quaternion for each way round that the pads can be taken."""
    hand, site = opened.body(hand_of(robot, spec).name), opened.site(robot.tool_site)
    first, second = (
        np.mean([opened.geom(name).xpos for name in pad], axis=0) for pad in pad_geoms(robot, spec)
    )
    axes = site.xmat.reshape(3, 3).T
    axes = np.vstack([axes, -axes])
    along = axes[np.argmax(axes @ ((first + second) / 2 - hand.xpos))]
    across = direction(first - second - along * np.dot(first - second, along))

    to_hand = hand.xmat.reshape(3, 3).T
    quats = [np.zeros(4), np.zeros(4)]
    for quat, side in zip(quats, (across, -across), strict=True):
        rotation = to_hand @ np.array([along, side, np.cross(along, side)]).T
        mujoco.mju_mat2Quat(quat, rotation.ravel())
    return to_hand @ (site.xpos - hand.xpos), quats


def add_site(hand: mujoco.MjsBody) -> None:
    """Before the model is compiled. `move_site` then puts it in its place."""
    hand.add_site(name=TOOL_SITE, rgba=(0, 0, 0, 0))


def move_site(model: mujoco.MjModel, position: np.ndarray, quat: np.ndarray) -> None:
    site = model.site(TOOL_SITE)
    site.pos, site.quat = position, quat
    is_unturned = np.allclose(quat[1:], 0)  # a shortcut that the compiler would note
    site.sameframe = int(_Same.mjSAMEFRAME_BODYROT if is_unturned else _Same.mjSAMEFRAME_NONE)


def equip(robot: Robot, spec: mujoco.MjSpec, position: np.ndarray, quat: np.ndarray) -> None:
    """Give the hand its two sites and its camera."""
    hand = hand_of(robot, spec)
    spec.delete(spec.site(TOOL_SITE))
    hand.add_site(name=TOOL_SITE, pos=position, quat=quat, rgba=(0, 0, 0, 0))
    hand.add_site(name=_WRIST_SITE, pos=(0, 0, 0), quat=quat, rgba=(0, 0, 0, 0))
    camera = hand.add_camera(name="wrist", pos=robot.wrist_camera, **_CAMERA)
    camera.set_frame(hand.add_frame(pos=position, quat=quat))
