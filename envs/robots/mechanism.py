"""All that follows from a robot's description: its model, kinematics, gripper and home."""

from functools import cached_property

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.geometry import DOWN, pointing
from rlmanip.envs.robots import description_checks, mounting, parts, tool_frame
from rlmanip.envs.robots.description import PREFIX, Robot
from rlmanip.envs.robots.gripper import Gripper
from rlmanip.envs.robots.kinematics import Chain
from rlmanip.envs.robots.robot_spec import robot_spec
from rlmanip.envs.sim.specs import attach, name_everything

MOST_YAW = 1.5 * np.pi  # rad each way, of a wrist that could turn further
_TIP_LENGTHS = (-0.02, 0.05)  # m, that make sense
_NUDGES = ((0.3, 0, -0.3), (-0.3, 0.2, 0.3), (0.2, -0.4), (-0.2, 0.4))  # rad, joint after joint


class Mechanism:
    """Its names have the `PREFIX` that they have in a scene, except for those of its `gripper`.

    Attributes:
        palm_bodies: the hand, and all that is fixed to it.
        speeds, torques: each joint's limits.
        home: joint positions at which the tool points straight down, with no yaw.
        yaw_range: how far the last joint alone can turn the tool from there.
        inertias: of the links that each joint moves, at home.
        tip_length: how far the shut fingers reach past the tool site.
    """

    def __init__(self, robot: Robot):
        description_checks.check_values(robot)
        self.robot = robot
        self._spec = spec = robot_spec(robot)
        hand = parts.hand_of(robot, spec)
        palm = [body for body in hand.find_all("body") if parts.carrier_of(body).name == hand.name]
        self.joints = [PREFIX + name for name in robot.joints]
        self.pads = [PREFIX + name for name in robot.pads]
        self.base_body = PREFIX + parts.base_of(robot, spec).name
        self.hand_body = PREFIX + hand.name
        self.palm_bodies = [PREFIX + body.name for body in (hand, *palm)]
        self.speeds, self.torques = np.array(list(robot.joints.values()), float).T

        # Compiling is slow, so it is done once. What moves later is moved in the model too.
        tool_frame.add_site(hand)
        self._model = model = spec.compile()
        description_checks.check_ranges(robot, model)
        mounting.face_the_table(robot, spec, model)
        self.gripper = Gripper(robot, spec, model)
        self.chain, self.home = self._fit_tool_frame()

        shut = self._posed(model, self.home, opening=0.0)
        self.tip_length = self._measure_tips(shut)
        self.inertias = self._measure_inertias(shut)
        _, jacobian = self.chain.forward(self.home[None])
        self.yaw_per_wrist_angle = float(jacobian[0, 5, -1].round())
        self.yaw_range = self._measure_yaw_range()

    def add_to(self, scene: mujoco.MjSpec, offset: np.ndarray, is_simplified: bool) -> None:
        """Stand the robot in a scene, `offset` from its usual place."""
        spec = (self._simple_spec if is_simplified else self._full_spec).copy()
        spec.option = mujoco.MjSpec().option
        attach(scene, spec, PREFIX, offset)
        mounting.add_stand(scene, self.robot.base_position + offset)

    def lend_friction_options(self, scene: mujoco.MjSpec) -> None:
        """Those that its pads were modelled with, to a finished scene that has none of its own."""
        if scene.option.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL and scene.option.impratio == 1:
            scene.option.cone = self._spec.option.cone
            scene.option.impratio = self._spec.option.impratio

    def inverse_kinematics(
        self, position: np.ndarray, aim: np.ndarray, yaw: np.ndarray, guess: np.ndarray
    ) -> np.ndarray:
        """Joint positions for a pose, from a `guess` that has no yaw. NaN where out of reach."""
        guesses = np.tile(guess, (len(position), 1))
        guesses[:, -1:] += self.yaw_per_wrist_angle * yaw
        rotation = pointing(aim, yaw)
        solution = self.chain.inverse(position, rotation, guesses)
        for nudge in _NUDGES:  # a search can stall at a singularity, or at the end of a range
            (rows,) = np.isnan(solution[:, 0]).nonzero()
            if not len(rows):
                break
            guess = guesses[rows] + np.resize(nudge, len(self.joints))
            solution[rows] = self.chain.inverse(position[rows], rotation[rows], guess)
        return solution

    @cached_property
    def _full_spec(self) -> mujoco.MjSpec:
        return self._with_neighbours_excluded(self._spec.copy(), self._model)

    @cached_property
    def _simple_spec(self) -> mujoco.MjSpec:
        if type(self.robot).simplify is Robot.simplify:
            return self._full_spec
        spec = self._spec.copy()
        self.robot.simplify(spec)
        name_everything(spec)
        return self._with_neighbours_excluded(spec, spec.compile())

    def _with_neighbours_excluded(
        self, spec: mujoco.MjSpec, model: mujoco.MjModel
    ) -> mujoco.MjSpec:
        at_home = self._posed(model, self.home, self.gripper.full_opening)
        mounting.exclude_neighbours(self.robot, spec, at_home)
        return spec

    def _fit_tool_frame(self) -> tuple[Chain, np.ndarray]:
        """A gripper looks the same after half a turn. The way round that is nearer to the
        description's home leaves the wrist more room.
        """
        robot = self.robot
        rough = np.array([robot.home], float)
        opened = self._posed(self._model, rough, self.gripper.full_opening)
        position, quats = tool_frame.find(robot, self._spec, opened)
        choices = []
        for quat in quats:
            tool_frame.move_site(self._model, position, quat)
            chain = Chain(self._model, list(robot.joints), tool_frame.TOOL_SITE)
            pose, _ = chain.forward(rough)
            (home,) = chain.inverse(pose[:, :3, 3], pointing(DOWN, np.zeros((1, 1))), rough)
            if np.isfinite(home).all():
                choices.append((chain, home, quat))
        if not choices:
            raise ValueError(
                f"at `home` its fingers point along {(pose[0, :3, 0].round(2) + 0).tolist()}, and "
                "no posture near that points them straight down: bend the arm so that they do"
            )
        chain, home, quat = min(choices, key=lambda choice: np.abs(choice[1] - rough).sum())
        tool_frame.equip(robot, self._spec, position, quat)
        return chain, home

    def _measure_tips(self, shut: mujoco.MjData) -> float:
        names = np.concatenate(parts.pad_geoms(self.robot, self._spec))
        lowest = -max(parts.extent(shut, name, DOWN[0]) for name in names)
        tip_length = float(shut.site(self.robot.tool_site).xpos[2] - lowest)
        if not _TIP_LENGTHS[0] < tip_length < _TIP_LENGTHS[1]:
            raise ValueError(
                f"the site {self.robot.tool_site!r} is {1000 * abs(tip_length):.0f} mm from the "
                "ends of the shut pads: `tool_site` must lie between the fingertips"
            )
        return tip_length

    def _measure_inertias(self, at_home: mujoco.MjData) -> np.ndarray:
        model = self._model
        mujoco.mj_forward(model, at_home)
        dofs = [model.joint(name).dofadr[0] for name in self.robot.joints]
        diagonal = model.M_rowadr[dofs] + model.M_rownnz[dofs] - 1
        return at_home.M[diagonal] - model.dof_armature[dofs]

    def _measure_yaw_range(self) -> tuple[float, float]:
        if not self.yaw_per_wrist_angle:
            return -MOST_YAW, MOST_YAW
        room = np.array([self.chain.low[-1], self.chain.high[-1]]) - self.home[-1]
        low, high = np.sort(room * self.yaw_per_wrist_angle).clip(-MOST_YAW, MOST_YAW)
        return float(low), float(high)

    def _posed(self, model: mujoco.MjModel, positions: ArrayLike, opening: float) -> mujoco.MjData:
        names = (*self.robot.joints, *self.gripper.joints)
        fingers = self.gripper.positions(np.array([[opening]]))
        return parts.posed(model, dict(zip(names, np.append(positions, fingers), strict=True)))
