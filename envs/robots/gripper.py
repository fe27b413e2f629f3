"""Any two-fingered gripper, sliding or jointed, described by how far each pad is open."""

import itertools

import mujoco
import numpy as np

from rlmanip.envs.robots.description import Robot

_SAMPLES = 9
_SETTLING_STEPS = 150
_LEAST_OPENING = 0.005  # m
_FAR = 1.0  # m


class Gripper:
    """Measured by moving the driven joints from open to shut, while any linkage follows.

    Attributes:
        joints: all of the gripper's joints.
        driven: those that have motors.
        full_opening: how far each pad moves, in metres.
        ranges: of each driven joint, shut and open.
    """

    def __init__(self, robot: Robot, spec: mujoco.MjSpec, hand: str):
        self.joints = [joint.name for joint in _joints_beyond(spec.body(hand))]
        self.driven = list(robot.fingers)
        gaps, self._positions = _measure(robot, spec.copy(), self.joints)
        if gaps[-1] - gaps[0] < 2 * _LEAST_OPENING:
            raise ValueError(
                f"its pads are {1000 * gaps[0]:.0f} mm apart when shut and {1000 * gaps[-1]:.0f} "
                "mm when open: give each of `fingers` as (shut, open)"
            )
        self._openings = ((gaps - max(gaps[0], 0)) / 2).round(5)
        self.full_opening = float(self._openings[-1])
        self._columns = [self.joints.index(name) for name in self.driven]
        self.ranges = self.positions(np.array([[0], [self.full_opening]]))[:, self._columns].T
        shut, wide = robot.fingers[self.driven[0]]
        self._sign = np.sign(wide - shut)
        self._travel = self._sign * self._positions[:, self._columns[0]]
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


def _joints_beyond(hand: mujoco.MjsBody) -> list[mujoco.MjsJoint]:
    return [joint for body in hand.find_all("body") for joint in body.joints]


def _measure(robot: Robot, spec: mujoco.MjSpec, joints: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The gap between the pads and the positions of the `joints`, from shut to open."""
    for joint in spec.joints:
        if joint.name not in joints:
            spec.delete(joint)
    held = [spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name) for name in robot.fingers]
    for equality in spec.equalities:
        equality.solimp[:2] = 0.9999
    spec.option.timestep = 0.002
    spec.option.gravity = (0, 0, 0)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    model = spec.compile()
    data = mujoco.MjData(model)
    pads = [[geom.id for geom in solid_geoms(spec.body(pad))] for pad in robot.pads]

    gaps, positions = [], []
    for share in np.linspace(0, 1, _SAMPLES):
        for equality, (name, (shut, wide)) in zip(held, robot.fingers.items(), strict=True):
            model.eq_data[equality.id, 0] = (
                shut + share * (wide - shut) - model.joint(name).qpos0[0]
            )
        mujoco.mj_step(model, data, _SETTLING_STEPS)
        pairs = itertools.product(*pads)
        gaps.append(min(mujoco.mj_geomDistance(model, data, *pair, _FAR, None) for pair in pairs))
        positions.append([data.joint(name).qpos[0] for name in joints])
    return np.array(gaps), np.array(positions).round(6)


def solid_geoms(body: mujoco.MjsBody) -> list[mujoco.MjsGeom]:
    """Those of the body, and of the bodies inside it, that can collide."""
    return [geom for geom in body.find_all("geom") if geom.contype or geom.conaffinity]
