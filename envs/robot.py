"""The Fetch arm: turns actions into targets, reports its own state, and is placed at poses."""

from dataclasses import dataclass, replace

import numpy as np

from rlmanip.envs.geometry import length
from rlmanip.envs.robots.fetch.kinematics import arm_angles
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.validation import check_choice, check_number

CONTROL_PERIOD = 0.04  # s
PER_STEP = np.array(CONTROL_PERIOD)  # times a rate; NumPy takes an array faster than a float
YAW_LIMIT = 1.5 * np.pi  # rad, each way
FULL_OPENING = 0.05  # m, per finger

# Names in the stock model.
TARGET = "robot0:mocap"
BASE = "robot0:base_link"
GRIPPER = PALM = "robot0:gripper_link"  # the body, and its geom
GRIP = "robot0:grip"
FINGERS = ("robot0:r_gripper_finger_link", "robot0:l_gripper_finger_link")
FINGER_JOINTS = ("robot0:r_gripper_finger_joint", "robot0:l_gripper_finger_joint")
FINGER_SERVOS = FINGER_JOINTS[::-1]  # named after their joints, and the left one first
FIRST_ARM_JOINT = "robot0:shoulder_pan_joint"
STOCK_GRIP_FORCE = 750.0  # N

GRIP_TO_GRIPPER = (0.0, 0.0, 0.02)  # m, when it points down
DOWN = np.array([[1.0, 0.0, 1.0, 0.0]])  # the gripper's orientation, not normalised
_DOWN_PHASES = np.array([0.0, 0.5, 0.0, -0.5]) * np.pi

Point = tuple[float, float, float]


@dataclass(frozen=True, kw_only=True)
class Drive:
    """How an action moves the target that the gripper is welded to, and how finely time is cut.

    The target is the gripper's position + `gain` * action + `lead` * velocity + `lift` upwards.
    """

    substeps: int
    time_constant: float  # s, of the weld
    gain: float  # m
    lead: float = 0.0  # s
    lift: float = 0.0  # m
    yaw_gain: float = 0.45  # rad

    def with_substeps(self, substeps: int) -> "Drive":
        """A drive that moves the gripper as fast as this one, with time cut more or less finely."""
        ratio = self._top_speed(self.substeps) / self._top_speed(substeps)
        return replace(
            self, substeps=substeps, gain=self.gain * ratio, yaw_gain=self.yaw_gain * ratio
        )

    def _top_speed(self, substeps: int) -> float:
        """Per unit of gain. A weld is a critically damped spring, which MuJoCo steps like this."""
        dt, rate = CONTROL_PERIOD / substeps, 1 / self.time_constant
        speed = 0.0
        for _ in range(5):
            gap = 1.0
            for _ in range(substeps):
                speed += dt * (rate**2 * gap - 2 * rate * speed)
                gap -= dt * speed
        return 1 - gap


# Fitted to the stock robot by benchmarks/calibrate.py. Stock moves 2% faster with its fingers
# shut, because only then does it aim from up-to-date poses.
DRIVE = Drive(substeps=4, time_constant=0.03, gain=0.0621, lift=0.00012)
SHUT_FINGERS_DRIVE = Drive(substeps=4, time_constant=0.03, gain=0.064, lift=0.00018)


@dataclass(frozen=True, kw_only=True)
class Arm:
    """How a task sets the robot up.

    Attributes:
        home: where the grip point starts, in metres.
        moves_fingers: if not, they stay shut.
        turns_wrist: adds yaw as a fifth action.
        force_limit: the newtons at which the arm stalls along each axis. None is the stock arm,
            which has 32,600.
        grip_force: the newtons with which each finger presses on an object 5 cm wide.
    """

    home: Point = (1.3419, 0.7491, 0.5347)
    base: Point = (0.6919, 0.7441, 0.0)  # m
    # m, from the base. The target stays in this box, which keeps the arm off the robot's body.
    workspace: tuple[Point, Point] = ((0.36, -0.45, 0.38), (1.2, 0.45, 1.0))
    drive: Drive = DRIVE
    moves_fingers: bool = True
    turns_wrist: bool = False
    force_limit: float | None = 200.0
    grip_force: float = 75.0

    def __post_init__(self) -> None:
        check_choice("moves_fingers", self.moves_fingers, (False, True))
        check_choice("turns_wrist", self.turns_wrist, (False, True))
        if self.force_limit is not None:
            check_number("force_limit", self.force_limit, 1, 1e5)
        check_number("grip_force", self.grip_force, 1, 1e5)

    @property
    def start_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """A box around the places where the grip point may start."""
        return np.add(self.base, (0.36, -0.45, 0.415)), np.add(self.base, (0.83, 0.45, 0.98))


