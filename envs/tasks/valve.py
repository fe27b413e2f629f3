"""FetchValve: find a valve, take hold of its T-handle and turn it to a goal angle."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import mujoco
import numpy as np

from rlmanip import assets
from rlmanip.envs.control.drive import DRIVE
from rlmanip.envs.geometry import length, saturate, sine_and_cosine, wrap
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.mechanism import MOST_YAW
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.sim.physics import MOCAP_PERIOD, Physics
from rlmanip.envs.task import STEP_LENGTH, Arrays, BatchRng, Bounds, Features, Task
from rlmanip.envs.validation import check_number

MOUNT, STEM, HANDLE = "valve:mount", "valve:stem", "valve:handle"
CENTRE = np.array([1.3, 0.75, 0.53])  # m, of the handle
SPREAD = np.array([0.12, 0.12, 0.0])  # m, each way
SUBSTEP = MOCAP_PERIOD / DRIVE.substeps
_GRIP_PER_ARM_FORCE = 3.75
_WRIST_LEVER = 0.1  # m: the wrist stalls at this times the force limit
_MOST_WRIST_LOAD = 0.42  # with more, the wrist alone is too slow for the time limit
_OFF_CENTRE = 0.02  # m; further out, the handle pries the fingers open
_SAFE_YAW = 3.5  # rad, well inside the wrist's limit
_STEP_ANGLE = 0.35  # rad, that the expert expects of a full action
_PRYING = 0.03  # m, by which the fingers part for each radian that they twist on the handle
_LOST_TWIST = 0.8  # rad, at which the expert takes a new grip


@dataclass(frozen=True, kw_only=True)
class Valve(Task):
    """The goal is the handle's unwrapped angle, anticlockwise from the x axis seen from above."""

    tolerance: float = 0.1  # rad
    handle_length: float = 0.12  # m, tip to tip
    handle_thickness: float = 0.024  # m
    friction_torque: float = 0.5  # N m, to break away and to keep turning
    damping: float = 0.4  # N m s/rad
    force_limit: float = 200.0  # N, along each axis

    object_body = HANDLE
    goal_body = "valve:goal"
    units = {
        **dict.fromkeys(("gripper_position", "valve_position", "valve_offset"), "m"),
        **dict.fromkeys(("finger_positions", "handle_length", "handle_thickness"), "m"),
        **dict.fromkeys(("gripper_yaw", "valve_angle", "handle_alignment", "valve_axis"), "rad"),
        "stem_distance": "m",
        "spoke_alignment": "rad",
    }
    start_entries: ClassVar[tuple[str, ...]] = ("valve_position", "valve_angle")
    symmetry: ClassVar[int] = 2  # how many times in a turn the handle looks the same
    turns: ClassVar[tuple[float, float]] = 0.5, np.pi  # rad, the shortest and the longest goal
    angle_limit: ClassVar[float] = 2 * np.pi  # rad, of what reset options may ask

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance, 1e-6, 2.5)
        check_number("handle_length", self.handle_length, 0.06, 0.3)
        check_number("handle_thickness", self.handle_thickness, 0.016, 0.05)
        check_number("friction_torque", self.friction_torque, 0, 1e4)
        check_number("damping", self.damping, 0, 1e3)
        check_number("force_limit", self.force_limit, 1, 1e4)

    @cached_property
    def arm(self) -> Arm:
        if self.has_motors:
            return Arm(turns_wrist=True, force_limit=self.force_limit)
        grip_force = _GRIP_PER_ARM_FORCE * self.force_limit
        return Arm(turns_wrist=True, force_limit=self.force_limit, grip_force=grip_force)

    def build_scene(self, spec: mujoco.MjSpec) -> None:
        valve = mujoco.MjSpec.from_file(str(assets.DIRECTORY / "valve.xml"))
        self.shape_handle(valve)
        valve.joint("stem").frictionloss = self.friction_torque
        valve.joint("stem").damping[0] = self.damping
        spec.attach(valve, prefix="valve:", frame=spec.worldbody.add_frame(pos=CENTRE))

    def shape_handle(self, valve: mujoco.MjSpec) -> None:
        radius = self.handle_thickness / 2
        end = self.handle_length / 2 - radius
        valve.geom("handle").fromto = (-end, 0, 0, end, 0, 0)
        valve.geom("handle_tip").pos[0] = end
        valve.geom("handle").size[0] = radius
        valve.geom("handle_tip").size[0] = 1.05 * radius

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        """Make friction and damping act as stated at any size, despite the long substeps."""
        stem = spec.joint(STEM)
        # The contact solver sees only inertia. A light stem would creep, and let fingers sink in.
        stem.armature = 0.001 * self.friction_torque + 0.4 * SUBSTEP * self.damping
        inertia = stem.armature + spec.body(self.object_body).inertia[2]
        stem.solref_friction = (0, friction_solref(self.damping, inertia))

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        return {
            "goal": (-self.angle_limit, self.angle_limit),
            "valve_angle": (-self.angle_limit, self.angle_limit),
            "valve_position": (CENTRE - SPREAD, CENTRE + SPREAD),
            "gripper_position": self.arm.start_bounds,
        }

    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        shortest = max(self.turns[0], 1.1 * self.tolerance)  # no episode starts solved
        turn = np.copysign(rng.uniform(shortest, self.turns[1]), rng.uniform(-1, 1))
        angle = rng.uniform(-np.pi, np.pi)
        angle = given.get("valve_angle", given["goal"] - turn if "goal" in given else angle)
        goal = given.get("goal", angle + turn)
        if (np.abs(goal - angle) > self.angle_limit).any():
            raise ValueError(f"goal is out of reach: over {self.angle_limit:.2f} from valve_angle")
        above = CENTRE + rng.uniform(-SPREAD + (0, 0, 0.06), SPREAD + (0, 0, 0.14), 3)
        return {
            "valve_position": CENTRE + rng.uniform(-SPREAD, SPREAD, 3),
            "valve_angle": angle,
            "goal": goal,
            "gripper_position": above,
        }

    def place(self, sim: Physics, ids: np.ndarray, start: Arrays) -> None:
        super().place(sim, ids, start)
        sim.mocap_position[MOUNT][ids] = start["valve_position"]
        sim.qpos[STEM][ids] = start["valve_angle"]

    def observe(self, sim: Physics, robot: RobotSensors) -> Arrays:
        position = sim.mocap_position[MOUNT]
        angle = sim.qpos[STEM]
        yaw = robot.yaw
        return {
            "gripper_position": robot.position,
            "valve_position": position,
            "valve_offset": position - robot.position,
            "finger_positions": robot.fingers,
            "gripper_yaw": yaw,
            "valve_angle": angle,
            "handle_alignment": sine_and_cosine(self.symmetry * (angle - yaw)),
            "gripper_velocity": robot.velocity,
            "finger_velocities": robot.finger_velocity,
            "yaw_velocity": robot.yaw_velocity,
            "valve_velocity": sim.qvel[STEM] * sim.per_step,
        }

    def achieved_goal(self, state: Arrays) -> np.ndarray:
        return state["valve_angle"]

    def stage_features(self, state: Arrays, robot: RobotSensors) -> Arrays:
        return {
            "reach_distance": length(state["valve_offset"]),
            "gripper_yaw": state["gripper_yaw"][:, 0],
            "is_grasped": robot.is_grasping,
            "contact_force": robot.contact_force,
        }

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        """To reach the handle is also to leave the wrist enough room for the turn."""
        to_turn = (goal - achieved)[..., 0]
        error = features("reach_distance") + self._want_of_room(to_turn, features)
        return {
            "reach": saturate(error, 0.15),
            "grasp": 1 - features("is_grasped"),
            "move": saturate(np.abs(to_turn), np.pi),
        }

    def goal_marker(self, state: Arrays, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return state["valve_position"], goal

    def ready_pose(self, start: Arrays) -> Arrays:
        thickness = start.get("handle_thickness", self.handle_thickness)
        return {
            "gripper_position": start["valve_position"],
            "gripper_yaw": wrap(start["valve_angle"], np.pi),
            "gripper_opening": np.full_like(start["goal"], thickness / 2 - 0.001),
        }

    def expert(self, state: Arrays, goal: np.ndarray) -> np.ndarray:
        yaw = state["gripper_yaw"]
        to_turn = goal - state["valve_angle"]
        twist = wrap(state["valve_angle"] - yaw, np.pi)  # the least that lines the fingers up
        load = self._load(_WRIST_LEVER)
        # A loaded wrist runs ahead of the handle, so it has less room.
        _, room = self.wrist_room
        final_yaw = yaw + twist + to_turn - self.wrist_middle(state)
        overshoot = np.abs(final_yaw) > room + self.tolerance - min(load, 1)
        twist = twist - np.pi * np.sign(to_turn) * overshoot  # grip it the other way round

        # A valve that is too stiff for the wrist alone is held off its centre, and also pushed.
        lever = min(_OFF_CENTRE, self.handle_length / 6) if load > _MOST_WRIST_LOAD else 0.0
        outwards = np.hstack([np.cos(yaw + twist), np.sin(yaw + twist), 0 * yaw])
        offset = state["valve_offset"] + lever * outwards

        is_over = length(offset[:, :2])[:, None] < 0.02
        lined_up = is_over & (np.abs(twist) < 0.5)
        gap = state["finger_positions"].sum(axis=1, keepdims=True)
        width = state.get("handle_thickness", self.handle_thickness)
        if self.has_motors:  # whose fingers are slow to open, and which a stiff valve pries apart
            stays_down = is_over & (np.abs(twist) < _LOST_TWIST)
            goes_down = lined_up & (gap > width + 0.01)
            lined_up = np.where(offset[:, 2:] > -0.012, stays_down, goes_down)
            width = width + _PRYING * np.abs(twist)
        around = lined_up & (np.abs(offset[:, 2:]) < 0.012)
        holding = around & (gap < width + 0.012)
        clear = offset[:, 2:] < -0.04
        move = offset + np.where(lined_up, 0, (0, 0, 0.06))
        move[:, :2] *= lined_up | clear

        gain = self.expert_gain
        effort = self.turning_effort(to_turn, _STEP_ANGLE, lever)
        wrist = np.where(holding, effort, gain * twist * (lined_up | clear) / _STEP_ANGLE)
        sideways = outwards[:, [1, 0, 2]] * (-1, 1, 0)
        push = (lever > 0) * holding * effort * sideways
        fingers = np.where(around, -1, 1)
        return np.clip(np.hstack([gain * move / STEP_LENGTH + push, fingers, wrist]), -1, 1)

    @cached_property
    def wrist_room(self) -> tuple[float, float]:
        """The middle of the wrist's range of yaw, and how far it can turn each way from there."""
        low, high = self.mechanism.yaw_range if self.has_motors else (-MOST_YAW, MOST_YAW)
        return (low + high) / 2, (high - low) / 2

    def wrist_middle(self, state: Arrays) -> np.ndarray | float:
        """The yaw at which the wrist would be in the middle of its range, in this posture."""
        middle, room = self.wrist_room
        if room == MOST_YAW:
            return middle
        mechanism = self.mechanism
        from_home = state["joint_positions"][:, -1:] - mechanism.home[-1]
        return middle + state["gripper_yaw"] - mechanism.yaw_per_wrist_angle * from_home

    def _want_of_room(
        self, to_turn: np.ndarray, features: Features, margin: float = 0.0
    ) -> np.ndarray:
        """5 cm for each radian by which the rest of the turn would take the wrist too far."""
        middle, room = self.wrist_room
        final_yaw = features("gripper_yaw") + to_turn - middle
        return 0.05 * np.maximum(np.abs(final_yaw) - min(room - margin, _SAFE_YAW), 0)

    @property
    def _likely_friction(self) -> float:
        return self.friction_torque

    def turning_effort(
        self, to_turn: np.ndarray, step_angle: float, lever: float = 0.0
    ) -> np.ndarray:
        """The expert's wrist action, which also makes up for friction, `lever` m off the stem."""
        stride = self.expert_gain * to_turn
        sign = np.clip(stride / (0.5 * self.tolerance), -1, 1)  # fades when nearly there
        return np.clip(stride / step_angle + self._load(_WRIST_LEVER + lever) * sign, -1, 1)

    def _load(self, lever: float) -> float:
        """The share of a full action that friction takes up, when pressed on `lever` metres."""
        return self._likely_friction / (lever * self.force_limit)


def friction_solref(damping: float | np.ndarray, inertia: float) -> float | np.ndarray:
    """The second entry of the `solref` with which friction stops the stem in one substep."""
    return -(1 / SUBSTEP + damping / inertia)
