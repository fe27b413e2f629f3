"""How a task sets the robot up."""

from dataclasses import dataclass, field

import numpy as np

from rlmanip.envs.control.drive import DRIVE, Drive
from rlmanip.envs.robots.description import Box, Point, Robot
from rlmanip.envs.robots.fetch import FETCH
from rlmanip.envs.validation import check_choice, check_number


@dataclass(frozen=True, kw_only=True)
class Arm:
    """Where the robot stands and starts, what it can move, and how strong it is."""

    robot: Robot = field(default=FETCH, repr=False)
    home: Point = FETCH.home  # m, where the grip point starts
    base: Point = FETCH.base_position
    workspace: Box = FETCH.workspace
    drive: Drive = DRIVE
    moves_fingers: bool = True  # if not, they stay shut
    turns_wrist: bool = False  # adds yaw as a fifth action
    force_limit: float | None = 200.0  # N along each axis, at which it stalls; None: the robot's
    grip_force: float = 75.0  # N, of each finger on an object 5 cm wide

    def __post_init__(self) -> None:
        check_choice("moves_fingers", self.moves_fingers, (False, True))
        check_choice("turns_wrist", self.turns_wrist, (False, True))
        if self.force_limit is not None:
            check_number("force_limit", self.force_limit, 1, 1e5)
        check_number("grip_force", self.grip_force, 1, 1e5)

    @property
    def start_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """A box around the places where the grip point may start."""
        low, high = np.add(self.base, self.robot.start_box)
        return low, high

    def joint_angles(self, position: np.ndarray, yaw: np.ndarray) -> np.ndarray:
        """For `(n, 3)` grip points and `(n, 1)` yaws, pointing down. NaN where out of reach."""
        return self.robot.inverse_kinematics(position - self.base, yaw)
