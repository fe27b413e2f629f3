"""A user's scene does what they wrote, and `rlmanip check` says so when it does not."""

import copy
import dataclasses
import pickle
import re

import gymnasium
import mujoco
import numpy as np
import pytest

import rlmanip
from helpers import assert_same, part
from rlmanip.cli import main
from rlmanip.envs.rendering.visual_model import VisualModel
from rlmanip.envs.robots.fetch.stock import reference_model
from rlmanip.envs.tasks.pick_and_place import PickAndPlace
from rlmanip.envs.tasks.push import Push
from rlmanip.envs.tasks.reach import Reach
from rlmanip.envs.tasks.slide import Slide
from rlmanip.envs.tasks.valve import Valve
from rlmanip.wrappers import StagedReward
from scenes import CUBE, EXTRAS, SCENES, STARTS, Plain, mjcf, named_task_id, register, task_id

TABLE = '<geom type="box" pos="1.3 0.75 0.2" size="0.25 0.35 0.2"/>'
FREE = '<body name="thing" pos="1.3 0.7 {}"><freejoint/>{}</body>'
WALL = '<geom name="wall" type="box" size="0.15 0.005 0.12" pos="1.3 0.95 0.52"/>'


def idle(env, steps):
    return [env.step(np.zeros(env.action_space.shape))[0] for _ in range(steps)]


def go(env, observation, target, grip, steps):
    for _ in range(steps):
        move = np.clip((target - observation["observation"][..., :3]) / 0.04, -1, 1)
        rest = np.zeros((*move.shape[:-1], env.action_space.shape[-1] - 3))
        rest[..., 0] = grip
        observation, *_, info = env.step(np.concatenate([move, rest], axis=-1))
        assert not np.any(info["diverged"])
    return observation


@pytest.mark.parametrize("name", SCENES)
def test_scene_moves_as_in_plain_mujoco_with_a_small_time_step(name):
    extra = EXTRAS.get(name, "") + '<option timestep="0.0002"/>'
    model = mujoco.MjModel.from_xml_string(mjcf(TABLE + SCENES[name], extra))
    data = mujoco.MjData(model)
    data.ctrl[:] = STARTS.get(name, {}).get("drive", 0)
    env = gymnasium.make(named_task_id(name))
    env.reset(seed=0)
    (ours,) = (rows for joint, rows in env.unwrapped.batch.sim.qpos.items() if "robot" not in joint)
    start, gaps = data.qpos.copy(), []
    for _ in range(40):
        idle(env, 1)
        mujoco.mj_step(model, data, nstep=200)
        gaps.append(np.abs(ours[0] - data.qpos)[:3].max() * (0.1 if name == "hinged" else 1))
    assert name == "light" or np.abs(data.qpos - start)[:3].max() > 0.03
    # In metres; the lid is 0.1 m long. The ball is off the kerb by step 20, and then rolls on.
    assert max(gaps[:20]) < 0.008
    assert gaps[-1] < (0.025 if name == "round" else 0.001)


@pytest.mark.parametrize("mass", [0.01, 0.05, 0.1, 2])
@pytest.mark.parametrize(
    "geom",
    [CUBE, '<geom size="0.025" mass="{}"/>', '<geom type="cylinder" size=".025 .025" mass="{}"/>'],
    ids=["cube", "ball", "can"],
)
def test_object_is_held_at_its_width_and_lifted(geom, mass):
    envs = gymnasium.make_vec(task_id(FREE.format(0.425, geom.format(mass))), 8)
    observation, _ = envs.reset(seed=0)
    aim = (1.3, 0.7, 0.425) + np.random.default_rng(0).uniform(-0.005, 0.005, (8, 3))
    for height, grip, steps in ((0.08, 1, 8), (0, 1, 6), (0, -1, 6), (0.2, -1, 25)):
        observation = go(envs, observation, aim + (0, 0, height), grip, steps)
    gap = part(envs, observation, "finger_positions").sum(axis=1)
    assert gap == pytest.approx(0.05, abs=0.002)
    assert (observation["achieved_goal"][:, 2] > 0.58).all()
    assert envs.batch.robot.is_grasping.all()


