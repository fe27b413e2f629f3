"""A robot from outside the package works however its file is written, or is refused clearly."""

import copy
import pickle
import re
import shlex
import shutil
import sys
import types

import gymnasium
import mujoco
import numpy as np
import pytest

import rlmanip
from helpers import ROOT, assert_same, part, play, python
from own_robots import DESCRIPTION, HERON, MJCF, PAGE, USAGE, Heron, added, variant
from rlmanip import Motor
from rlmanip.envs.rendering.visual_model import VisualModel
from rlmanip.envs.robots.fetch import Fetch
from rlmanip.envs.robots.panda import Panda
from scenes import CUBE, SCENES, task_id

PICK = "RLManip/FetchPickAndPlace-v0"
WRIST = '<joint name="wrist" range="-125 125"/>'
COUPLING = '<joint joint1="right_crank" joint2="left_crank"/>'
RIGHT_CRANK = '<joint name="right_crank" range="-25 22"/>'
BASE = '<body name="base">'
BALL = '<geom size="0.025" mass="{}"/>'


def success_rate(robot, env_id=PICK, episodes=3, **arguments):
    envs = gymnasium.make_vec(env_id, episodes, robot=robot, **arguments)
    return play(envs, rlmanip.expert(envs))[2]["is_success"].mean()


def without(name):
    return {key: motor for key, motor in Heron.joints.items() if key != name}


def test_tutorial_runs_from_a_folder_of_its_own(tmp_path):
    shutil.copy(ROOT / "docs/own_robot.xml", tmp_path)
    (tmp_path / "heron.py").write_text(DESCRIPTION)
    command = re.search(r"^rlmanip check .*", PAGE, re.MULTILINE)[0]
    check = python("-m", *shlex.split(command), cwd=tmp_path)
    assert check.returncode == 0, check.stdout + check.stderr
    assert [line[:3] for line in check.stdout.splitlines()] == ["ok "] * 13
    usage = python("-Werror", "-c", USAGE, cwd=tmp_path)
    assert (usage.returncode, usage.stdout + usage.stderr) == (0, "")


