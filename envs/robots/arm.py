"""How a task sets the robot up."""

from dataclasses import dataclass

import numpy as np

from rlmanip.envs.control.drive import DRIVE, Drive
from rlmanip.envs.robots.description import Point
from rlmanip.envs.robots.fetch import Fetch
from rlmanip.envs.validation import check_choice, check_number

_START_BOX = (0.36, -0.45, 0.415), (0.83, 0.45, 0.98)  # m, from Fetch's base


@dataclass(frozen=True, kw_only=True)
class Arm:
    """Where the robot stands and starts, what it can move, and how strong it is."""

    home: Point = (1.3419, 0.7491, 0.5347)  # m, where the grip point starts
    base_offset: Point = (0.0, 0.0, 0.0)  # m, from the robot's usual place
    moves_fingers: bool = True  # if not, they stay shut
    turns_wrist: bool = False  # under "mocap" and "tool", adds yaw as a fifth action

    # With motors. Their own limits hold too.
    tool_speed: float = 0.4  # m/s along each axis, that a full action asks for
    turn_speed: float = 2.5  # rad/s, likewise

    # Under "mocap".
    drive: Drive = DRIVE
    force_limit: float | None = 200.0  # N along each axis, at which it stalls; None: as in stock
    grip_force: float = 75.0  # N, of each finger on an object 5 cm wide

    def __post_init__(self) -> None:
        check_choice("moves_fingers", self.moves_fingers, (False, True))
        check_choice("turns_wrist", self.turns_wrist, (False, True))
        check_number("tool_speed", self.tool_speed, 1e-3, 10)
        check_number("turn_speed", self.turn_speed, 1e-3, 20)
        if self.force_limit is not None:
            check_number("force_limit", self.force_limit, 1, 1e5)
        check_number("grip_force", self.grip_force, 1, 1e5)

    @property
    def fetch_base(self) -> np.ndarray:
        return np.add(Fetch.base_position, self.base_offset).round(9)

    @property
    def start_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """A box around the places where the grip point may start."""
        low, high = self.fetch_base + _START_BOX
        return low, high
