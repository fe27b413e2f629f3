"""Motors and joints that differ from one episode to the next."""

import mujoco
import numpy as np

from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import Arrays, BatchRng, Task
from rlmanip.envs.validation import read_range

_FIELDS = {  # of the model, that each argument changes
    "motor_gain": ("actuator_gainprm", "actuator_biasprm", "actuator_forcerange"),
    "joint_friction": ("dof_frictionloss",),
}


def varied_fields(task: Task) -> list[str]:
    return [field for name in varied_ranges(task) for field in _FIELDS[name]]


def varied_ranges(task: Task) -> dict[str, tuple[float, float]]:
    """Of the arguments that are not at their defaults."""
    ranges = {name: read_range(name, getattr(task, name)) for name in _FIELDS}
    return {name: ends for name, ends in ranges.items() if set(ends) != {getattr(Task, name)}}


class MotorVariation:
    """Each joint has its own draw. `memory` is where an env's state keeps them."""

    def __init__(self, task: Task, sim: Physics, memory: Arrays):
        self._sim = sim
        self._ranges = varied_ranges(task)
        self._torques = task.mechanism.torques
        model = sim.model
        joints = [model.joint(name).id for name in task.mechanism.joints]
        self._dofs = model.jnt_dofadr[joints]
        drives_joint = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
        is_its = drives_joint[:, None] & (model.actuator_trnid[:, :1] == joints)
        self._actuators, self._their_joints = is_its.nonzero()
        self._drawn = {name: memory[name] for name in self._ranges}

    def sample(self, generators: list[np.random.Generator]) -> Arrays:
        if not self._ranges:
            return {}
        rng = BatchRng(generators)  # a block of their own, which leaves the start as it would be
        count = len(self._dofs)
        return {name: rng.uniform(*ends, count) for name, ends in self._ranges.items()}

    def apply(self, ids: np.ndarray, start: Arrays) -> None:
        model, fields = self._sim.model, self._sim.fields
        for name in self._ranges.keys() & start.keys():
            self._drawn[name][ids] = start[name]
        if "motor_gain" in start:
            factors = start["motor_gain"][:, self._their_joints, None]
            for field in _FIELDS["motor_gain"]:
                plain = getattr(model, field)[self._actuators]
                fields[field][ids[:, None], self._actuators] = factors * plain
        if "joint_friction" in start:
            friction = model.dof_frictionloss[self._dofs] + start["joint_friction"] * self._torques
            fields["dof_frictionloss"][ids[:, None], self._dofs] = friction

    def report(self) -> Arrays:
        return {name: values.copy() for name, values in self._drawn.items()}