class Robot:
    """The arm in every simulation of a batch. Velocities are per control step, as in stock."""

    def __init__(self, arm: Arm, sim: Physics, object_body: str | None = None):
        self.arm, self._object_body = arm, object_body
        self.position = sim.site_position[GRIP]
        self._sim = sim
        first = sim.model.joint(FIRST_ARM_JOINT).qposadr[0]
        self._angles = sim.all_qpos[:, first : first + 7]
        self._has_finger_joints = FINGER_JOINTS[0] in sim.qpos
        if self._has_finger_joints:
            self.fingers = sim.all_qpos[:, first + 7 : first + 9]
            self._finger_rates = sim.all_qvel[:, first + 7 : first + 9]
        else:
            self.fingers = self._finger_rates = np.zeros((sim.num_envs, 2))
        if arm.moves_fingers:
            servo = sim.model.actuator_ctrladr[sim.model.actuator(FINGER_SERVOS[0]).id]
            self._finger_targets = sim.all_ctrl[:, servo : servo + 2]
        self._low, self._high = np.add(arm.workspace, arm.base)[:, None]
        self._gain, self._lift = np.array(arm.drive.gain), np.array([[0, 0, arm.drive.lift]])

    @property
    def velocity(self) -> np.ndarray:
        return self._sim.sensor["grip_velocity"] * PER_STEP

    @property
    def finger_velocity(self) -> np.ndarray:
        return self._finger_rates * PER_STEP

    @property
    def yaw(self) -> np.ndarray:
        """`(n, 1)`, unwrapped: a quaternion composed from joint angles tells two turns apart."""
        quat = self._sim.body_quat[GRIPPER]
        return 2 * np.arctan2(quat[:, 3:] - quat[:, 1:2], quat[:, :1] + quat[:, 2:3])

    @property
    def yaw_velocity(self) -> np.ndarray:
        return self._sim.sensor["grip_spin"][:, 2:] * PER_STEP

    @property
    def object_offset(self) -> np.ndarray:
        """From the grip point to the task's object."""
        return self._sim.body_position[str(self._object_body)] - self.position

    @property
    def is_grasping(self) -> np.ndarray:
        """Whether the two fingers press on the task's object from opposite sides."""
        sensor = self._sim.sensor
        return np.vecdot(sensor["right_force"], sensor["left_force"]) < 0.0

    @property
    def contact_force(self) -> np.ndarray:
        """How hard each finger and the palm press on the task's object, summed, in newtons."""
        sensor = self._sim.sensor
        forces = np.array((sensor["right_force"], sensor["left_force"], sensor["palm_force"]))
        return np.add.reduce(length(forces))

    def step(self, action: np.ndarray, ids: np.ndarray | None = None) -> np.ndarray:
        """Carry out one action per env in `ids`, and return the mask of diverged envs."""
        sim, arm, drive = self._sim, self.arm, self.arm.drive
        # In place, and with arrays for constants: a single env spends half its time in such calls.
        target = action[:, :3] * self._gain
        target += sim.body_position[GRIPPER]
        target += self._lift
        if drive.lead:
            target += drive.lead * sim.sensor["grip_velocity"]
        np.minimum(np.maximum(target, self._low), self._high, out=sim.mocap_position[TARGET])

        if arm.turns_wrist:
            yaw = self.yaw + drive.yaw_gain * action[:, 4:]
            sim.mocap_quat[TARGET][:] = _down_at(np.minimum(np.maximum(yaw, -YAW_LIMIT), YAW_LIMIT))
        else:
            # As in stock, which aims only part of the way back to vertical.
            np.add(sim.body_quat[GRIPPER], DOWN, out=sim.mocap_quat[TARGET])

        if arm.moves_fingers:
            np.add(self.fingers[:, ::-1], action[:, 3:4], out=self._finger_targets)
        diverged = sim.step(ids)
        if self._has_finger_joints and not arm.moves_fingers:  # as in stock
            self.fingers[:] = 0.0
        return diverged

    def can_reach(self, position: np.ndarray) -> np.ndarray:
        return np.isfinite(arm_angles(position - self.arm.base, position[:, :1])[:, 0])

    def place(
        self, ids: np.ndarray, position: np.ndarray, yaw: np.ndarray, opening: np.ndarray
    ) -> None:
        """Put the grip point of freshly reset envs at `position`, at rest and pointing down."""
        if self.arm.moves_fingers:
            self.fingers[ids] = opening
        away = (position != self.arm.home).any(axis=1) | (yaw[:, 0] != 0)
        if not away.any():
            return
        ids, position, yaw = ids[away], position[away], yaw[away]
        angles = arm_angles(position - self.arm.base, yaw)
        if np.isnan(angles).any():
            point = position[np.isnan(angles[:, 0])][0].round(4).tolist()
            raise ValueError(f"gripper_position {point} is out of the arm's reach")
        self._angles[ids] = angles
        self._sim.all_qvel[ids] = 0.0
        self._sim.mocap_position[TARGET][ids] = position + GRIP_TO_GRIPPER
        self._sim.mocap_quat[TARGET][ids] = _down_at(yaw)


def _down_at(yaw: np.ndarray) -> np.ndarray:
    """`DOWN` turned about the vertical: (cos, -sin, cos, sin) of half the yaw."""
    return np.cos(0.5 * yaw + _DOWN_PHASES)
