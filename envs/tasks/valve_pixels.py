"""FetchValvePixels: the valve task, seen through a head and a wrist camera."""

from dataclasses import dataclass

from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.task import Arrays, Cameras
from rlmanip.envs.tasks.valve import Valve
from rlmanip.envs.validation import check_choice, check_integer


@dataclass(frozen=True, kw_only=True)
class ValvePixels(Valve):
    image_size: int = 64  # pixels, each way
    depth: bool = False

    hidden = ("valve_position", "valve_offset", "valve_angle", "handle_alignment", "valve_velocity")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("image_size", self.image_size, 8, 1024)
        check_choice("depth", self.depth, (False, True))

    @property
    def cameras(self) -> Cameras:
        return Cameras(("head", "wrist"), int(self.image_size), self.depth)

    def stage_features(self, state: Arrays, robot: RobotSensors) -> Arrays:
        """With labels, from which to learn an estimator."""
        labels = {name: state[name].copy() for name in ("valve_position", "valve_velocity")}
        return super().stage_features(state, robot) | labels
