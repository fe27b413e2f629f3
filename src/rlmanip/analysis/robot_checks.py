"""Checks that a robot with motors does what its description says."""

import contextlib

import mujoco
import numpy as np

from rlmanip.analysis import driving
from rlmanip.analysis.driving import OPEN, SHUT
from rlmanip.analysis.subject import FaultError, SkippedError, Subject
from rlmanip.envs.batch import EpisodeBatch
from rlmanip.envs.control.motor_controller import MotorController
from rlmanip.envs.control.motors import actuator_names
from rlmanip.envs.geometry import length
from rlmanip.envs.robots.arm import Arm
from rlmanip.envs.robots.description import PREFIX, TABLE_TOP
from rlmanip.envs.robots.gripper import LOOSEST_LINKAGE
from rlmanip.envs.robots.parts import posed
from rlmanip.envs.robots.sensors import RobotSensors
from rlmanip.envs.sim.motor_model import motor_model
from rlmanip.envs.sim.physics import Physics
from rlmanip.envs.task import Arrays, BatchRng, Task
from rlmanip.experts import expert
from rlmanip.training.evaluation import evaluate

_MOST_HOLDING_TORQUE = 0.9  # of a joint's limit
_FURTHEST_SAG = 0.003  # m, in a second
_LEAST_SPEED = 0.85  # of what is stated
_RUN_UP = 1.0  # s
_LEAST_GRIP, _MOST_GRIP = 0.5, 2.0  # of the stated force. A linkage's leverage varies
_BLOCK_WIDTH, _BLOCK_HEIGHT = 0.03, 0.05  # m
_LIFT, _FURTHEST_SLIP = 0.1, 0.005  # m
_EPISODES, _LEAST_SUCCESS = 40, 0.9


class _Bench(Task):
    """A block of 100 g under the gripper's home."""

    scene = f"""
    <mujoco><worldbody>
      <body name="block" pos="{Arm.home[0]} {Arm.home[1]} {TABLE_TOP + _BLOCK_HEIGHT / 2}">
        <freejoint/>
        <geom type="box" size="0.015 {_BLOCK_WIDTH / 2} {_BLOCK_HEIGHT / 2}" mass="0.1"/>
      </body>
    </worldbody></mujoco>"""
    object_body = "block"

    def sample_start(self, rng: BatchRng, given: Arrays) -> Arrays:
        return {"goal": np.zeros((len(rng), 3))}

    def observe(self, sim: Physics, robot: RobotSensors) -> Arrays:
        return {"block_offset": robot.object_offset}

    def achieved_goal(self, state: Arrays) -> np.ndarray:
        return state["block_offset"]


def robot_holds_still_under_gravity(subject: Subject) -> None:
    with driving.started(subject, 8) as batch:
        assert isinstance(batch.controller, MotorController)
        mechanism, robot = batch.task.mechanism, batch.controller.sensors
        before = robot.position.copy()
        driving.idle(batch, seconds=1)
        shares = np.abs(robot.joint_torques / mechanism.torques).max(axis=0)
        if shares.max() > _MOST_HOLDING_TORQUE:
            raise FaultError(
                f"{list(mechanism.robot.joints)[shares.argmax()]!r} needs at least "
                f"{shares.max():.0%} of its torque: look at its Motor, and at the links' masses"
            )
        sag = np.median(length(robot.position - before))
        if sag > _FURTHEST_SAG:
            raise FaultError(
                f"the gripper drifts by {1000 * sag:.0f} mm in a second: take any stiffness off "
                "the arm's joints"
            )


def joints_reach_their_speeds(subject: Subject) -> None:
    """Each by itself, from home, the easier way, and with nothing in its way."""
    task = _Bench(robot=subject.make_task().robot, control="joint_velocity")
    mechanism = task.mechanism
    model = motor_model(task, is_reference=False)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    home = dict(zip(mechanism.joints, mechanism.home, strict=True))
    for name, motor in mechanism.robot.joints.items():
        (servo,) = actuator_names([PREFIX + name], "servo")
        fastest = 0.0
        for sign in (1, -1):
            data = posed(model, home)
            data.actuator(servo).ctrl = sign * motor.speed
            speed = data.joint(PREFIX + name).qvel
            while data.time < _RUN_UP and fastest < _LEAST_SPEED * motor.speed:
                mujoco.mj_step(model, data)
                fastest = max(fastest, sign * speed[0])
        if fastest < _LEAST_SPEED * motor.speed:
            raise FaultError(
                f"{name!r} reaches {fastest:.2g} of its {motor.speed:g} a second: give it more "
                "torque, or less frictionloss, armature or stiffness"
            )


