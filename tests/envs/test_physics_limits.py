"""Fast physics stays within its limits. Depths are (peak, held for ten steps) in millimetres."""

import numpy as np
import pytest

import physics_limits as measure
from helpers import STATE_IDS, has_motors
from stock import TASKS

MOCAP_TASKS = [name[len("RLManip/Fetch") : -3] for name in STATE_IDS if not has_motors(name)]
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
