"""Any two-fingered gripper, sliding or jointed, described by how far each pad is open."""

import copy
import itertools

import mujoco
import numpy as np

from rlmanip.envs.geometry import direction
from rlmanip.envs.robots.description import Robot
from rlmanip.envs.robots.parts import extent, hand_of, joints_beyond, pad_geoms, posed

FINGER_LENGTH = 0.05  # m: a radian of a gripper's joint counts as this
LOOSEST_LINKAGE = 0.003  # m, by which its joints may come apart
_SAMPLES = 9
_MOVING_STEPS, _SETTLING_STEPS = 25, 100  # for each sample
_LEAST_STROKE = 0.005  # m
_AS_GOOD_AS_SHUT = 0.002  # m, between the pads
_TIP_LENGTH = 0.02  # m
_IMMOVABLE = 1e4  # as an armature
_FAR = 1.0  # m


class Gripper:
    """Measured by moving the driven joints from shut to open, while any linkage follows.

    An *opening* is half of the gap between the pads, in metres.

    Attributes:
        joints: all of the gripper's joints.
        driven: those that have motors.
        stroke: how far each pad moves.
        ranges: of each driven joint, shut and open.
        references: each driven joint's position as the model is written.
    """

    def __init__(self, robot: Robot, spec: mujoco.MjSpec, model: mujoco.MjModel):
        self.joints = [joint.name for joint in joints_beyond(hand_of(robot, spec))]
        self.driven = list(robot.fingers)
        self.references = np.array([model.joint(name).qpos0[0] for name in self.driven])
        self._model = model
        gaps, positions = self._measure(robot, _fingertips(robot, spec, model))
        first = np.flatnonzero(gaps[:-1] <= 0).max(initial=0)  # before which the pads overlap
        gaps, self._positions = gaps[first:], positions[first:]
        _check_gaps(gaps)
        if 0 < gaps[0] <= _AS_GOOD_AS_SHUT:
            gaps -= gaps[0]
        self._openings = (gaps / 2).round(5)
        self.full_opening = float(self._openings[-1])
        self.stroke = self.full_opening - max(float(self._openings[0]), 0)

        columns = [self.joints.index(name) for name in self.driven]
        self.ranges = self.positions(np.array([[0], [self.full_opening]]))[:, columns].T
        shut, wide = robot.fingers[self.driven[0]]
        self._sign = np.sign(wide - shut)
        self._travel = self._sign * self._positions[:, columns[0]]
        self._slopes = np.gradient(self._openings, self._travel) * self._sign

    def positions(self, opening: np.ndarray) -> np.ndarray:
        """Of all `joints`, at `(n, 1)` openings."""
        columns = [np.interp(opening, self._openings, each) for each in self._positions.T]
        return np.hstack(columns)

    def opening(self, position: np.ndarray) -> np.ndarray:
        """At these positions of the first driven joint."""
        return np.interp(self._sign * position, self._travel, self._openings)

    def opening_rate(self, position: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        return velocity * np.interp(self._sign * position, self._travel, self._slopes)

    def looseness(self, positions: np.ndarray) -> float:
        """In metres, how far the linkage is apart in the worst of these rows of all `joints`."""
        model = self._model
        data = mujoco.MjData(model)
        addresses = [model.joint(name).qposadr[0] for name in self.joints]
        has_hinges = (model.jnt_type[-len(addresses) :] == int(mujoco.mjtJoint.mjJNT_HINGE)).any()
        is_angle = has_hinges & (model.eq_type != int(mujoco.mjtEq.mjEQ_CONNECT))
        levers = np.where(is_angle, FINGER_LENGTH, 1)
        worst = 0.0
        for row in positions if model.neq else ():
            data.qpos[addresses] = row
            mujoco.mj_fwdPosition(model, data)
            errors = np.abs(data.efc_pos[: data.ne]) * levers[data.efc_id[: data.ne]]
            worst = errors.max(initial=worst)
        return float(worst)

    def _measure(self, robot: Robot, pads: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        """The gap between the pads and the positions of all `joints`, from shut to open."""
        model = _with_only_these_free(self._model, set(self.joints) - set(self.driven))
        data = mujoco.MjData(model)
        addresses = [model.joint(name).qposadr[0] for name in self.driven]
        pairs = [[model.geom(name).id for name in pair] for pair in itertools.product(*pads)]
        shut, wide = np.transpose(list(robot.fingers.values()))

        gaps, positions = [], []
        for target in np.linspace(shut, wide, _SAMPLES):
            if len(self.joints) > len(self.driven):
                for stage in np.linspace(data.qpos[addresses], target, _MOVING_STEPS):
                    data.qpos[addresses] = stage
                    mujoco.mj_step(model, data, 2)
                mujoco.mj_step(model, data, _SETTLING_STEPS)
            data.qpos[addresses] = target
            mujoco.mj_kinematics(model, data)
            gaps.append(min(mujoco.mj_geomDistance(model, data, *two, _FAR, None) for two in pairs))
            positions.append([data.joint(name).qpos[0] for name in self.joints])
        if self.looseness(np.array(positions)) > LOOSEST_LINKAGE:
            raise ValueError(
                "between shut and open, `fingers` pulls the gripper's equalities apart: give "
                "positions that its linkage can reach, or name only the joint that has the motor"
            )
        return np.array(gaps), np.array(positions).round(6)


def _fingertips(robot: Robot, spec: mujoco.MjSpec, model: mujoco.MjModel) -> list[list[str]]:
    """Each pad's geoms that reach its far end. A knuckle may stand out further than they do."""
    data = posed(model, {})
    hand = data.body(hand_of(robot, spec).name)
    along = direction(data.site(robot.tool_site).xpos - hand.xpos)
    tips = []
    for pad in pad_geoms(robot, spec):
        reaches = np.array([extent(data, name, along) for name in pad])
        tips.append(list(itertools.compress(pad, reaches > reaches.max() - _TIP_LENGTH)))
    return tips


def _with_only_these_free(model: mujoco.MjModel, joints: set[str]) -> mujoco.MjModel:
    """A copy without gravity and contacts, whose other joints stay where they are put."""
    model = copy.copy(model)
    for joint in map(model.joint, range(model.njnt)):
        if joint.name not in joints:
            joint.armature = _IMMOVABLE
            joint.stiffness = 0
            model.jnt_limited[joint.id] = False
    model.opt.gravity = 0
    model.opt.tolerance = 0  # which is relative to those inertias
    model.opt.iterations = 5
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    return model


def _check_gaps(gaps: np.ndarray) -> None:
    if gaps[-1] - max(gaps[0], 0) < 2 * _LEAST_STROKE:
        raise ValueError(
            f"its pads are {1000 * gaps[0]:.0f} mm apart when shut and {1000 * gaps[-1]:.0f} mm "
            "when open: give each of `fingers` as (shut, open), and the fingertips as `pads`"
        )
    if (np.diff(gaps) <= 0).any():
        raise ValueError(
            f"from shut to open, the gap between its pads is {(1000 * gaps).round().tolist()} mm: "
            "give `fingers` a range over which it only widens"
        )
