"""The controller that a task's `control` names."""

import numpy as np

from rlmanip.envs.control.joint_position import JointPositionController
from rlmanip.envs.control.joint_velocity import JointVelocityController
from rlmanip.envs.control.motor_controller import MotorController
from rlmanip.envs.control.pose import PoseController
from rlmanip.envs.control.tool import ToolController
from rlmanip.envs.control.torque import TorqueController
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.sim.physics import MOCAP_PERIOD
from rlmanip.envs.task import Task
from rlmanip.envs.validation import check_choice, check_number, check_range
from rlmanip.errors import UsageError

MOTOR_CONTROLLERS: dict[str, type[MotorController]] = {
    "tool": ToolController,
    "pose": PoseController,
    "joint_velocity": JointVelocityController,
    "joint_position": JointPositionController,
    "torque": TorqueController,
}


def check_control(task: Task) -> None:
    """Refuse what the task's control could not carry out."""
    if task.control is not None:
        check_choice("control", task.control, ("mocap", *MOTOR_CONTROLLERS))
    if task.control_period is not None:
        check_number("control_period, in seconds,", task.control_period, 0.001, 0.5)
    check_range("motor_gain", task.motor_gain, 0.25, 1.5)
    check_range("joint_friction", task.joint_friction, 0, 0.5)
    if task.has_motors:
        _check_unset(task.arm, Arm, ("force_limit", "grip_force"), 'is for control="mocap"')
        return
    needs_motors = f"needs motors: set control to one of {list(MOTOR_CONTROLLERS)}"
    _check_unset(task, Task, ("robot", "motor_gain", "joint_friction"), needs_motors)
    _check_unset(task.arm, Arm, ("tool_speed", "turn_speed"), needs_motors)
    if task.dt != MOCAP_PERIOD:
        raise UsageError(f"a control_period other than {MOCAP_PERIOD} {needs_motors}")


def _check_unset(given: object, defaults: type, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if np.any(getattr(given, name) != np.array(getattr(defaults, name))):
            raise UsageError(f"{name}={getattr(given, name)!r} {reason}")
