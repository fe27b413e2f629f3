"""A robot as data: `rlmanip.Robot`."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import mujoco

type Point = tuple[float, float, float]  # m
type Box = tuple[Point, Point]  # its lowest and its highest corner

PREFIX = "robot0:"  # of all of a robot's names, once it stands in a scene
TABLE_TOP = 0.4  # m


class Motor(NamedTuple):
    """A joint's limits. For a sliding joint or a finger, they are in m/s and N."""

    speed: float  # rad/s
    torque: float  # N m


class Robot:
    """An arm with a two-fingered gripper. Names are those of its MJCF. See docs/own_robot.md."""

    model: ClassVar[str | Path]  # the MJCF file, from the folder of the class's own file
    joints: ClassVar[Mapping[str, Motor]]  # from the base to the wrist
    home: ClassVar[Sequence[float]]  # rad or m: the arm reaches out, and the fingers point down
    tool_site: ClassVar[str]  # between the fingertips, and fixed to the hand
    pads: ClassVar[tuple[str, str]]  # the two bodies that grip
    fingers: ClassVar[Mapping[str, tuple[float, float]]]  # each driven joint: shut, and open
    finger_motor: ClassVar[Motor] = Motor(speed=0.05, torque=60.0)  # at each pad
    base_position: ClassVar[Point] = (0.85, 0.75, TABLE_TOP)
    substep: ClassVar[float] = 0.004  # s, the longest that is simulated well
    wrist_camera: ClassVar[Point] = (-0.09, 0.0, 0.08)  # m, in the tool's frame

    def load(self) -> mujoco.MjSpec:
        """The robot alone. Override this to edit it, or to put it together from several files."""
        owner = next(base for base in type(self).__mro__ if "model" in vars(base))
        source = getattr(sys.modules.get(owner.__module__), "__file__", None)  # none in a notebook
        folder = Path(source).parent if source else Path.cwd()
        path = folder / Path(self.model).expanduser()
        if not path.is_file():
            raise ValueError(f"there is no file {path}: give `model` from the folder {folder}")
        return mujoco.MjSpec.from_file(str(path))

    def simplify(self, spec: mujoco.MjSpec) -> None:
        """Give what `load` returned cheaper collision shapes, for `physics="fast"`."""


def is_robot_part(name: str) -> bool:
    return name.startswith(PREFIX)
