"""FetchSlide: strike a puck so that it slides to a goal beyond the arm's reach."""

from dataclasses import dataclass, replace
from functools import cached_property

import mujoco
import numpy as np

from rlmanip.envs.control.drive import Drive
from rlmanip.envs.geometry import direction, length, saturate
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.fetch.stock_model import PADS
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.task import Arrays, BatchRng, Bounds, Features
from rlmanip.envs.tasks import puck
from rlmanip.envs.tasks.push import Push, line_up, push_or_go_round
from rlmanip.envs.tasks.slide_with_motors import TOOL_SPEED, slide_with_motors
from rlmanip.envs.tasks.tabletop import OBJECT

HOME = (1.013, 0.7492, 0.4155)  # m
FINGERS_HALF_SIZE = np.array([0.0135, 0.0149])  # m, shut and seen from above
GOAL_AHEAD = 0.4  # m, from the gripper's home to the middle of the goals

# Where a robot with motors stands, from its usual place. Joints swing an arm sideways much faster
# than they stretch it, so the table's side is best. Fetch's base is too wide to reach from there.
_AT_THE_SIDE = (0.42, -0.545, 0.0)  # m, for a robot on a stand
_AT_THE_END = (-0.28, 0.0, 0.0)  # m, for one on the floor

# A strike is over in milliseconds. With fewer substeps, policies learn strikes that miss in stock.
DRIVE = Drive(substeps=10, time_constant=0.02, gain=0.0486, lead=0.0018)

# The expert's gains are from a search. Velocities are in metres per step.
_AIM_CORRECTION = 0.28  # share of the puck's velocity that the aim makes up for
_CORNER_BLEND = 0.034  # rad off an axis, within which the fingers' face takes a corner's place
_LOOKAHEAD = 0.47  # steps
_LEAST_BEHIND = 0.008  # m behind the puck's centre, to push
_RUN_UP = 0.1  # m
_MOST_ASIDE = 0.01  # m off the line of the push, at rest
_PUCK_SLACK, _GRIPPER_SLACK = 0.3, -0.17  # steps: times each one's speed, added to that
_PUSH_GAIN, _PUSH_GAIN_PER_SPEED = 19.7, 111  # action per launch velocity, and its growth
_DAMPING_GAIN = 1.8  # action per velocity of the puck
_CENTRING_GAIN = 23  # action per metre off the line


@dataclass(frozen=True, kw_only=True)
class Slide(Push):
    object_spread: float = 0.1
    goal_spread: float = 0.3

    stock_scene = "slide.xml"
    expert_load_share = 0.0  # the puck resists only by its inertia, and would run away
    stock_lift = -0.02
    object_height = 0.42
    stock_arm = Arm(home=HOME, base_offset=(-0.355, 0, 0), drive=DRIVE, moves_fingers=False)
    option_box = (0.8, 0.35, 0.415), (1.8, 1.15, 0.425)

    @cached_property
    def arm(self) -> Arm:
        if not self.has_motors:
            return super().arm
        is_on_a_stand = self.mechanism.robot.base_position[2] > 0
        offset = _AT_THE_SIDE if is_on_a_stand else _AT_THE_END
        return replace(self.stock_arm, base_offset=offset, tool_speed=TOOL_SPEED)

    def tune_fast_scene(self, spec: mujoco.MjSpec) -> None:
        """Fitted so that a strike gives the puck the speed that it does in stock.

        The fingers keep their joints: dragged over the table they give way, and policies use that.
        """
        if self.has_motors:  # with their long substeps, the puck would hop on a firm table
            _set_contact(spec, f"table on {OBJECT}", (0.1, 0.99, 0.01), 0.025)
            spec.pair(f"table on {OBJECT}").margin = 0.003  # how far it would sink in
        if not self.has_fitted_physics:
            return
        for finger in PADS:
            _set_contact(spec, f"{finger} on {OBJECT}", (0.85, 0.98, 0.0056), 0.016)
            _set_contact(spec, f"{finger} on table", (0.9, 0.995, 0.0055), 0.015)
        _set_contact(spec, f"table on {OBJECT}", (0.9, 0.999, 0.002), 0.012)

    @property
    def option_bounds(self) -> dict[str, Bounds]:
        if not self.has_motors:
            return super().option_bounds
        return super().option_bounds | {"gripper_position": self.stock_arm.start_bounds}

    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        start = super().sample_start(rng, given)
        start["goal"][:, 0] += GOAL_AHEAD
        return start

    def stage_features(self, state: Arrays, robot: RobotSensors) -> Arrays:
        return super().stage_features(state, robot) | {"coast": puck.coast(state, self.dt)}

    def stages(self, achieved: np.ndarray, goal: np.ndarray, features: Features) -> Arrays:
        """The puck is judged by where it will stop. Once it is on its way, reaching is done."""
        miss = length((goal - achieved)[..., :2] - features("coast"))
        move = saturate(miss, 0.15)
        reach = super().stages(achieved, goal, features)["reach"] * move**2 / 2
        return {"reach": reach, "move": move, "finish": miss > self.tolerance}

    def expert(self, state: Arrays, goal: np.ndarray) -> np.ndarray:
        """Line a corner of the fingers up behind the puck, and drive it until friction alone
        would stop it at the goal. A corner sends it straight on, where a face would deflect it.
        """
        if self.has_motors:
            level = max(self.object_height, self.lowest_grip)
            return slide_with_motors(state, goal, level, self.tolerance, self.dt)
        velocity = puck.velocity(state)
        goal_delta = (goal - state["object_position"])[:, :2]
        launch = puck.launch_velocity(goal_delta, self.dt)
        ahead = direction(launch - _AIM_CORRECTION * velocity)
        corner = FINGERS_HALF_SIZE * np.clip(ahead / _CORNER_BLEND, -1, 1)
        offset = state["object_offset"] + _LOOKAHEAD * state["object_velocity"]
        behind, aside = line_up(offset[:, :2] - corner, ahead)
        gripper_speed = length(state["gripper_velocity"][:, :2])
        slack = _MOST_ASIDE + _PUCK_SLACK * length(velocity) + _GRIPPER_SLACK * gripper_speed
        lined_up = (behind > _LEAST_BEHIND) & (length(aside) < slack)[:, None]
        # The puck bounces off, so the gripper can go slower than it.
        gain = _PUSH_GAIN + _PUSH_GAIN_PER_SPEED * length(launch)[:, None]
        push = gain * launch - _DAMPING_GAIN * velocity - _CENTRING_GAIN * aside
        action = push_or_go_round(state, push, lined_up, -_RUN_UP * ahead - corner)
        would_miss = length(goal_delta - puck.coast(state, self.dt))[:, None] > 0.6 * self.tolerance
        return action * would_miss


def _set_contact(spec: mujoco.MjSpec, pair: str, solimp: tuple[float, ...], seconds: float) -> None:
    spec.pair(pair).solimp[:3] = solimp
    spec.pair(pair).solref = (seconds, 1)
