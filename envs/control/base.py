"""What a batch of episodes asks of any controller."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.task import Arrays


class Controller(ABC):
    """Turns actions between -1 and 1 into motion. Zeros keep a resting robot still."""

    units: ClassVar[dict[str, str]] = {}  # of the parts that `observe` gives
    action_size: int
    sensors: RobotSensors

    @abstractmethod
    def step(self, action: np.ndarray, ids: np.ndarray | None = None) -> np.ndarray:
        """Carry out one action per env in `ids`, and return the mask of diverged envs."""

    @abstractmethod
    def place(self, ids: np.ndarray, start: Arrays) -> None:
        """Put the robots of freshly reset envs at rest, as the start's gripper entries say."""

    @abstractmethod
    def can_reach(self, start: Arrays) -> np.ndarray:
        """An `(n, 1)` mask."""

    def follow(self, command: np.ndarray, state: Arrays) -> np.ndarray:
        """The actions that carry out an expert's tool commands, from the observed state alone."""
        return command

    def observe(self) -> Arrays:
        """Parts for the observation, after the task's."""
        return {}

    def measure(self) -> Arrays:
        """Entries for `info`."""
        return {}

    def sample_robot(self, generators: list[np.random.Generator]) -> Arrays:
        """Entries of a start for what differs from one episode's robot to the next."""
        return {}


def out_of_reach(start: Arrays, is_unreachable: np.ndarray) -> ValueError:
    point = start["gripper_position"][is_unreachable][0].round(4).tolist()
    return ValueError(f"gripper_position {point} is out of the arm's reach")
