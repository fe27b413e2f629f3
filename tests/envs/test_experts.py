"""The scripted experts, with motors."""

import gymnasium
import numpy as np
import pytest

import rlmanip
from experts import CONTROLS, MOTOR_IDS, ROBOTS, VARIANTS, successes
from helpers import part, play
from rlmanip.analysis.motion import measure_motion
from rlmanip.errors import UsageError
from rlmanip.wrappers.vector import ActionDelay

EVERY_CASE = [
    (task, arguments | {"robot": robot, "control": control})
    for task, arguments in VARIANTS
    for robot in ROBOTS
    for control in CONTROLS
]
# Every task on both robots, and the controls in turn.
SOME_CASES = [EVERY_CASE[5 * row + row % 5] for row in range(len(EVERY_CASE) // 5)]


def each_of(cases):
    names = ["-".join([task, *arguments.values()]) for task, arguments in cases]
    return pytest.mark.parametrize(("task", "arguments"), cases, ids=names)


def is_beyond_the_robot(task, arguments):
    """Fetch is too slow for Slide's further goals, and the stiffest valves pry its fingers open."""
    is_hard = task == "Slide" or arguments.get("split") == "held_out"
    return is_hard and arguments["robot"] == "fetch"


@each_of([case for case in SOME_CASES if not is_beyond_the_robot(*case)])
def test_expert_succeeds(task, arguments):
    assert successes(f"Fetch{task}", 4, seed=0, **arguments).all()


@pytest.mark.slow
@each_of([case for case in EVERY_CASE if not is_beyond_the_robot(*case)])
def test_expert_succeeds_under_every_control(task, arguments):
    assert successes(f"Fetch{task}", 400, **arguments).mean() >= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("name", MOTOR_IDS)
def test_expert_succeeds_on_each_new_id(name):
    assert successes(name, 1000).mean() >= 0.98


def test_fetch_slides_the_puck_to_a_near_goal():
    envs = gymnasium.make_vec("RLManip/FetchSlide-v0", 4, control="tool")
    _, _, info = play(envs, rlmanip.expert(envs), options={"goal": (1.25, 0.8, 0.42)})
    assert info["is_success"].all()


def test_panda_keeps_its_grip_on_a_stiff_valve():
    options = {"handle_length": 0.085, "handle_thickness": 0.035, "friction_torque": 2.2}
    envs = gymnasium.make_vec("RLManip/FetchValveRandomized-v0", 4, robot="panda", split="held_out")
    assert play(envs, rlmanip.expert(envs), options=options)[2]["is_success"].all()


def test_the_puck_lies_still():
    envs = gymnasium.make_vec("RLManip/FetchSlide-v0", 8, robot="panda")
    first, last, _ = play(envs, lambda _: np.zeros((8, 4)), steps=20)
    np.testing.assert_allclose(last["achieved_goal"], first["achieved_goal"], atol=0.005)


@pytest.mark.parametrize("control", ["tool", "torque"])
def test_fetch_gets_behind_the_furthest_block(control):
    envs = gymnasium.make_vec("RLManip/FetchPush-v0", 1, control=control)
    options = {"object_position": (1.51, 0.8, 0.425), "goal": (1.35, 0.75, 0.425)}
    assert play(envs, rlmanip.expert(envs), options=options)[2]["is_success"].all()


def test_reach_stops_above_the_table():
    envs = gymnasium.make_vec("RLManip/PandaReach-v0", 1)
    _, last, info = play(envs, rlmanip.expert(envs), options={"goal": (1.3, 0.75, 0.385)})
    assert info["is_success"].all()
    assert not info["contact_force"].any()
    assert part(envs, last, "gripper_position")[0, 2] > 0.41


def test_a_tilted_valve_is_turned_despite_a_step_of_delay():
    envs = ActionDelay(gymnasium.make_vec("RLManip/PandaValveTilted-v0", 6), 1)
    score, motion = measure_motion(rlmanip.expert(envs), envs, 6, seed=0)
    assert score.successes.all()
    assert motion.tool_speed.max() < 0.01


def test_a_wheel_that_the_fingers_cannot_span_is_refused():
    with pytest.raises(UsageError, match=r"handwheel 0\.1 m wide.*open to 0\.08 m"):
        gymnasium.make("RLManip/PandaValveTilted-v0", handle_length=0.2)
    gymnasium.make("RLManip/PandaValveTilted-v0", handle_length=0.2, handle="lever").close()
