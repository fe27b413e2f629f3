"""What a task defines. Every method works on arrays with a leading batch axis."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, NamedTuple

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.geometry import length, saturate
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.description import TABLE_TOP, Point
from rlmanip.envs.robots.loading import load_robot
from rlmanip.envs.robots.mechanism import Mechanism
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.sim.physics import MOCAP_PERIOD, Physics
from rlmanip.envs.validation import check_number

type Arrays = dict[str, np.ndarray]
type Features = Callable[[str], np.ndarray]  # looks up one of `stage_features` by name
type Bounds = tuple[ArrayLike, ArrayLike]
type Varied = float | tuple[float, float]  # a pair is a range, drawn anew for each env and episode

MOTOR_PERIOD = 0.1  # s. In this time, real joints move about as far as "mocap" does in a step
STEP_LENGTH = 0.04  # m, that the experts expect of a full action
MOTOR_EXPERT_GAIN = 0.6  # of a small gap, closed in a step. With more, a real arm would overshoot
_APPLIED_BY_THE_ENV = {
    *("goal", "gripper_position", "gripper_yaw", "gripper_aim", "gripper_opening"),
    *("motor_gain", "joint_friction"),
}
_SCENE_HOOKS = ("scene", "stock_scene", "build_scene", "tune_fast_scene", "varied_fields")
_TIP_CLEARANCE = 0.004  # m, above the table
_HOVER = np.array([0.0, 0.0, 0.07])  # m above the ready pose, clear of the object


class Cameras(NamedTuple):
    names: tuple[str, ...]
    size: int  # pixels, each way
    has_depth: bool


class BatchRng:
    """The random numbers of one reset: a fixed-width block from each env's own generator.

    Drawing the block up front is what lets env `i` of a batch replay a single env exactly.
    """

    WIDTH = 160

    def __init__(self, generators: list[np.random.Generator]):
        self._block = np.empty((len(generators), self.WIDTH))
        for generator, row in zip(generators, self._block, strict=True):
            generator.random(out=row)
        self._used = 0

    def __len__(self) -> int:
        return len(self._block)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: int = 1) -> np.ndarray:
        """`(n, size)` numbers between `low` and `high`."""
        first = self._used
        self._used += size
        if self._used > self.WIDTH:
            raise ValueError(f"a task may draw at most {self.WIDTH} numbers per reset")
        return np.add(low, np.subtract(high, low) * self._block[:, first : self._used])


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """A scene, a way to start episodes in it, and what to observe. Fields are env arguments.

    A *start* is a dict of `(n, k)` arrays. The env applies its `goal`, and its `gripper_position`,
    `gripper_yaw`, `gripper_aim` and `gripper_opening` if it has them. The rest is for `place`. A
    *state* is what `observe` returns.
    """

    tolerance: float = 0.05
    robot: str = "fetch"  # or "panda", or "module:Class"
    control: str | None = None  # by default "mocap" for Fetch, and "tool" for other robots
    control_period: float | None = None  # s
    motor_gain: Varied = 1.0  # a factor on each joint's servo
    joint_friction: Varied = 0.0  # as a share of each joint's torque limit

    scene: ClassVar[str] = ""  # MJCF of what to add to the robot and its table
    object_body: ClassVar[str | None] = None  # the body that the gripper works on
    goal_body: ClassVar[str] = "goal"  # a mocap body that marks the goal in pictures, if any
    varied_fields: ClassVar[tuple[str, ...]] = ()  # of the model, which `place` may set per env
    hidden: ClassVar[tuple[str, ...]] = ()  # parts of `observe` that the agent does not get
    units: ClassVar[dict[str, str]] = {}  # "m" or "rad", of the parts of `observe` that have one
    adjustable: ClassVar[tuple[str, ...]] = ("tolerance",)  # fields that may be set on a live env
    start_entries: ClassVar[tuple[str, ...]] = ()  # that name no part of the scene
    views: ClassVar[dict[str, tuple[Point, Point]]] = {}  # a camera's place, and what it looks at
    expert_load_share: ClassVar[float] = 0.85  # of a load, that "torque"'s expert makes up for
    stock_scene: ClassVar[str] = "reach.xml"  # the gymnasium-robotics scene to build on

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance, 1e-6, 1e3)

    @property
    def arguments(self) -> dict[str, object]:
        """The fields, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def arm(self) -> Arm:
        return Arm()

    @cached_property
    def control_mode(self) -> str:
        if self.control is not None:
            return self.control
        return "mocap" if self.robot == "fetch" else "tool"

    @cached_property
    def has_motors(self) -> bool:
        return self.control_mode != "mocap"

    @property
    def dt(self) -> float:
        """The seconds that a step lasts."""
        return self.control_period or (MOTOR_PERIOD if self.has_motors else MOCAP_PERIOD)

    @cached_property
    def mechanism(self) -> Mechanism:
        return load_robot(self.robot)

    @cached_property
    def home(self) -> Point:
        """Where the grip point starts: the arm's home, but with real fingers clear of the table."""
        x, y, z = self.arm.home
        return x, y, max(z, self.lowest_grip)

    @cached_property
    def lowest_grip(self) -> float:
        """The grip point's height with real fingers just clear of the table. "mocap" has none."""
        if not self.has_motors:
            return -np.inf
        return TABLE_TOP + self.mechanism.tip_length + _TIP_CLEARANCE

    @property
    def expert_gain(self) -> float:
        """The share of a small gap that an expert closes in a step."""
        return MOTOR_EXPERT_GAIN if self.has_motors else 1.0

    @property
    def has_fitted_physics(self) -> bool:
        """Whether its contacts are fitted to those of stock Fetch. See `sim/contacts.py`."""
        return self.has_built_in_scene and not self.has_motors

    @cached_property
    def has_built_in_scene(self) -> bool:
        return self._built_in_base is not Task and not any(map(self.overrides, _SCENE_HOOKS))

    @property
    def cameras(self) -> Cameras | None:
        """If it has any, the agent gets their pictures, and not the achieved goal."""
        return None

    def build_scene(self, spec: mujoco.MjSpec) -> None:  # noqa: B027
        """Edit the spec, which holds the robot, its table and `scene`."""

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:  # noqa: B027
        """Adjust the shapes of fast physics, and its contact pairs, which are named "A on B"."""

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        """The entries of a start that `reset(options=...)` may set, with their ranges."""
        return {"gripper_position": self.arm.start_bounds}

    @abstractmethod
    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        """A random start. The env then overrides it with the `given` reset options."""

    def place(self, sim: Physics, ids: np.ndarray, start: Arrays) -> None:
        """Write the objects' part of a start into the simulations `ids`. By default, an entry
        that is named after a joint, a free or mocap body or an actuator sets it.
        """
        for name, rows in start.items():
            if name in _APPLIED_BY_THE_ENV or name in self.start_entries:
                continue
            if name in sim.placeable or not self.overrides("place"):  # which may know the name
                sim.place(name, ids, rows)

    @abstractmethod
    def observe(self, sim: Physics, robot: RobotSensors) -> Arrays:
        """The named `(n, k)` parts of the observation, in order. None may depend on the goal."""

    @abstractmethod
    def achieved_goal(self, state: Arrays) -> np.ndarray:
        """The `(n, k)` goal that the observed state achieves."""

    def stage_features(self, state: Arrays, robot: RobotSensors) -> Arrays:
        """Entries for `info`, which `stages` may read. None may depend on the goal."""
        if self.object_body is None:
            return {}
        can_grasp = robot.arm.moves_fingers
        is_grasped = robot.is_grasping if can_grasp else np.zeros(len(robot.position), bool)
        return {"reach_distance": length(robot.object_offset), "is_grasped": is_grasped}

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        """How much remains, from 0 to 1, of each stage: "reach", "grasp" (if any) and "move".

        Unlike the other methods, this takes any number of batch axes, or none.
        """
        remaining = {"move": saturate(length(goal - achieved), 5 * self.tolerance)}
        if self.object_body is not None:
            remaining["reach"] = saturate(features("reach_distance"), 0.07)
            remaining["grasp"] = 1 - features("is_grasped")
        return remaining

    def goal_marker(self, state: Arrays, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `(n, 3)` position and `(n, 1)` yaw, or `(n, 4)` quaternion, of the `goal_body`."""
        return goal, np.zeros((len(goal), 1))

    def apply_randomization(self, model: mujoco.MjModel, state: Arrays) -> None:  # noqa: B027
        """Make the drawn model match one env's `varied_fields`, given its row of `state`."""

    def dress(self, model: mujoco.MjModel, state: Arrays) -> None:
        """The same under its name in 0.1.0. The env calls this, so a task may define either."""
        self.apply_randomization(model, state)

    def expert(self, state: Arrays, goal: np.ndarray) -> np.ndarray:
        """A scripted policy that reads its phase from the observation. It gives tool commands:
        three moves, the fingers and, if the arm turns its wrist, yaw and then any aim.
        """
        raise NotImplementedError(f"{type(self).__name__} has no scripted expert")

    def ready_pose(self, start: Arrays) -> Arrays:
        """The gripper's part of a start that is ready for work: at the object, or holding it."""
        raise NotImplementedError(f"{type(self).__name__} has no start-state curriculum")

    def ease(self, start: Arrays, amount: np.ndarray) -> Arrays:
        """Move the gripper up, over the object and down to `ready_pose`, by `(n, 1)` `amount`.

        At 0 the start is unchanged, at 2/3 the gripper hovers, and at 1 it is ready.
        """
        ready = start | self.ready_pose(start)
        rise = np.clip(amount / (1 / 6), 0, 1)
        cross = np.clip((amount - 1 / 6) / (2 / 3 - 1 / 6), 0, 1)
        descend = np.clip((amount - 2 / 3) / (1 - 2 / 3), 0, 1)
        here = start["gripper_position"]
        to_hover = ready["gripper_position"] + _HOVER - here
        climb = np.maximum(to_hover, 0) * (0, 0, 1)
        full_opening = self.mechanism.gripper.full_opening
        return start | {
            "gripper_position": here + rise * climb + cross * (to_hover - climb) - descend * _HOVER,
            "gripper_yaw": (1 - cross) * start["gripper_yaw"] + cross * ready["gripper_yaw"],
            "gripper_opening": np.where(amount < 1, full_opening, ready["gripper_opening"]),
        }

    def overrides(self, name: str) -> bool:
        """Whether a class of the user's has redefined `name`."""
        return getattr(type(self), name) is not getattr(self._built_in_base, name)

    @cached_property
    def _built_in_base(self) -> type:
        return next(base for base in type(self).__mro__ if base.__module__.startswith("rlmanip."))
