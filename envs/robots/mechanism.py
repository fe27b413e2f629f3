"""All that follows from a robot's description: its model, kinematics, gripper and tool frame."""

import functools
import itertools
import pkgutil

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from rlmanip.envs.geometry import DOWN, direction, pointing
from rlmanip.envs.robots import description_checks
from rlmanip.envs.robots.description import PREFIX, Robot
from rlmanip.envs.robots.gripper import Gripper, solid_geoms
from rlmanip.envs.robots.kinematics import Chain
from rlmanip.envs.sim.specs import attach, name_everything
from rlmanip.errors import UsageError, one_line

BUILT_IN_ROBOTS = {
    "fetch": "rlmanip.envs.robots.fetch:Fetch",
    "panda": "rlmanip.envs.robots.panda:Panda",
}
TOOL = PREFIX + "tool frame"  # a site. Its x points along the fingers, which open along its y
WRIST = PREFIX + "wrist frame"  # the same axes, at the last link's origin
MOST_YAW = 1.5 * np.pi  # rad each way, of a wrist that could turn further

_CAMERA = {"xyaxes": (0, -1, 0, 0.5, 0, 0.87), "fovy": 70}
_NUDGES = ((0.3, 0, -0.3), (-0.3, 0.2, 0.3), (0.2, -0.4), (-0.2, 0.4))  # rad, joint after joint
_STAND_RADIUS = 0.09  # m


def load_robot(name: object) -> Mechanism:
    """The robot that the env argument `robot` names."""
    if not isinstance(name, str) or not (name in BUILT_IN_ROBOTS or ":" in name):
        raise UsageError(f'robot must be "fetch", "panda" or "module:Class", not {name!r}')
    if name in BUILT_IN_ROBOTS:
        return _built_in(name)
    try:  # anew each time, since a user's files may have been edited
        robot_class = pkgutil.resolve_name(name)
    except (AttributeError, ModuleNotFoundError, ValueError) as error:
        raise UsageError(f"cannot import the robot {name}: {error}") from None
    if not (isinstance(robot_class, type) and issubclass(robot_class, Robot)):
        raise UsageError(f"{name} is not a subclass of rlmanip.Robot")
    try:
        return Mechanism(robot_class())
    except ValueError as error:
        raise UsageError(f"the robot {name}: {one_line(error)}") from None


@functools.cache
def _built_in(name: str) -> Mechanism:
    return Mechanism(pkgutil.resolve_name(BUILT_IN_ROBOTS[name])())


