"""Each joint's torque, as a share of its limit, and then the fingers.

Gravity compensation is added. A motor's torque fades as it nears its top speed or its range's end.
"""

import copy

import mujoco
import numpy as np

from rlmanip.envs.control import motors
from rlmanip.envs.control.motor_controller import MotorController
from rlmanip.envs.geometry import length
from rlmanip.envs.robots.mechanism import Mechanism
from rlmanip.envs.sim.physics import Ids, Physics
from rlmanip.envs.task import Arrays, Task

_Off = mujoco.mjtDisableBit
_HASTE = 1.5  # over the acceleration that would reach the expert's speed only as the step ends
_MOST_LOAD = 35.0  # N at the tool, of a load that the expert counts. With more, it would press on
_RIDGE = 1e-4 * np.eye(6)  # m^2, which keeps that force finite at a singularity


class TorqueController(MotorController):
    def __init__(self, task: Task, sim: Physics):
        super().__init__(task, sim)
        mechanism = task.mechanism
        self._gains = motors.servo_gains(mechanism)
        self._upper_brakes = self._controls("upper brake")
        self._lower_brakes = self._controls("lower brake")
        self._loads = sim.joint_output("qfrc_constraint", mechanism.joints)

        self._load_share = task.expert_load_share
        self._dynamics = model = copy.copy(sim.model)  # for the expert
        model.opt.disableflags |= int(_Off.mjDSBL_CONSTRAINT) | int(_Off.mjDSBL_GRAVITY)
        joints = [model.joint(name).id for name in mechanism.joints]
        self._addresses, self._dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]

    def observe(self) -> Arrays:
        """With the torques of contacts and friction, which no servo makes up for here."""
        return super().observe() | {"external_torques": self._loads / self._mechanism.torques}

    def follow(self, command: np.ndarray, state: Arrays) -> np.ndarray:
        """By inverse dynamics."""
        posture = self._tool.posture_in(state)
        twist = self._tool.expert_twist(command, posture.rotation)
        wanted = self._tool.joint_speeds(twist, posture)
        accelerations = _HASTE * (wanted - posture.speeds) / self._dt
        data = mujoco.MjData(self._dynamics)
        torques = np.zeros_like(wanted)
        for index, acceleration in enumerate(accelerations):
            speeds = posture.speeds[index] + acceleration * self._dt / 2  # halfway
            data.qpos[self._addresses] = posture.positions[index] + speeds * self._dt / 2
            data.qvel[self._dofs] = speeds
            data.qacc[self._dofs] = acceleration
            mujoco.mj_inverse(self._dynamics, data)
            torques[index] = data.qfrc_inverse[self._dofs]
        shares = torques / self._mechanism.torques - self._load_to_bear(state)
        return np.hstack([np.clip(shares, -1, 1), command[:, 3:4]])

    def _load_to_bear(self, state: Arrays) -> np.ndarray:
        """A share of the external torques, and less where they come from a blow or a jam."""
        loads = state["external_torques"]
        _, jacobian = self._mechanism.chain.forward(state["joint_positions"])
        torques = loads * self._mechanism.torques
        wrenches = np.linalg.solve(jacobian @ jacobian.mT + _RIDGE, jacobian @ torques[..., None])
        force = length(wrenches[:, :3, 0])[:, None]
        return self._load_share * loads / np.maximum(force / _MOST_LOAD, 1)

    @staticmethod
    def _add_actuators(spec: mujoco.MjSpec, mechanism: Mechanism) -> None:
        gains = motors.servo_gains(mechanism)
        motors.add_actuators(spec, mechanism, "servo", gain=1.0)
        motors.add_actuators(spec, mechanism, "upper brake", gains, damping=gains, high=0.0)
        motors.add_actuators(spec, mechanism, "lower brake", gains, damping=gains, low=0.0)

    def _drive(self, action: np.ndarray, rows: Ids) -> None:
        torques = action[:, :-1] * self._mechanism.torques
        low, high = self._tool.speed_bounds(self.sensors.joint_positions[rows])
        self._servos[rows] = torques
        # Each brake sets in at the speed from which it cancels the torque at its bound.
        self._upper_brakes[rows] = high - torques / self._gains
        self._lower_brakes[rows] = low - torques / self._gains