def test_default_arm_is_of_ordinary_strength_and_cannot_force_a_door_past_its_stop():
    door = """
        <body name="thing" pos="1.42 0.65 0.5"><joint name="hinge" damping="0.02"/>
          <geom type="box" size="0.005 0.1 0.07" pos="0 0.1 0" mass="0.1"/></body>
        <geom type="box" size="0.01 0.01 0.1" pos="1.48 0.8 0.5"/>"""
    envs = gymnasium.make_vec(task_id(door), 16)
    observation, forces = envs.reset(seed=0)[0], []
    behind = np.random.default_rng(0).uniform((1.6, 0.72, 0.5), (1.6, 0.8, 0.55), (16, 3))
    for _ in range(25):
        observation = go(envs, observation, behind, -1, 1)
        forces.append(envs.batch.robot.contact_force)
    assert 100 < np.max(forces[-1]) < 350
    assert np.max(forces) < 1000
    # The door's face meets the stop's corner, 50 mm ahead and 160 mm along.
    at_stop = np.arctan2(0.05, 0.16) - np.arcsin(0.005 / np.hypot(0.05, 0.16))
    assert envs.batch.sim.qpos["hinge"] == pytest.approx(-at_stop, abs=0.005)
    assert rlmanip.Arm().force_limit == 200


def test_finer_substeps_leave_the_grippers_speed_as_it_is():
    ends = []
    for env_id in ("RLManip/FetchPickAndPlace-v0", named_task_id("light"), finer_task_id()):
        env = gymnasium.make(env_id)
        env.reset(seed=0)
        ends.append([env.step([0, 1, 0.5, 0])[0] for _ in range(5)][-1]["observation"][:3])
    np.testing.assert_allclose(ends[1:], [ends[0]] * 2, atol=0.005)


def finer_task_id():
    return task_id(SCENES["light"], '<option timestep="0.001"/>')


def test_scenes_options_take_effect_and_a_stiff_spring_gets_shorter_substeps():
    assert gymnasium.make(finer_task_id()).unwrapped.batch.sim.model.opt.timestep == 0.001
    env = gymnasium.make(task_id(FREE.format(0.9, CUBE.format(1)), '<option gravity="0 0 -1"/>'))
    env.reset(seed=0)
    assert idle(env, 10)[-1]["achieved_goal"][2] == pytest.approx(0.9 - 0.4**2 / 2, abs=0.002)

    sprung = SCENES["actuated"].replace('range="0 0.12"', 'stiffness="80000"')
    env = gymnasium.make(task_id(sprung, start={"rail": [0.01]}))
    env.reset(seed=0)
    swing = np.abs([each["achieved_goal"][1] - 0.55 for each in idle(env, 30)])
    assert swing.max() == pytest.approx(0.01, rel=0.05)


def test_scenes_actuators_leave_the_grip_action_alone():
    env = gymnasium.make(named_task_id("actuated"))
    observation, _ = env.reset(seed=0)
    for grip, opening in ((1, 0.05), (-1, 0)):
        observation = go(env, observation, (1.25, 0.8, 0.6), grip, 20)
        assert part(env, observation, "finger_positions") == pytest.approx(opening, abs=0.002)
        assert observation["achieved_goal"][1] == pytest.approx(0.55 + 0.08, abs=0.002)


def test_mass_of_a_geom_that_does_not_collide_still_counts():
    ballast = '<geom size="0.01" mass="3" contype="0" conaffinity="0"/>'
    env = gymnasium.make(task_id(FREE.format(0.425, CUBE.format(0.1) + ballast)))
    assert env.unwrapped.batch.sim.model.body("thing").mass == pytest.approx(3.1)


