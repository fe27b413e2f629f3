"""`rlmanip check` passes sound robots, and says what is wrong with others."""

import ast

import gymnasium
import pytest

from own_robots import HERON, Heron, variant
from rlmanip import Motor
from rlmanip.analysis import robot_checks, scene_checks
from rlmanip.analysis.reach_check import starts_and_goals_are_within_reach as within_reach
from rlmanip.analysis.subject import FaultError, Subject
from rlmanip.cli import main
from scenes import SCENES, named_task_id

PICK = "RLManip/FetchPickAndPlace-v0"
PANDA_IDS = [name for name in gymnasium.registry if "/Panda" in name and "Dense" not in name]
WRIST = '<joint name="wrist"'
ROCKER_JOINT = 'name="left_rocker" pos="0 0.026 0.04" childclass="linkage">\n' + 20 * " " + "<joint"
OPENING_SPRING = ROCKER_JOINT + ' stiffness="0.45" springref="-573"'
CONTROLS = ("tool", "pose", "joint_velocity", "joint_position", "torque")


def with_motor(name, motor):
    return variant(joints=Heron.joints | {name: motor})


FAULTS = {
    "of the goals are out of reach": (within_reach, variant(base_position=(0.7, 0.75, 0.1))),
    "is inside 'table'|'table' is inside": (within_reach, variant(base_position=(1, 0.75, 0.05))),
    "No base_position nearby": (within_reach, variant(base_position=(-1, 0.75, 0.4))),
    "'shoulder' needs at least 100% of its torque": (
        robot_checks.robot_holds_still_under_gravity,
        with_motor("shoulder", Motor(2, 4)),
    ),
    "drifts by": (
        robot_checks.robot_holds_still_under_gravity,
        variant((WRIST, WRIST + ' stiffness="8"')),
    ),
    "'wrist' reaches .* of its 3 a second": (
        robot_checks.joints_reach_their_speeds,
        variant((WRIST, WRIST + ' frictionloss="22"')),
    ),
    "open to only 2": (
        robot_checks.fingers_open_and_hold_a_block,
        variant(fingers={"left_crank": (0.38, 0.2)}),
    ),
    "in the time that their speed allows": (
        robot_checks.fingers_open_and_hold_a_block,
        variant(('damping="0.001"', 'damping="5"')),
    ),
    "slips by": (
        robot_checks.fingers_open_and_hold_a_block,
        variant(('condim="4"', 'condim="1" priority="1"')),
    ),
    "press with .* of 60 N": (
        robot_checks.fingers_open_and_hold_a_block,
        variant((ROCKER_JOINT, OPENING_SPRING)),
    ),
    "comes .* mm apart": (
        robot_checks.linkage_holds_together,
        variant(finger_motor=Motor(1, 20000), substep=0.01),
    ),
    "in only .* of episodes": (robot_checks.expert_succeeds, with_motor("elbow", Motor(0.02, 80))),
    "diverges.*shorter `substep`": (
        scene_checks.starts_are_physically_sound,
        variant((WRIST, WRIST + ' stiffness="1e13"')),
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_check_names_a_robots_fault(message):
    check, robot = FAULTS[message]
    with pytest.raises(FaultError, match=message):
        check(Subject(PICK, {"robot": robot}))


def test_robot_too_far_away_to_start_is_told_a_place_that_works(capsys):
    with pytest.raises(SystemExit, match="out of the reach"):
        main(["check", PICK, "--env-kwargs", f"robot={variant(base_position=(0.4, 0.75, 0.4))}"])
    place = ast.literal_eval(capsys.readouterr().out.partition("Try base_position = ")[2])
    robot_checks.expert_succeeds(Subject(PICK, {"robot": variant(base_position=place)}))


def test_scene_checks_find_faults_with_motors_too():
    arguments = {"robot": HERON, "control": "joint_velocity"}
    soft = named_task_id("light", "mass", 'priority="1" solimp="0.5 0.6 0.01" mass')
    with pytest.raises(FaultError, match="mm inside"):
        scene_checks.nothing_gives_way_to_the_gripper(Subject(soft, arguments))

    def without_the_stop(self, spec):
        spec.geom("stop").contype = spec.geom("stop").conaffinity = 0

    scene_checks.scene_moves_as_in_plain_mujoco(Subject(named_task_id("hinged"), arguments))
    loose = named_task_id("hinged", tune_fast_scene=without_the_stop)
    with pytest.raises(FaultError, match="from where plain MuJoCo"):
        scene_checks.scene_moves_as_in_plain_mujoco(Subject(loose, arguments))


@pytest.mark.slow
@pytest.mark.parametrize("robot", [HERON, "panda", "fetch"])
@pytest.mark.parametrize(("name", "control"), list(zip(SCENES, CONTROLS, strict=True)))
def test_check_passes_a_users_scene_with_motors(name, robot, control, capsys):
    main(["check", named_task_id(name), "--env-kwargs", f"robot={robot}", f"control={control}"])
    assert "ok      nothing gives way" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("env_id", PANDA_IDS)
def test_check_passes_the_panda(env_id, capsys):
    main(["check", env_id])
    assert "ok      expert succeeds" in capsys.readouterr().out
