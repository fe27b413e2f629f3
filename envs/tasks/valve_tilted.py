"""ValveTilted: turn a valve whose stem points anywhere from upright to level."""

from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from rlmanip import assets
from rlmanip.envs.geometry import (
    DOWN,
    direction,
    length,
    rotate,
    saturate,
    sine_and_cosine,
    swing_quaternion,
    wrap,
)
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import Arrays, BatchRng, Bounds, Features, Varied
from rlmanip.envs.tasks import valve_handles as handles
from rlmanip.envs.tasks.valve import MOUNT, STEM, SUBSTEP, Valve, friction_solref
from rlmanip.envs.tasks.valve_approach import approach_error
from rlmanip.envs.tasks.valve_stand import add_stand, show_stand
from rlmanip.envs.tasks.valve_tilted_expert import HOVER, along_handle, tool_commands
from rlmanip.envs.validation import check_choice, check_number, check_range, read_range
from rlmanip.errors import UsageError

# Valves and grippers start on two ellipsoids about this point, each facing outwards. So a level
# stem is higher and further away than an upright one, which gives a robot's wrist room.
FOCUS = np.array([1.25, 0.75, 0.98])  # m
VALVE_RADII = np.array([0.32, 0.25, 0.345])  # m
GRIPPER_RADII = np.array([0.19, 0.14, 0.185])
VALVE_SPREAD = np.array([0.03, 0.1, 0.03])  # m, each way
GRIPPER_SPREAD = np.array([0.03, 0.08, 0.03])
MOST_BEARING = np.pi / 6  # rad, of a stem from facing the robot
_MOST_START_TILT = np.pi / 3  # rad, of the gripper
POST = "valve:post"
_HINGE_DEPTH = 0.17  # m, behind the handle
_SLIDING_SPEED = 0.5  # rad/s, at which friction has fallen from its break-away value
_WRIST_MARGIN = 0.3  # rad, since the wrist's range of yaw shifts with the arm's posture