def test_contact_pair_that_a_task_edits_or_deletes_takes_effect():
    def end(tune):
        env = gymnasium.make(task_id(SCENES["light"], tune_fast_scene=lambda _, spec: tune(spec)))
        env.reset(seed=0)
        env.unwrapped.batch.sim.qvel["thing joint 0"][:, 1] = 0.3
        return idle(env, 10)[-1]["achieved_goal"]

    def make_slippery(spec):
        spec.pair("table on thing geom 0").friction[:2] = 0.05

    assert end(lambda spec: None)[1] < 0.66
    assert end(make_slippery)[1] == pytest.approx(0.65 + 0.3 * 0.4 - 0.49 * 0.4**2 / 2, abs=0.005)
    assert end(lambda spec: spec.delete(spec.pair("table on thing geom 0")))[2] < 0.1


@pytest.mark.parametrize("base", [Reach, Push, Slide, PickAndPlace, Valve])
def test_scene_on_a_subclass_of_a_built_in_task_is_there(base, capsys):
    x = 1.0 if base is Slide else 1.3
    wall = WALL.replace("1.3 0.95", f"{x} 1.02") + FREE.format(0.43, CUBE.format(0.05))

    def sample_start(self, draws, given):
        aside = np.tile((1.5, 0.45, 0.425), (len(draws), 1))
        return base.sample_start(self, draws, given) | {"thing": aside}

    env_id = task_id(wall, base=base, sample_start=sample_start)
    env = gymnasium.make(env_id)
    observation = go(env, env.reset(seed=0)[0], (x, 0.85, 0.62), -1, 10)
    assert go(env, observation, (x, 1.3, 0.58), -1, 30)["observation"][1] < 1.01
    assert env.unwrapped.batch.sim.body_position["thing"][0] == pytest.approx(
        (1.5, 0.45, 0.425), abs=0.001
    )
    envs = gymnasium.make_vec(env_id, 50)
    observation, expert = envs.reset(seed=0)[0], rlmanip.expert(envs)
    for _ in range(50):
        observation, *_, info = envs.step(expert(observation))
    assert info["is_success"].mean() > (0.3 if base is Slide else 0.9)
    main(["check", env_id])
    assert "as in plain MuJoCo" in capsys.readouterr().out


def test_subclass_that_leaves_the_scene_alone_keeps_its_physics():
    envs = map(gymnasium.make, ("RLManip/FetchPush-v0", register(type("Same", (Push,), {}))))
    assert_same(*((env.reset(seed=0), env.step([1, 1, 0, 0])) for env in envs))


class Undecorated(Plain):
    scene = mjcf(SCENES["light"])
    tolerance: float = 0.01
    spread: float = 0.2
    corner: np.ndarray = np.array([1.0, 2.0])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Unannotated(Plain):
    scene = mjcf(SCENES["light"])
    tolerance = 0.01
    width: float = 0.3
    height: float = 0.1
    corner: np.ndarray = dataclasses.field(default_factory=lambda: np.array([1.0, np.nan]))


@pytest.mark.parametrize("task_class", [Undecorated, Unannotated, type("Heir", (Undecorated,), {})])
def test_defaults_are_the_ones_written_and_arrays_survive_copies(task_class):
    env_id = register(task_class)
    env = gymnasium.make(env_id).unwrapped
    assert env.compute_reward([[0.0, 0, 0.009], [0, 0, 0.011]], np.zeros(3)).tolist() == [0, -1]
    assert gymnasium.make(env_id, tolerance=0.2, corner=np.ones(2)).unwrapped.tolerance == 0.2
    env.reset(seed=0)
    env.set_state(env.get_state())
    for twin in copy.deepcopy(env), pickle.loads(pickle.dumps(env)):
        assert twin.tolerance == 0.01
    with pytest.raises(ValueError, match="corner"):
        gymnasium.make(env_id, corner=np.ones(2)).unwrapped.set_state(env.get_state())


def test_fields_named_width_and_height_are_the_tasks_own():
    with gymnasium.make(register(Unannotated), width=0.5, render_mode="rgb_array") as env:
        env.reset(seed=0)
        assert (env.unwrapped.task.width, env.unwrapped.height) == (0.5, 0.1)
        assert env.render().shape == (480, 480, 3)  # of a scene with an unnamed free joint


@pytest.mark.parametrize("name", ["num_envs", "physics", "max_episode_steps", "render_mode"])
def test_field_that_gymnasium_would_take_is_refused_at_registration(name):
    with pytest.raises(ValueError, match=f"a field '{name}'"):
        register(type("Clash", (Plain,), {name: 1, "__annotations__": {name: int}}))


