"""Fast physics stays within its limits. Depths are (peak, held for ten steps) in millimetres."""

import itertools

import numpy as np
import pytest

import physics_limits as measure
from helpers import CONTROLS, STATE_IDS, has_motors
from stock import TASKS

MOCAP_TASKS = [name[len("RLManip/Fetch") : -3] for name in STATE_IDS if not has_motors(name)]
MOTOR_SETUPS = list(itertools.product(measure.ROBOTS, CONTROLS))
DEPTH_LIMITS = {
    "gripper into table": (20, 5),
    "object into table": (40, 5),
    "gripper into object": (35, 8),
    "gripper into valve": (25, 10),
    "arm into table": (5, 5),
    "arm into valve": (5, 5),
    "arm into object": (5, 5),
    "arm into robot's body": (55, 50),  # fast physics leaves this collision out
    "object into robot's body": (5, 5),
    "floor into object": (40, 5),
}
HANDWHEEL_LIMITS = {"gripper into valve": (25, 12)}  # fingers can wedge between its spokes


@pytest.mark.parametrize("task", TASKS)
def test_gripper_follows_stock(task):
    drift = measure.gripper_drift(task, episodes=60)
    assert len(drift) > 20
    assert drift.mean() < 2
    assert drift.max() < 4


@pytest.mark.parametrize("task", MOCAP_TASKS)
def test_penetration_is_bounded(task):
    depths = measure.penetrations(task)
    limits = DEPTH_LIMITS | (HANDWHEEL_LIMITS if task == "ValveMultiTurn" else {})
    assert "gripper into table" in depths
    for contact, depth in depths.items():  # one that is not listed may not happen at all
        assert np.all(depth <= limits.get(contact, 0)), (contact, depth)


def test_handwheel_keeps_the_general_limit_in_256_envs():
    depth = measure.penetrations("ValveMultiTurn", num_envs=256)["gripper into valve"]
    assert np.all(depth <= DEPTH_LIMITS["gripper into valve"])


@pytest.mark.parametrize("task", TASKS[1:])
def test_object_rests_on_the_table_and_never_passes_through(task):
    assert measure.idle_object_drift(task) < 0.2
    assert measure.objects_through_table(task, num_envs=1024) == 0


def test_fingers_do_not_pass_through_the_valve():
    assert measure.fingers_through_valve() == 0


def test_flicked_valve_stops_at_once():
    assert 0 < measure.valve_coasting() < 0.2


def test_shaken_block_is_kept():
    assert measure.blocks_kept_when_shaken() >= 45


def depth_limit(robot, contact):
    if robot != "fetch":
        return 35, 15
    # Its torso's hull spans the space around the shoulder's bracket.
    in_the_hull = {"arm into robot's body": (50, 35), "gripper into robot's body": (100, 90)}
    return in_the_hull.get(contact, (35, 15))


def check_depths(robot, control, task, num_envs):
    depths = measure.penetrations(task, num_envs, robot=robot, control=control)
    assert any(contact.startswith("gripper into") for contact in depths)
    for contact, depth in depths.items():
        assert np.all(depth <= depth_limit(robot, contact)), (contact, depth)


@pytest.mark.parametrize(("robot", "control"), MOTOR_SETUPS)
def test_nothing_tunnels_with_motors(robot, control):
    task = measure.MOTOR_TASKS[MOTOR_SETUPS.index((robot, control)) % len(measure.MOTOR_TASKS)]
    check_depths(robot, control, task, num_envs=16)
    assert measure.fingers_through_valve(4, robot=robot, control=control) == 0


@pytest.mark.slow
@pytest.mark.parametrize("task", measure.MOTOR_TASKS)
@pytest.mark.parametrize(("robot", "control"), MOTOR_SETUPS)
def test_motors_keep_to_their_limits_in_every_task(robot, control, task):
    setup = {"robot": robot, "control": control}
    check_depths(robot, control, task, num_envs=256)
    torque, free_speed, _, past_range = measure.joint_peaks(task, 256, **setup)
    assert torque <= 1
    assert free_speed < (1.2 if control in ("tool", "pose") else 1.6)
    assert past_range < 0.25
    if task == "Valve":
        assert measure.fingers_through_valve(256, **setup) == 0
    elif task != "ValveTilted":
        assert measure.objects_through_table(task, 256, **setup) == 0