class Mechanism:
    """Its names have the `PREFIX` that they have in a scene, except for those of its `gripper`.

    Attributes:
        speeds, torques: each joint's limits.
        home: joint positions at which the tool points straight down, with no yaw.
        yaw_range: how far the last joint alone can turn the tool from there.
        inertias: of the links that each joint moves, at home.
        tip_length: how far the shut fingers reach past the tool site.
    """

    def __init__(self, robot: Robot):
        description_checks.check_values(robot)
        self.robot = robot
        self._spec = spec = self._load()
        *_, last = robot.joints
        self._hand = hand = spec.joint(last).parent.name
        self.joints = [PREFIX + name for name in robot.joints]
        self.pads = [PREFIX + name for name in robot.pads]
        self.hand_body = PREFIX + hand
        fixed = [body for body in spec.body(hand).bodies if not body.joints]
        self.palm_bodies = [self.hand_body, *(PREFIX + body.name for body in fixed)]
        self.base_body = PREFIX + spec.worldbody.first_body().name
        self.speeds, self.torques = np.array(list(robot.joints.values()), float).T

        description_checks.check_ranges(robot, spec.compile())
        self.gripper = Gripper(robot, spec, hand)
        self._add_tool_frame()
        self.model = spec.compile()
        self.chain = Chain(self.model, list(robot.joints), TOOL.removeprefix(PREFIX))
        self.home = self._home(self.chain)
        self.tip_length = self._measure_tips()
        self.inertias = self._measure_inertias()

        _, jacobian = self.chain.forward(self.home[None])
        self.yaw_per_wrist_angle = float(jacobian[0, 5, -1].round())
        self.yaw_range = (-MOST_YAW, MOST_YAW)
        if self.yaw_per_wrist_angle:
            room = np.array([self.chain.low[-1], self.chain.high[-1]]) - self.home[-1]
            low, high = np.sort(room * self.yaw_per_wrist_angle).clip(*self.yaw_range)
            self.yaw_range = (float(low), float(high))

    def add_to(self, scene: mujoco.MjSpec, offset: np.ndarray, is_simplified: bool) -> None:
        """Stand the robot in a scene, `offset` from its usual place."""
        spec = self._spec.copy()
        if is_simplified:
            self.robot.simplify(spec)
            name_everything(spec)
        self._exclude_neighbours(spec)
        attach(scene, spec, PREFIX, offset)
        x, y, height = self.robot.base_position + offset
        if height > 0:
            stand = scene.body(self.base_body).parent.add_geom(name="stand")
            stand.type = mujoco.mjtGeom.mjGEOM_CYLINDER
            stand.fromto = (x, y, 0, x, y, height)
            stand.size[0] = _STAND_RADIUS
            stand.rgba = (0.25, 0.27, 0.3, 1)
            stand.contype = stand.conaffinity = 0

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

    def _load(self) -> mujoco.MjSpec:
        """The arm and its gripper, at their place, and nothing else of the user's file."""
        robot = self.robot
        spec = robot.load()
        name_everything(spec)
        description_checks.check_parts(robot, spec)
        first, *_, last = (spec.joint(name).parent for name in [*robot.joints] * 2)
        base = first
        while base.parent.parent:
            base = base.parent
        moving = {*robot.joints, *(j.name for b in last.find_all("body") for j in b.joints)}
        for part in (*spec.keys, *spec.actuators, *spec.sensors, *spec.lights, *spec.cameras):
            spec.delete(part)
        for joint in spec.joints:
            if joint.name not in moving:
                spec.delete(joint)
        for part in (*spec.worldbody.geoms, *spec.worldbody.bodies):
            if part is not base:
                spec.delete(part)
        base.pos = robot.base_position
        return spec

    def _add_tool_frame(self) -> None:
        """At the tool site, with the axes that every robot's tool has here."""
        spec, robot = self._spec, self.robot
        data = self._posed(spec.compile(), robot.home, self.gripper.full_opening)
        hand, site = data.body(self._hand), data.site(robot.tool_site)
        first, second = (
            np.mean([data.geom(geom.name).xpos for geom in solid_geoms(spec.body(pad))], axis=0)
            for pad in robot.pads
        )
        axes = site.xmat.reshape(3, 3).T
        axes = np.vstack([axes, -axes])
        along = axes[np.argmax(axes @ (site.xpos - hand.xpos))]
        across = direction(first - second - along * np.dot(first - second, along))
        to_hand = hand.xmat.reshape(3, 3).T
        position = to_hand @ (site.xpos - hand.xpos)

        tool = spec.body(self._hand).add_site(name=TOOL.removeprefix(PREFIX), rgba=(0, 0, 0, 0))
        tool.pos = position
        # A gripper looks the same after half a turn. The better way round leaves the wrist room.
        choices = []
        for sign in (1, -1):
            rotation = to_hand @ np.array([along, sign * across, np.cross(along, sign * across)]).T
            mujoco.mju_mat2Quat(tool.quat, rotation.ravel())
            home = self._home(Chain(spec.compile(), list(robot.joints), tool.name), may_fail=True)
            change = np.nan_to_num(np.abs(home - robot.home).sum(), nan=np.inf)
            choices.append((change, tool.quat.tolist(), rotation.tolist()))
        _, tool.quat, rotation = min(choices)

        body = spec.body(self._hand)
        body.add_site(name=WRIST.removeprefix(PREFIX), quat=tool.quat, rgba=(0, 0, 0, 0))
        frame = body.add_frame(pos=position, quat=tool.quat)
        body.add_camera(name="wrist", pos=robot.wrist_camera, **_CAMERA).set_frame(frame)

    def _home(self, chain: Chain, may_fail: bool = False) -> np.ndarray:
        rough = np.array([self.robot.home], float)
        pose, _ = chain.forward(rough)
        (home,) = chain.inverse(pose[:, :3, 3], pointing(DOWN, np.zeros((1, 1))), rough)
        if np.isnan(home).any() and not may_fail:
            raise ValueError(
                f"at `home` its fingers point along {pose[0, :3, 0].round(2).tolist()}, and no "
                "posture near that points them down, along [0, 0, -1]"
            )
        return home

    def _measure_tips(self) -> float:
        model = self.model
        data = self._posed(model, self.home, opening=0.0)
        lowest = np.inf
        for pad in self.robot.pads:
            for geom in (model.geom(each.name).id for each in solid_geoms(self._spec.body(pad))):
                centre, half_size = model.geom_aabb[geom].reshape(2, 3)
                upwards = data.geom_xmat[geom, 6:]
                bottom = data.geom_xpos[geom, 2] + upwards @ centre - np.abs(upwards) @ half_size
                lowest = min(lowest, bottom)
        return float(data.site(self.robot.tool_site).xpos[2] - lowest)

    def _measure_inertias(self) -> np.ndarray:
        model = self.model
        data = self._posed(model, self.home, opening=0.0)
        mujoco.mj_forward(model, data)
        dofs = [model.joint(name).dofadr[0] for name in self.robot.joints]
        diagonal = model.M_rowadr[dofs] + model.M_rownnz[dofs] - 1
        return data.M[diagonal] - model.dof_armature[dofs]

    def _exclude_neighbours(self, spec: mujoco.MjSpec) -> None:
        """Parts that overlap at home do so by design, and so do the gripper's own."""
        model = spec.compile()
        data = self._posed(model, self.home, self.gripper.full_opening)
        mujoco.mj_collision(model, data)
        touching = model.geom_bodyid[data.contact.geom].tolist()
        pairs = [[model.body(body).name for body in pair] for pair in touching]
        hand = spec.body(self._hand)
        gripper = dict.fromkeys(geom.parent.name for geom in solid_geoms(hand))
        pairs += map(list, itertools.combinations(gripper, 2))
        shoulder = spec.joint(next(iter(self.robot.joints))).parent
        pairs.append([shoulder.parent.name, shoulder.name])  # MuJoCo spares only moving parents
        excluded = {frozenset((each.bodyname1, each.bodyname2)) for each in spec.excludes}
        for first, second in pairs:
            if {first, second} not in excluded and "world" not in (first, second):
                excluded.add(frozenset((first, second)))
                spec.add_exclude(bodyname1=first, bodyname2=second)

    def _posed(self, model: mujoco.MjModel, positions: ArrayLike, opening: float) -> mujoco.MjData:
        data = mujoco.MjData(model)
        names = (*self.robot.joints, *self.gripper.joints)
        (fingers,) = self.gripper.positions(np.array([[opening]]))
        for name, position in zip(names, np.append(positions, fingers), strict=True):
            data.joint(name).qpos = position
        mujoco.mj_kinematics(model, data)
        return data