def fingers_open_and_hold_a_block(subject: Subject) -> None:
    task = subject.make_task()
    if not task.arm.moves_fingers:
        raise SkippedError("this task keeps them shut")
    batch = EpisodeBatch(_Bench(robot=task.robot, control="tool"), "fast", 1, 1)
    batch.reset(batch.everyone, [0])
    gripper, motor = batch.task.mechanism.gripper, batch.task.mechanism.robot.finger_motor
    widest = 2 * gripper.full_opening
    if widest < _BLOCK_WIDTH + 0.005:
        raise FaultError(f"they open to only {1000 * widest:.0f} mm: look at `fingers`")

    def go(height: float, grip: float, seconds: float) -> None:
        for _ in range(driving.count_steps(batch, seconds)):
            driving.move_towards(batch, (*Arm.home[:2], height), grip)

    stroke_time = gripper.stroke / motor.speed
    go(batch.task.home[2], OPEN, 1.5 * stroke_time + 0.2)
    gap = batch.robot.fingers.sum()
    if gap < 0.95 * widest:
        raise FaultError(
            f"they open to {1000 * gap:.0f} of {1000 * widest:.0f} mm in the time that their speed "
            "allows: give `finger_motor` more force, or the gripper less friction and damping"
        )

    height = max(TABLE_TOP + _BLOCK_HEIGHT / 2, batch.task.lowest_grip)
    go(height, OPEN, 1)
    go(height, SHUT, 2 * stroke_time + 0.2)
    held_at = batch.robot.object_offset.copy()
    go(height + _LIFT, SHUT, 1.5)
    slip = length(batch.robot.object_offset - held_at)[0]
    if slip > _FURTHEST_SLIP or not batch.robot.is_grasping.all():
        raise FaultError(
            f"a block of 100 g slips by {1000 * slip:.0f} mm as it is lifted: look at the pads' "
            "friction and condim, at `finger_motor` and at `tool_site`"
        )
    force = batch.robot.contact_force[0] / 2
    sensed = batch.robot.fingers.sum()
    if not _LEAST_GRIP < force / motor.torque < _MOST_GRIP or sensed < _BLOCK_WIDTH - 0.005:
        raise FaultError(
            f"on a block of {1000 * _BLOCK_WIDTH:.0f} mm they shut to {1000 * sensed:.0f} mm and "
            f"press with {force:.0f} of {motor.torque:g} N: if a joint gives way, add it to "
            "`fingers`"
        )


def linkage_holds_together(subject: Subject) -> None:
    with driving.started(subject, 16) as batch:
        gripper = batch.task.mechanism.gripper
        joints = [batch.sim.qpos[PREFIX + name] for name in gripper.joints]
        rows = [np.hstack(joints) for _ in driving.play_at_random(batch, steps=30)]
    if (gap := gripper.looseness(np.vstack(rows))) > LOOSEST_LINKAGE:
        raise FaultError(
            f"under random actions it comes {1000 * gap:.0f} mm apart: give the robot a shorter "
            "`substep`, or its `finger_motor` less force"
        )


def expert_succeeds(subject: Subject) -> None:
    if type(subject.make_task()).expert is Task.expert:
        raise SkippedError("the task has none")
    with contextlib.closing(subject.make_batch(_EPISODES)) as envs:
        score = evaluate(expert(envs), envs, _EPISODES, seed=0)
    assert score.successes is not None  # every task reports them
    if score.successes.mean() < _LEAST_SUCCESS:
        raise FaultError(
            f"in only {score.successes.mean():.0%} of episodes, and not with the seed "
            f"{score.successes.argmin()}: watch it with `rlmanip video`. A slow robot may need a "
            "higher max_episode_steps"
        )
