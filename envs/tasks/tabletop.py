"""What Push, Slide and PickAndPlace share: a loose object on the table, seen as in stock Fetch."""

from dataclasses import dataclass
from typing import ClassVar

import mujoco
import numpy as np

from rlmanip.envs.geometry import euler_angles, length
from rlmanip.envs.robots.description import Box, is_robot_part
from rlmanip.envs.robots.fetch.stock import StockTask
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.sim.contacts import soften_table
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import Arrays, BatchRng, Bounds
from rlmanip.envs.validation import check_number

OBJECT = "object0"
OBJECT_JOINT = "object0:joint"
CLEARANCE = 0.1  # m, the least distance from the object to the gripper's home
_CANDIDATES = 64
_FIRM_GRASP = 0.99  # an impedance. With softer pads, the heavy block would creep out of them


@dataclass(frozen=True, kw_only=True)
class Tabletop(StockTask):
    """The goal is the object's position."""

    object_spread: float = 0.15  # m, each way from the gripper's home

    object_body = OBJECT
    adjustable = ("tolerance", "object_spread", "goal_spread")
    units = dict.fromkeys(
        ("gripper_position", "object_position", "object_offset", "finger_positions"), "m"
    ) | {"object_rotation": "rad"}
    start_entries = ("object_position",)
    object_height: ClassVar[float] = 0.4249  # m, of its centre at rest
    option_box: ClassVar[Box] = (1.1, 0.45, 0.42), (1.52, 1.05, 0.43)  # m, for object and goal

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("object_spread", self.object_spread, CLEARANCE, 1)

    def build_scene(self, spec: mujoco.MjSpec) -> None:
        super().build_scene(spec)
        spec.body(OBJECT).pos = (1.25, 0.53, self.object_height)
        spec.geom(OBJECT).rgba = (0.9, 0.35, 0.1, 1)
        spec.delete(spec.site(OBJECT))
        spec.add_sensor(
            name="object_spin",
            type=mujoco.mjtSensor.mjSENS_FRAMEANGVEL,
            objtype=mujoco.mjtObj.mjOBJ_XBODY,
            objname=OBJECT,
        )

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        if not self.has_built_in_scene:
            return
        on_table = spec.pair(f"table on {OBJECT}")
        on_table.margin = 0.00201  # how far it would sink in
        if not self.has_motors:
            return
        soften_table(on_table)
        if not self.arm.moves_fingers:
            return
        for pair in spec.pairs:
            if pair.geomname2 == OBJECT and is_robot_part(pair.geomname1):
                pair.solimp[0] = _FIRM_GRASP

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        return {"goal": self.option_box, "object_position": self.option_box} | super().option_bounds

    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        # Rejection sampling, with a fixed number of tries and a corner as the last resort.
        spread = self.object_spread
        tries = rng.uniform(-spread, spread, 2 * _CANDIDATES).reshape(len(rng), _CANDIDATES, 2)
        tries[:, -1] = spread
        offset = tries[np.arange(len(rng)), (length(tries) >= CLEARANCE).argmax(axis=1)]
        return {
            "object_position": self._on_table(offset),
            "goal": self._on_table(rng.uniform(-self.goal_spread, self.goal_spread, 2)),
        }

    def place(self, sim: Physics, ids: np.ndarray, start: Arrays) -> None:
        super().place(sim, ids, start)
        sim.qpos[OBJECT_JOINT][ids, :3] = start["object_position"]

    def observe(self, sim: Physics, robot: RobotSensors) -> Arrays:
        position = sim.body_position[OBJECT]
        gripper_velocity = robot.velocity
        return {
            "gripper_position": robot.position,
            "object_position": position,
            "object_offset": position - robot.position,
            "finger_positions": robot.fingers,
            "object_rotation": euler_angles(sim.body_matrix[OBJECT]),
            "object_velocity": sim.qvel[OBJECT_JOINT][:, :3] * sim.per_step - gripper_velocity,
            "object_spin": sim.sensor["object_spin"] * sim.per_step,
            "gripper_velocity": gripper_velocity,
            "finger_velocities": robot.finger_velocity,
        }

    def achieved_goal(self, state: Arrays) -> np.ndarray:
        return state["object_position"]

    def _on_table(self, offset: np.ndarray) -> np.ndarray:
        """The object's resting positions at `(n, 2)` offsets from the gripper's home."""
        height = np.full((len(offset), 1), self.object_height)
        return np.hstack([offset + self.arm.home[:2], height])