@pytest.mark.parametrize("name", ["thing", "loose"])
def test_three_numbers_place_a_free_body_upright(name):
    bodies = SCENES["light"].replace("<freejoint/>", '<freejoint name="loose"/>')
    env = gymnasium.make(task_id(bodies, start={name: (1.2, 0.9, 0.425)}))
    env.reset(seed=0)
    assert env.unwrapped.batch.sim.qpos["loose"].tolist() == [[1.2, 0.9, 0.425, 1, 0, 0, 0]]
    with pytest.raises(ValueError, match=f"needs 3 or 7 numbers for '{name}', not 1"):
        gymnasium.make(task_id(bodies, start={name: [0.4]})).reset()


def test_fixed_body_has_a_position_and_a_stage_may_have_any_name():
    def stages(self, achieved, goal, features):
        return {"lift": np.full(np.shape(achieved)[:-1], 0.5)}

    shelf = f'<body name="thing" pos="1.4 0.5 0.45">{CUBE.format(1)}</body>'
    env = gymnasium.make(task_id(shelf, stages=stages))
    assert env.reset(seed=0)[0]["achieved_goal"] == pytest.approx((1.4, 0.5, 0.45))
    assert StagedReward(env).step(np.zeros(4))[1] == -(0.5 + 1) / 2
    assert StagedReward(env, lift=3).step(np.zeros(4))[1] == -(1.5 + 1) / 4
    with pytest.raises(ValueError, match="Did you mean 'lift'"):
        StagedReward(env, lifft=3)


@pytest.mark.parametrize("name", SCENES)
def test_check_passes_a_sound_scene(name, capsys):
    main(["check", named_task_id(name)])
    assert "FAILED" not in capsys.readouterr().out


def test_check_says_that_it_skips_plain_mujoco_where_each_env_has_its_own_model(capsys):
    main(["check", named_task_id("light", varied_fields=("geom_size",))])
    assert "skipped scene moves as in plain MuJoCo: with varied_fields" in capsys.readouterr().out


@pytest.mark.parametrize("hook", ["apply_randomization", "dress"])
def test_drawn_model_is_randomized_by_the_hook_under_either_name(hook):
    def paint_blue(self, model, state):
        model.geom("thing geom 0").rgba = (0, 0, 1, 1)

    env = gymnasium.make(named_task_id("light", varied_fields=("geom_size",), **{hook: paint_blue}))
    model = VisualModel(env.unwrapped.batch).pose(0).model
    assert model.geom("thing geom 0").rgba.tolist() == [0, 0, 1, 1]


def without_the_stop(self, spec):
    spec.geom("stop").contype = spec.geom("stop").conaffinity = 0


GHOST = 'contype="0" conaffinity="0" mass'
COARSE = '<option timestep="0.01"/>'
SOLID_GOAL = '<body name="goal" mocap="true"><geom size="0.01"/></body>'
STOCK_ARM = rlmanip.Arm(force_limit=None, grip_force=750)


@pytest.mark.parametrize(
    ("name", "right", "wrong", "members", "message"),
    [
        ("light", "mass", 'solimp="0.5 0.6 0.01" mass', {}, "mm inside"),
        ("light", "mass", GHOST, {}, "falls through the table"),
        ("round", 'pos="1.42 0.6 0.47"', 'pos="1.42 0.6 0.425"', {}, "starts .* mm inside"),
        ("round", "mass", 'contype="2" conaffinity="2" mass', {}, "falls through the table"),
        ("light", "1.3 0.65", "1.7 0.65", {}, "falls off the table in 100%"),
        ("light", "<body", f"{SOLID_GOAL}<body", {}, "'goal' marks the goal"),
        ("nested", "mass", GHOST, {}, "falls through the table"),
        ("hinged", "", "", {"tune_fast_scene": without_the_stop}, "from where plain MuJoCo"),
        ("hinged", "", "", {"arm": STOCK_ARM}, "presses on 'thing' with"),
        ("hinged", "mass", GHOST, {}, "cannot touch 'thing'"),
        ("actuated", 'kp="60" kv="2"', 'kp="1e9"', {}, "diverges"),
        ("actuated", '60" kv="2"/></actuator>', f'3e3"/></actuator>{COARSE}', {}, "plain MuJoCo"),
    ],
)
def test_check_fails_a_broken_scene(name, right, wrong, members, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["check", named_task_id(name, right, wrong, **members)])
    assert stop.value.code == 1
    failures = [line for line in capsys.readouterr().out.splitlines() if "FAILED" in line]
    assert any(re.search(message, line) for line in failures), failures