@dataclass(frozen=True, kw_only=True)
class ValveTilted(Valve):
    """The goal is the handle's angle on its panel, anticlockwise seen from the handle's side."""

    tilt: Varied = (0.0, np.pi / 2)  # rad, of the stem from upright
    handle: str = "any"  # or one of `HANDLES`
    breakaway_ratio: float = 1.6  # friction at rest over friction in motion

    turns = 0.5, 2.6  # a Panda's wrist can turn any bar this far with one grip
    varied_fields = ("geom_contype", "geom_conaffinity", "jnt_range")
    start_entries = (*Valve.start_entries, "valve_tilt", "valve_axis", "handle_kind")
    units = Valve.units | {"grip_offset": "m", "stem_offset": "m", "stem_direction": "rad"}
    views = {  # from the robot's left, since Fetch's elbow is out to its right
        "front": ((0.82, 1.76, 1.4), (1.34, 0.72, 0.81)),
        "side": ((0.8, 2.35, 1.05), (1.17, 0.7, 0.74)),
        "top": ((1.32, 1.24, 1.81), (1.32, 0.7, 0.83)),
        "head": ((0.53, 1.63, 1.34), (1.43, 0.83, 0.81)),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("tolerance", self.tolerance, 1e-6, 1)
        check_range("tilt, in radians,", self.tilt, 0, 1.571)
        check_choice("handle", self.handle, ("any", *handles.HANDLES))
        check_number("breakaway_ratio", self.breakaway_ratio, 1, 10)
        if not self.has_motors:
            raise UsageError('control="mocap" only points down, and cannot turn a tilted valve')

    @cached_property
    def control_mode(self) -> str:
        return "pose" if self.control is None else self.control

    @cached_property
    def arm(self) -> Arm:
        x, y, z = (FOCUS + GRIPPER_RADII * DOWN[0]).tolist()
        return Arm(
            home=(x, y, z),
            base_offset=(-0.12, 0, 0),
            turns_wrist=True,
            force_limit=self.force_limit,
        )

    def shape_handle(self, valve: mujoco.MjSpec) -> None:
        super().shape_handle(valve)
        self._check_wheel_fits()
        handles.add_handles(valve, self.handle_length, self.handle_thickness)
        valve.joint("stem").range = (-180, 180)
        valve.joint("stem").solimp_limit = (0.9999, 0.9999, 0.001, 0.5, 2)
        pointer, knob = valve.body("goal").geoms
        pointer.fromto[3] = knob.pos[0] = self.handle_length + 0.02
        panel = mujoco.MjSpec.from_file(str(assets.DIRECTORY / "valve_panel.xml"))
        valve.attach(panel, prefix="wall ", frame=valve.body("mount").add_frame())
        add_stand(valve)

    def build_scene(self, spec: mujoco.MjSpec) -> None:
        """The stem has the friction of rest. An actuator gives the excess back as it speeds up."""
        super().build_scene(spec)
        spec.joint(STEM).frictionloss = self.friction_torque * self.breakaway_ratio
        if excess := self._excess_friction:
            relief = spec.add_actuator(target=STEM, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            relief.biastype = mujoco.mjtBias.mjBIAS_AFFINE
            relief.biasprm[2] = excess / _SLIDING_SPEED
            relief.forcerange = (-excess, excess)

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        """Friction that falls with speed needs more inertia to be stepped stably."""
        super().tune_fast_scene(spec)
        stem = spec.joint(STEM)
        stem.armature += 2 * SUBSTEP * self._excess_friction / _SLIDING_SPEED
        stem.solref_friction = (0, friction_solref(self.damping, stem.armature + 1e-3))

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        stops = handles.STOPS[0 if self.handle == "any" else handles.HANDLES.index(self.handle)]
        return {"goal": tuple(stops), "valve_angle": tuple(stops), "valve_tilt": (0, 1.571)}

    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        kind = self._sample_handle(rng, given)
        low, high = np.hsplit(handles.STOPS[kind], 2)
        shortest = max(self.turns[0], 1.1 * self.tolerance)  # no episode starts solved
        longest = np.minimum(self.turns[1], high - low)
        turn = np.copysign(rng.uniform(shortest, longest), rng.uniform(-1, 1))
        angle = rng.uniform(low + np.maximum(-turn, 0), high - np.maximum(turn, 0))
        goal = angle + turn
        if "valve_angle" in given:
            goal = _turned(given["valve_angle"], turn, low, high)
        if "goal" in given:
            angle = _turned(given["goal"], turn, low, high)

        tilt = given.get("valve_tilt", rng.uniform(*read_range("tilt", self.tilt)))
        inwards = _aim(tilt, rng.uniform(-MOST_BEARING, MOST_BEARING))
        position = FOCUS + VALVE_RADII * inwards + rng.uniform(-VALVE_SPREAD, VALVE_SPREAD, 3)
        aim = _aim(rng.uniform(0, _MOST_START_TILT), rng.uniform(-MOST_BEARING, MOST_BEARING))
        gripper = FOCUS + GRIPPER_RADII * aim
        scatter = rng.uniform(-GRIPPER_SPREAD, GRIPPER_SPREAD, 3)
        if self.control_mode == "tool":  # which cannot swing the gripper, so it starts lined up
            aim = inwards
            gripper = position - HOVER * aim
            scatter = scatter / 2 - np.vecdot(scatter / 2, aim)[:, None] * aim
        return {
            "valve_position": position,
            "valve_axis": -inwards,
            "valve_angle": angle,
            "handle_kind": np.eye(len(handles.HANDLES))[kind],
            "goal": goal,
            "gripper_position": gripper + scatter,
            "gripper_aim": aim,
            "gripper_opening": rng.uniform(0, self.mechanism.gripper.full_opening),
        }

    def place(self, sim: Physics, ids: np.ndarray, start: Arrays) -> None:
        super().place(sim, ids, start)
        axis, kind = start["valve_axis"], start["handle_kind"]
        sim.mocap_quat[MOUNT][ids] = swing_quaternion(axis)
        sim.mocap_position[POST][ids] = start["valve_position"] - _HINGE_DEPTH * axis
        sim.fields["jnt_range"][ids, sim.model.joint(STEM).id] = handles.STOPS[kind.argmax(axis=1)]
        for name in ("geom_contype", "geom_conaffinity"):
            sim.fields[name][ids[:, None], _solids(sim.model)] = kind

    def observe(self, sim: Physics, robot: RobotSensors) -> Arrays:
        """Offsets and the stem's direction are in the tool's axes, as "pose" takes its actions."""
        position = sim.mocap_position[MOUNT]
        axis = sim.body_matrix[MOUNT][:, 2::3]
        angle = sim.qpos[STEM]
        kind = sim.fields["geom_contype"][:, _solids(sim.model)].astype(float)
        offset = position - robot.position
        outwards = sim.body_matrix[self.object_body][:, ::3]
        to_tool = robot.rotation.mT
        yaw = robot.yaw
        return {
            "gripper_position": robot.position,
            "valve_position": position,
            "valve_axis": axis,
            "stem_offset": rotate(to_tool, offset),
            "grip_offset": rotate(to_tool, offset + self.grip_radius(kind) * outwards),
            "stem_direction": rotate(to_tool, axis),
            "handle_kind": kind,
            "finger_positions": robot.fingers,
            "gripper_yaw": yaw,
            "valve_angle": angle,
            "handle_alignment": sine_and_cosine(2 * (angle - yaw) * (1 - kind[:, 2:])),
            "valve_velocity": sim.qvel[STEM] * sim.per_step,
        }

    def stage_features(self, state: Arrays, robot: RobotSensors) -> Arrays:
        room = state["finger_positions"].sum(axis=1) - self.width(state["handle_kind"])[:, 0]
        is_grasped = robot.is_grasping
        room = np.where(is_grasped, np.inf, room)  # fingers that hold it are wide enough
        return {
            "reach_distance": length(state["grip_offset"]),
            "approach_error": approach_error(state, room, length(robot.velocity) / self.dt),
            "gripper_yaw": state["gripper_yaw"][:, 0],
            "is_grasped": is_grasped,
        }

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        to_turn = (goal - achieved)[..., 0]
        want_of_room = self._want_of_room(to_turn, features, _WRIST_MARGIN)
        error = features("approach_error") + 2 * want_of_room
        return {
            "reach": saturate(error, 0.08),
            "grasp": 1 - features("is_grasped"),
            "move": saturate(np.abs(to_turn), 1.5),
        }

    def goal_marker(self, state: Arrays, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return state["valve_position"], swing_quaternion(state["valve_axis"], goal)

    def apply_randomization(self, model: mujoco.MjModel, state: Arrays) -> None:
        handles.show_handle(model, int(state["handle_kind"].argmax()))
        show_stand(model, state["valve_position"] - _HINGE_DEPTH * state["valve_axis"])

    def ready_pose(self, start: Arrays) -> Arrays:
        kind, angle = start["handle_kind"], start["valve_angle"]
        lever = self.grip_radius(kind) * along_handle(start["valve_axis"], angle)
        return {
            "gripper_position": start["valve_position"] + lever,
            "gripper_aim": -start["valve_axis"],
            "gripper_yaw": self.grip_yaw(0 * angle, self.wrist_room[0], start, start["goal"]),
            "gripper_opening": self.width(kind) / 2,
        }

    def ease(self, start: Arrays, amount: np.ndarray) -> Arrays:
        """At 2/3 the gripper hovers in front of the handle, lined up, and at 1 it holds it."""
        ready = self.ready_pose(start)
        cross = np.minimum(amount / (2 / 3), 1)
        stand_off = HOVER * np.minimum((1 - amount) / (1 / 3), 1)
        ready["gripper_position"] += stand_off * start["valve_axis"]
        opened = np.minimum(ready["gripper_opening"] + 0.015, self.mechanism.gripper.full_opening)
        ready["gripper_opening"] = np.where(amount < 1, opened, ready["gripper_opening"])
        eased = {name: start[name] + cross * (ready[name] - start[name]) for name in ready}
        return start | eased | {"gripper_aim": direction(eased["gripper_aim"])}

    def expert(self, state: Arrays, goal: np.ndarray) -> np.ndarray:
        return tool_commands(self, state, goal)

    @property
    def _excess_friction(self) -> float:
        return self.friction_torque * (self.breakaway_ratio - 1)

    def _check_wheel_fits(self) -> None:
        *_, width = handles.widths(self.handle_length, self.handle_thickness)
        opening = 2 * self.mechanism.gripper.full_opening
        if self.handle in ("any", "handwheel") and width >= opening:
            raise UsageError(
                f"handle_length={self.handle_length} makes the handwheel {width:g} m wide, and the "
                f"fingers open to {opening:g} m: shorten it, or choose another handle"
            )

    def grip_radius(self, kind: np.ndarray) -> np.ndarray:
        return np.vecdot(kind, handles.grip_radii(self.handle_length))[:, None]

    def width(self, kind: np.ndarray) -> np.ndarray:
        return np.vecdot(kind, handles.widths(self.handle_length, self.handle_thickness))[:, None]

    def grip_yaw(
        self, yaw: np.ndarray, middle: np.ndarray | float, valve: Arrays, goal: np.ndarray
    ) -> np.ndarray:
        """The nearest yaw that fits the handle and leaves the wrist room for the whole turn."""
        kind, angle = valve["handle_kind"], valve["valve_angle"]
        _, room = self.wrist_room
        centred = middle - (goal - angle) / 2
        slack = np.maximum(room - _WRIST_MARGIN - np.abs(goal - angle) / 2, 0)
        nearest = yaw + wrap(angle - yaw, np.pi)
        roomiest = centred + wrap(angle - centred, np.pi)
        of_a_bar = np.where(np.abs(nearest - centred) < slack, nearest, roomiest)
        return np.where(kind[:, 2:] > 0.5, np.clip(yaw, centred - slack, centred + slack), of_a_bar)

    def _sample_handle(self, rng: BatchRng, given: Arrays) -> np.ndarray:
        kind = rng.uniform(0, len(handles.HANDLES))[:, 0].astype(int)
        if self.handle != "any":
            return np.full_like(kind, handles.HANDLES.index(self.handle))
        for name in given.keys() & {"goal", "valve_angle"}:  # a T-bar goes where a lever cannot
            low, high = handles.STOPS[kind].T
            kind[(given[name][:, 0] < low) | (given[name][:, 0] > high)] = 0
        return kind


def _aim(tilt: np.ndarray, bearing: np.ndarray) -> np.ndarray:
    """Unit vectors that swing from straight down to level, away from the robot."""
    level = np.sin(tilt)
    return np.hstack([level * np.cos(bearing), level * np.sin(bearing), -np.cos(tilt)])


def _turned(angle: np.ndarray, turn: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """`turn` on from `angle`, or back where the stops leave more room that way."""
    ahead, back = np.clip(angle + turn, low, high), np.clip(angle - turn, low, high)
    return np.where(np.abs(ahead - angle) + 1e-9 >= np.abs(back - angle), ahead, back)


def _solids(model: mujoco.MjModel) -> list[int]:
    return [model.geom(f"valve:{name}").id for name in handles.SOLIDS]
