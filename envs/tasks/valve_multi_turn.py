"""FetchValveMultiTurn: turn a spoked handwheel further than the wrist can follow."""

import itertools
from dataclasses import dataclass

import mujoco
import numpy as np

from rlmanip.envs.geometry import length, limit_norm, saturate, sine_and_cosine, wrap
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import STEP_LENGTH, Arrays, Features
from rlmanip.envs.tasks.valve import Valve
from rlmanip.envs.validation import check_number

QUARTER = np.pi / 2
_RIM_PIECES = 12
_NUDGE = 0.1  # rad, by which the expert leads the wheel however near the goal is
_LIGHT_LOAD = 0.2  # up to this, the expert needs no extra push, which can wedge its fingers


@dataclass(frozen=True, kw_only=True)
class ValveMultiTurn(Valve):
    """The handle is a wheel with four spokes: its length is the wheel's diameter."""

    handle_length: float = 0.2
    handle_thickness: float = 0.018

    symmetry = 4
    turns = np.pi, 4 * np.pi
    angle_limit = 5 * np.pi

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("handle_length", self.handle_length, 0.18, 0.3)  # room for the fingers
        check_number("handle_thickness", self.handle_thickness, 0.016, 0.024)

    def shape_handle(self, valve: mujoco.MjSpec) -> None:
        super().shape_handle(valve)
        bar = valve.geom("handle")
        tip = valve.geom("handle_tip")
        tip.size[0] *= 1.4
        corners = tip.pos[0] * sine_and_cosine(np.linspace(0, 2 * np.pi, _RIM_PIECES + 1)[:, None])
        pieces = [(corners[0], -corners[0]), *itertools.pairwise(corners)]
        for number, (start, end) in enumerate(pieces):
            shape = {"fromto": (*start, 0, *end, 0), "size": bar.size, "material": bar.material}
            bar.parent.add_geom(bar.classname, name=f"wheel{number}", **shape)
        pointer, knob = valve.body("goal").geoms
        pointer.fromto[3] = knob.pos[0] = self.handle_length / 2 + 0.04  # out from under the rim

    def observe(self, sim: Physics, robot: RobotSensors) -> Arrays:
        state = super().observe(sim, robot)
        return state | {
            "spoke_alignment": sine_and_cosine(4 * (state["valve_angle"] - _bearing(state))),
            "stem_distance": length(state["valve_offset"][:, :2])[:, None],
        }

    def stage_features(self, state: Arrays, robot: RobotSensors) -> Arrays:
        """To reach the wheel is to have the fingers between its spokes, away from the stem."""
        aside = state["stem_distance"][:, 0] - self._gap_radius
        return super().stage_features(state, robot) | {
            "reach_distance": np.hypot(aside, state["valve_offset"][:, 2]),
            "finger_gap": state["finger_positions"].sum(axis=1),
        }

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        """These favour walking the wheel round. Twisting it pays at first, and is a dead end that
        learners do not leave, so a wound-up wrist or open fingers count as not being in place.
        """
        to_turn = np.abs(goal - achieved)[..., 0]
        yaw = np.abs(features("gripper_yaw"))
        pose_error = features("reach_distance") + 0.05 * yaw + features("finger_gap")
        return {
            "reach": saturate(np.maximum(pose_error - 0.02, 0), 0.3),
            "move": 0.9 * np.minimum(to_turn / self.angle_limit, 1) + 0.1 * saturate(to_turn, 0.5),
        }

    def ready_pose(self, start: Arrays) -> Arrays:
        """Shut fingers between two spokes."""
        gap = start["valve_angle"] + QUARTER / 2
        out = np.hstack([np.cos(gap), np.sin(gap), 0 * gap])
        return {"gripper_position": start["valve_position"] + self._gap_radius * out}

    def ease(self, start: Arrays, amount: np.ndarray) -> Arrays:
        return super().ease(start, amount) | {"gripper_opening": start["gripper_opening"]}

    def expert(self, state: Arrays, goal: np.ndarray) -> np.ndarray:
        """Walk the wheel round: put shut fingers between two spokes, and go in circles."""
        here = -state["valve_offset"][:, :2]  # the gripper, from the stem
        height = -state["valve_offset"][:, 2:]
        bearing = _bearing(state)
        to_turn = goal - state["valve_angle"]
        to_gap = wrap(state["valve_angle"] + QUARTER / 2 - bearing, QUARTER)

        def move_to(angle: np.ndarray) -> np.ndarray:
            return self._gap_radius * sine_and_cosine(angle)[:, ::-1] - here

        is_over_gap = length(move_to(bearing + to_gap))[:, None] < 0.012
        is_inside = (height < 0.012) & (length(here)[:, None] < self.handle_length / 2)
        is_clear = height > 0.032
        gain = self.expert_gain
        push = np.clip(gain * 0.8 * to_turn + _NUDGE * np.sign(to_turn), -0.7, 0.7)
        push *= np.abs(to_turn) > 0.4 * self.tolerance
        tangent = sine_and_cosine(bearing) * (-1, 1)
        load = self._load(self._gap_radius)
        effort = min(load, 1) if load > _LIGHT_LOAD else 0.0
        against_friction = effort * np.sign(push) * tangent
        turning = move_to(bearing + push) + STEP_LENGTH * against_friction
        approach = gain * move_to(bearing + to_gap) * (is_clear | is_over_gap)
        across = np.where(is_inside, turning, approach)
        vertical = gain * (np.where(is_inside | is_over_gap, 0, 0.05) - height)
        move = limit_norm(across / STEP_LENGTH), np.clip(vertical / STEP_LENGTH, -1, 1)
        return np.hstack([*move, -np.ones_like(goal), np.zeros_like(goal)])

    @property
    def _gap_radius(self) -> float:
        """How far from the stem the gaps between the spokes are widest."""
        return 0.27 * self.handle_length


def _bearing(state: Arrays) -> np.ndarray:
    """Of the gripper, from the stem."""
    return np.arctan2(-state["valve_offset"][:, 1:2], -state["valve_offset"][:, :1])