@pytest.mark.parametrize("episodes", [4, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("task", "control"),
    [
        *(("Reach", "torque"), ("Push", "tool"), ("PickAndPlace", "joint_position")),
        *(("Valve", "joint_velocity"), ("ValveTilted", "pose")),
    ],
)
def test_experts_succeed_with_six_joints_and_a_linkage(task, control, episodes):
    assert success_rate(HERON, f"RLManip/Fetch{task}-v0", episodes, control=control) >= 0.95


def in_radians(_):
    return mujoco.MjSpec.from_string(Heron().load().to_xml())


def from_two_files(_):
    gripper = Heron().load()
    arm = gripper.copy()
    arm.delete(arm.body("hand"))
    link = arm.body("wrist").add_body(name="link", pos=(0, 0, 0.07))
    link.add_geom(size=(0.01, 0.01, 0))
    link.add_joint(name="flange", axis=(0, 0, 1))
    gripper.delete(gripper.joint("flange"))
    gripper.body("hand").pos = (0, 0, 0)
    link.add_frame().attach_body(gripper.body("hand"), "g/", "")
    return arm


SURROUNDINGS = """
    <worldbody>
      <geom name="floor" type="plane" size="1 1 1"/><light target="hand" mode="targetbody"/>
      <body name="table" pos="0.5 0 0.1"><freejoint/><geom name="table" size="0.1"/></body>
      <body name="target" mocap="true"/><camera name="wrist"/>
    </worldbody>
    <equality><weld body1="target" body2="hand"/></equality>
    <contact><pair geom1="floor" geom2="table"/></contact>
    <sensor><jointpos name="grip_velocity" joint="waist"/></sensor>
    <keyframe><key name="home" ctrl="0.1"/></keyframe>"""
OPTIONS = """
    <option timestep="0.02" integrator="RK4" gravity="0 0 0" iterations="1" viscosity="9">
      <flag contact="disable" equality="disable" actuation="disable"/>
    </option>
    <size memory="20K"/><compiler fusestatic="true"/>"""
DEFAULTS = """
    <general gear="0.01" ctrlrange="0 0.1" forcerange="0 0.1" dyntype="filter"/>
    <site type="box" size="0.2 0.2 0.2"/><joint axis="0 1 0" damping="0.5"/>"""
WITHOUT_EFFECT = {
    "radians": variant(load=in_radians),
    "surroundings": variant(added(SURROUNDINGS)),
    "options": variant(added(OPTIONS)),
    "defaults": variant(('<joint axis="0 1 0" damping="0.5"/>', DEFAULTS)),
    "turned base": variant((BASE, '<body name="base" pos="3 2 1" euler="0 0 90">')),
    "base in a frame": variant(
        (BASE, f'<frame pos="1 0 0" euler="0 0 180">{BASE}'),
        ("</worldbody>", "</frame></worldbody>"),
    ),
    "free base": variant((BASE, "<body><freejoint/>")),
    "other contact bits": variant(('density="500"', 'density="500" contype="2" conaffinity="0"')),
    "site of other axes": variant(('name="grip" pos', 'name="grip" zaxis="1 0 0" pos')),
    "half a turn of the hand": variant(pads=Heron.pads[::-1]),
}


def expert_path(robot):
    env = gymnasium.make(PICK, robot=robot)
    _, observation, _ = play(env, rlmanip.expert(env), steps=25)
    return np.append(observation["achieved_goal"], part(env, observation, "joint_positions"))


@pytest.fixture(scope="module")
def herons_path():
    return expert_path(HERON)


@pytest.mark.parametrize("name", WITHOUT_EFFECT)
def test_way_of_writing_the_file_changes_nothing(name, herons_path):
    assert expert_path(WITHOUT_EFFECT[name]) == pytest.approx(herons_path, abs=2e-3)


OTHER_ROBOTS = {
    "two files": variant(
        load=from_two_files,
        tool_site="g/grip",
        pads=("g/left_finger", "g/right_finger"),
        fingers={"g/left_crank": (0.38, -0.43)},
    ),
    "no base": variant((BASE, "<frame>"), ("</body>\n  </worldbody>", "</frame></worldbody>")),
    "five joints": variant(joints=without("forearm"), home=(0, 0.3, 1.5, 1.3, 0)),
    "a slide": variant(
        (BASE, BASE + '<joint name="rail" type="slide" range="-0.2 0.2"/>'),
        joints={"rail": Motor(0.5, 400)} | Heron.joints,
        home=(0, *Heron.home),
    ),
    "no ranges": variant(*((each, "") for each in set(re.findall(r'range="[^"]*"', MJCF)))),
    "servo damping": variant(('damping="0.5"', 'damping="200"')),
    "elliptic cone": variant(added('<option cone="elliptic" impratio="10"/>')),
    "pads of high priority": variant(('condim="4"', 'priority="1" conaffinity="0" solref="0.004"')),
    "home exactly down": variant(home=(0, 0, np.pi / 2, 0, np.pi / 2, np.pi)),
    "uncoupled, with other signs and zeros": variant(
        (COUPLING, ""),
        (RIGHT_CRANK, '<joint name="right_crank" axis="-1 0 0" ref="57.3"/>'),
        (WRIST, '<joint name="wrist" ref="-57.3"/>'),
        home=(0, 0.3, 1.5, 0, 0.3, 0),
        fingers={"left_crank": (0.38, -0.43), "right_crank": (0.62, 1.43)},
    ),
}


@pytest.mark.parametrize("name", OTHER_ROBOTS)
def test_another_kind_of_robot_picks_and_places(name):
    assert success_rate(OTHER_ROBOTS[name]) == 1


@pytest.mark.parametrize("robot", [HERON, "panda", "fetch"])
@pytest.mark.parametrize(
    ("geom", "mass"), [(CUBE, 0.01), (BALL, 2)], ids=["light cube", "heavy ball"]
)
def test_object_in_a_users_scene_is_held_at_its_width_and_does_not_creep(robot, geom, mass):
    body = f'<body name="thing" pos="1.3 0.7 0.425"><freejoint/>{geom.format(mass)}</body>'
    env = gymnasium.make(task_id(body), robot=robot, control="tool")
    observation, _ = env.reset(seed=0)
    for height, grip, steps in ((0.1, 1, 10), (0, 1, 8), (0, -1, 8), (0.2, -1, 20)):
        for _ in range(steps):
            move = ((1.3, 0.7, 0.425 + height) - observation["observation"][:3]) / 0.06
            observation, *_ = env.step([*move, grip])
    assert max(depth for *_, depth in env.unwrapped.batch.sim.overlaps(np.arange(1))) < 0.0015
    gripper, thing = observation["observation"][2], observation["achieved_goal"][2]
    assert gripper > 0.6
    assert thing == pytest.approx(gripper, abs=0.002)


@pytest.mark.parametrize("motor", [Motor(0.02, 15), Motor(0.1, 150)])
def test_pads_of_a_linkage_have_the_stated_speed_and_force(motor):
    post = f'<body name="thing" pos="1.3419 0.7491 0.51">{CUBE.format(1)}</body>'
    env = gymnasium.make(task_id(post), robot=variant(finger_motor=motor)).unwrapped
    env.reset(seed=0, options={"gripper_position": (1.3419, 0.7491, 0.6)})
    visual, places = VisualModel(env.batch), []
    for _ in range(3):
        env.step([0, 0, 0, 1])
        places.append(visual.pose(0).body("robot0:left_finger").xpos[1])
    assert abs(places[2] - places[1]) / 0.1 == pytest.approx(motor.speed, rel=0.1)
    for down, grip, steps in ((0, 1, 25), (-1, 1, 2), (0, -1, 20)):
        for _ in range(steps):
            *_, info = env.step([0, 0, down, grip])
    assert info["contact_force"] / 2 == pytest.approx(motor.torque, rel=0.1)


@pytest.mark.parametrize("control", ["tool", "torque"])
def test_fingers_stay_parallel_and_opposite_under_rough_actions(control):
    envs = gymnasium.make_vec(PICK, 8, robot=HERON, control=control)
    envs.reset(seed=0)
    qpos = envs.batch.sim.qpos
    for actions in np.random.default_rng(0).choice((-1, 1), (12, *envs.action_space.shape)):
        for _ in range(3):
            assert not envs.step(actions)[-1]["diverged"].any()
            crank = qpos["robot0:left_crank"]
            assert qpos["robot0:right_crank"] == pytest.approx(crank, abs=0.03)
            assert qpos["robot0:left_finger joint 0"] == pytest.approx(-crank, abs=0.05)


@pytest.mark.parametrize("base", [Panda, Fetch])
def test_subclass_of_a_built_in_robot_has_its_own_limits(base):
    slow = {name: Motor(0.2, motor.torque) for name, motor in base.joints.items()}
    env = gymnasium.make(PICK, robot=variant(base=base, joints=slow), control="joint_velocity")
    first, last, _ = play(env, lambda _: np.eye(8)[6], steps=10)
    turned = part(env, last, "joint_positions") - part(env, first, "joint_positions")
    assert turned == pytest.approx(0.2 * np.eye(7)[6], abs=0.01)


def test_scenes_options_overrule_the_robots():
    robot = variant(added('<option gravity="0 0 -9" cone="elliptic" impratio="10"/>'))
    own = '<option gravity="0 0 -1" cone="pyramidal" impratio="2"/>'
    for env_id, expected in ((PICK, (-9.81, 1, 10)), (task_id(SCENES["light"], own), (-1, 0, 2))):
        option = gymnasium.make(env_id, robot=robot).unwrapped.batch.sim.model.opt
        assert (option.gravity[2], option.cone, option.impratio) == expected


def test_copies_go_on_alike():
    env = gymnasium.make(PICK, robot=HERON).unwrapped
    play(env, rlmanip.expert(env), steps=12)
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    expected = env.step([0, 0, 1, -1])
    for twin in twins:
        assert_same(twin.step([0, 0, 1, -1]), expected)


def test_description_in_a_notebook_finds_its_model_and_meshes_by_relative_paths(
    tmp_path, monkeypatch
):
    (meshes := tmp_path / "arm" / "meshes").mkdir(parents=True)
    corners = "v 0 0 0\nv .2 0 0\nv 0 .2 0\nv 0 0 .2\n"
    (meshes / "foot.obj").write_text(corners + "f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
    assets = '<compiler meshdir="meshes"/><asset><mesh file="foot.obj"/></asset>'
    text = MJCF.replace(*added(assets)).replace(BASE, BASE + '<geom type="mesh" mesh="foot"/>')
    (tmp_path / "arm" / "arm.xml").write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "notebook", notebook := types.ModuleType("notebook"))
    exec(DESCRIPTION.replace("own_robot.xml", "arm/arm.xml"), vars(notebook))
    env = gymnasium.make(PICK, robot="notebook:Heron", render_mode="rgb_array", width=32, height=32)
    monkeypatch.chdir(ROOT)
    with env:
        env.reset(seed=0)
        assert env.render().shape == (32, 32, 3)
    assert env.unwrapped.batch.sim.model.mesh("robot0:foot").vertnum == 4


def test_description_in_a_script_serves_envs_in_other_processes(tmp_path):
    shutil.copy(ROOT / "docs/own_robot.xml", tmp_path)
    (tmp_path / "script.py").write_text(f"""{DESCRIPTION}
import gymnasium
if __name__ == "__main__":
    envs = gymnasium.make_vec("{PICK}", 1, "async", robot="__main__:Heron", control="torque")
    envs.reset(seed=0)
    print(envs.step(envs.action_space.sample())[-1]["joint_torques"].shape)
    envs.close()""")
    process = python(str(tmp_path / "script.py"), cwd=ROOT)
    assert process.stdout == "(1, 6)\n", process.stderr


MISTAKES = {
    'must be "fetch", "panda" or "module:Class"': "heron",
    'name the robot as "own_robots:Heron"': Heron,
    "cannot import the robot": "own_robots:Egret",
    "not a subclass of rlmanip.Robot": "own_robots:variant",
    "has no `model`: give the path": variant(base=rlmanip.Robot),
    "there is no file .*egret.xml": variant(model="egret.xml"),
    "`model` must be the path": variant(model=MJCF),
    "`load` must return a mujoco.MjSpec, not NoneType": variant(load=lambda _: None),
    "XML Error": variant(("<site", "<sight")),
    "Did you mean 'base_position'": variant(base_pos=(1, 1, 1)),
    "`joints` must be a dict": variant(joints=list(Heron.joints)),
    "waist needs an rlmanip.Motor": variant(joints=Heron.joints | {"waist": (2, 120)}),
    "speed of waist, in rad/s": variant(joints=Heron.joints | {"waist": Motor(180, 120)}),
    "speed of finger_motor, in m/s": variant(finger_motor=Motor(5, 60)),
    "`home`, with one for each of `joints`, must be 6 numbers": variant(home=(0, 1)),
    "`base_position` must be 3 numbers": variant(base_position=(0, np.nan, 1)),
    "`home` puts 'shoulder' at 17, .* give radians": variant(home=(0, 17, 86, 0, 75, 0)),
    "`fingers` puts 'left_crank' at 255": variant(fingers={"left_crank": (255, 0)}),
    r"point along \[0.0, 0.0, 1.0\]": variant(home=(0,) * 6),
    "list `joints` from the base on": variant(joints=dict(reversed(Heron.joints.items()))),
    "list all of the arm's `joints`": variant(joints=without("flange"), home=Heron.home[:5]),
    "'wrist' must be a hinge or a slide": variant((WRIST, '<joint name="wrist" type="ball"/>')),
    "must be an open chain": variant((COUPLING, '<joint joint1="elbow" joint2="shoulder"/>')),
    "Did you mean 'left_crank'": variant(fingers={"left_crnak": (0.38, -0.43)}),
    "'elbow' is no part of the gripper": variant(fingers={"elbow": (0, 1)}),
    r"give each of `fingers` as \(shut, open\)": variant(fingers={"left_crank": (-0.43, 0.3)}),
    "pulls the gripper's equalities apart": variant(
        fingers={"left_crank": (0.38, -0.43), "right_crank": (-0.4, 0.38)}
    ),
    "only widens": variant(
        ('range="-25 22"', ""),
        ('<connect body1="left_rocker" body2="left_finger" anchor="0 0 0.06"/>', ""),
        ('<connect body1="right_rocker" body2="right_finger" anchor="0 0 0.06"/>', ""),
        ("<joint/>", ""),
        fingers={"left_crank": (0, -2.2)},
    ),
    "`pads` must be the names of the two bodies": variant(pads="left_finger"),
    "has no geom that collides": variant(('mass="0.00', 'contype="0" conaffinity="0" mass="0.00')),
    "has no site: add one": variant(('<site name="grip" pos="0 0 0.138"/>', "")),
    "must lie between the fingertips": variant(('pos="0 0 0.138"', 'pos="0 0 0"')),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistake_is_refused_in_one_line_that_names_it(message):
    with pytest.raises(ValueError, match=message) as error:
        gymnasium.make(PICK, robot=MISTAKES[message])
    assert "\n" not in str(error.value)
