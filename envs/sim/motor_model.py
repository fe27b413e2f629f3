"""The model that is simulated when the robot has motors."""

import mujoco

from rlmanip.envs.control.choice import MOTOR_CONTROLLERS
from rlmanip.envs.robots.sensors import MotorSensors
from rlmanip.envs.sim import contacts, model
from rlmanip.envs.task import Task

REFERENCE_SUBSTEP = 0.001  # s


def motor_model(task: Task, is_reference: bool) -> mujoco.MjModel:
    """The reference model has the robot's collision meshes, and substeps of a millisecond."""
    spec = model.simulated_spec(task, is_simplified=not is_reference)
    MotorSensors.add_to(spec, task.mechanism, task.object_body)
    MOTOR_CONTROLLERS[task.control_mode].prepare(spec, task)
    model.strip_visuals(spec, keeps_scene=not task.has_built_in_scene)
    if not task.has_built_in_scene:
        contacts.make_constraints_firm(spec)
        contacts.stop_grasps_creeping(spec)
    contacts.cushion_robot(spec, task.mechanism.pads)
    contacts.tune_pairs(spec, task, (*task.mechanism.pads, *task.mechanism.palm_bodies))
    # The other implicit integrators damp the servos after contacts are solved, so grasps slip.
    if spec.option.integrator != mujoco.mjtIntegrator.mjINT_EULER:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    spec.compiler.fusestatic = task.has_built_in_scene

    compiled = spec.compile()
    longest = REFERENCE_SUBSTEP if is_reference else task.mechanism.robot.substep
    if not task.has_built_in_scene:
        longest = min(longest, model.longest_substep(compiled))
    if asked := model.asked_substep(compiled):
        longest = min(asked, longest) if is_reference else asked
    compiled.opt.timestep = task.dt / model.count_substeps(task.dt, longest)
    return compiled