SLIDER = FREE.replace("<freejoint/>", '<joint name="up" type="slide" {}/>')
TENDON = '<tendon><fixed range="0 0.01"><joint joint="up" coef="1"/></fixed></tendon>'
FINGER_PAIR = '<pair geom1="robot0:{}_gripper_finger_link" geom2="cube" friction="2 2 0.1 0 0"/>'


@pytest.mark.parametrize(
    ("body", "extra", "rise"),
    [
        (FREE.format(0.425, "{}"), '<equality><weld body1="thing"/></equality>', 0),
        (
            FREE.format(0.425, "{}"),
            '<equality><connect body1="thing" anchor="0 0 0"/></equality>',
            0,
        ),
        (SLIDER.format(0.425, "", "{}"), '<equality><joint joint1="up"/></equality>', 0),
        (SLIDER.format(0.425, 'range="0 0.01"', "{}"), "", 0.01),
        (SLIDER.format(0.425, "", "{}"), TENDON, 0.01),
        (SLIDER.format(0.425, 'frictionloss="1000"', "{}"), "", 0),
        (
            FREE.format(0.425, "{}"),
            f"<contact>{FINGER_PAIR.format('l')}{FINGER_PAIR.format('r')}</contact>",
            0.1,
        ),
    ],
    ids=["weld", "connect", "joint equality", "joint limit", "tendon limit", "friction", "pairs"],
)
def test_what_holds_a_light_body_does_not_give_way_to_the_arm(body, extra, rise):
    cube = CUBE.format(0.01).replace("<geom", '<geom name="cube"')
    env = gymnasium.make(task_id(body.format(cube), extra))
    observation, _ = env.reset(seed=0)
    for height, grip, steps in ((0.08, 1, 8), (0, 1, 6), (0, -1, 6)):
        observation = go(env, observation, (1.3, 0.7, 0.425 + height), grip, steps)
    assert part(env, observation, "finger_positions").sum() == pytest.approx(0.05, abs=0.003)
    heights = []
    for _ in range(12):  # the fingers slide off what cannot follow them
        observation = go(env, observation, (1.3, 0.7, 0.525), -1, 1)
        heights.append(observation["achieved_goal"][2])
    assert max(heights) == pytest.approx(0.425 + rise, abs=0.003)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ('<option><flag equality="disable"/></option>', "the robot needs"),
        ('<option timestep="0.02"/>', "timestep must be between"),
        ('<compiler settotalmass="2"/>', "settotalmass"),
    ],
)
def test_scene_setting_that_cannot_take_effect_is_refused(extra, message):
    with pytest.raises(ValueError, match=message):
        gymnasium.make(task_id(SCENES["light"], extra))


def test_check_passes_a_rope_although_it_is_chaotic():
    link = '<geom type="capsule" size="0.006" fromto="0 0 0 0.03 0 0" mass="0.01"/>'
    rope = f'<body pos="0.03 0 0"><joint type="ball" damping="0.0005"/>{link}' * 4 + "</body>" * 4
    main(["check", task_id(FREE.format(0.406, link + rope))])


class Gentle(PickAndPlace):
    arm = rlmanip.Arm(force_limit=20)


class AsStrongAsStock(PickAndPlace):
    arm = STOCK_ARM


def test_reference_physics_refuses_a_strength_that_it_would_ignore():
    reference_model(AsStrongAsStock())
    with pytest.raises(ValueError, match="has the stock arm's strength"):
        reference_model(Gentle())
