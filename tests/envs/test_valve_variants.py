"""The multi-turn, the randomized and the pixel valve."""

import gymnasium
import numpy as np
import pytest

import rlmanip
from helpers import PIXELS, VALVE, assert_same, part, play
from rlmanip import wrappers
from rlmanip.envs.tasks.valve import STEM

WHEEL, RANDOMIZED = "RLManip/FetchValveMultiTurn-v0", "RLManip/FetchValveRandomized-v0"


def test_wheel_goals_reach_two_turns_either_way():
    observation, _ = gymnasium.make_vec(WHEEL, 4096).reset(seed=0)
    turns = (observation["desired_goal"] - observation["achieved_goal"]) / (2 * np.pi)
    assert [turns.min(), np.abs(turns).min(), turns.max()] == pytest.approx([-2, 0.5, 2], abs=0.01)


def test_twisting_the_wheel_in_one_hold_stops_at_the_wrists_limit():
    envs = gymnasium.make_vec(WHEEL, 1)
    options = {"valve_angle": np.pi / 4, "valve_position": (1.3, 0.75, 0.53), "goal": 9}
    observation, _ = envs.reset(options=options | {"gripper_position": (1.3, 0.75, 0.6)})
    for step in range(150):
        move = (part(envs, observation, "valve_offset")[0] + (0, 0, 0.07 * (step < 3))) / 0.04
        observation = envs.step([[*move, 0.02 if step < 10 else -1, step > 14]])[0]
    assert 3.5 < observation["achieved_goal"].item() - np.pi / 4 < 1.5 * np.pi + 0.2


@pytest.mark.parametrize("env_id", [WHEEL, RANDOMIZED])
@pytest.mark.parametrize("action", [None, (0, 0, 0, 0, 0), (0, 0, -1, -1, 1)])
def test_mindless_policies_stay_under_three_percent(env_id, action):
    envs, rng = gymnasium.make_vec(env_id, 200), np.random.default_rng(0)
    policy = lambda _: np.tile(action, (200, 1)) if action else rng.uniform(-1, 1, (200, 5))  # noqa: E731
    assert play(envs, policy)[2]["is_success"].mean() < 0.03


@pytest.mark.parametrize(
    ("split", "ranges"),
    [
        (
            "training",
            [(0.096, 0.168), (0.018, 0.03), (0.1, 1.5), (0.2, 0.8), (0.53, 0.6), (0, 0.17)],
        ),
        (
            "held_out",
            [(0.072, 0.096), (0.03, 0.0384), (1.5, 3), (0.8, 1.2), (0.6, 0.63), (0.17, 0.26)],
        ),
    ],
)
def test_valves_differ_by_env_and_episode_over_the_documented_ranges(split, ranges):
    envs = gymnasium.make_vec(RANDOMIZED, 1000, split=split)
    (stem,), episodes = envs.batch.sim.model.joint(STEM).dofadr, []
    for seed in (0, None):
        seen, fields = envs.reset(seed=seed)[0], envs.get_state()["fields"]
        columns = [part(envs, seen, name)[:, 0] for name in ("handle_length", "handle_thickness")]
        columns += [fields[name][:, stem] for name in ("dof_frictionloss", "dof_damping")]
        columns += [
            part(envs, seen, "valve_position")[:, 2],
            np.arccos(part(envs, seen, "valve_axis")[:, 2]),
        ]
        episodes.append(np.array(columns))
    for values, (low, high) in zip(episodes[0], ranges, strict=True):
        assert [values.min(), values.max()] == pytest.approx([low, high], abs=(high - low) / 100)
    assert (episodes[0] != episodes[1]).mean() > 0.99
    assert play(envs, rlmanip.expert(envs))[2]["is_success"].mean() >= 0.98


def test_each_env_feels_its_own_friction_and_damping():
    envs = gymnasium.make_vec(RANDOMIZED, 3)
    envs.reset(seed=0, options={"friction_torque": [0.2, 1, 2.5], "damping": [1, 0.25, 0.5]})
    sim = envs.batch.sim
    sim._batch.qfrc_applied[:, sim.model.joint(STEM).dofadr] = 1.5
    for _ in range(30):
        observation = envs.step(np.zeros((3, 5)))[0]
    speed = part(envs, observation, "valve_velocity")[:, 0] / 0.04
    assert speed == pytest.approx([(1.5 - 0.2) / 1, (1.5 - 1) / 0.25, 0], abs=0.02)


def test_each_env_holds_and_shows_its_own_handle():
    envs = gymnasium.make_vec(RANDOMIZED, 2, render_mode="rgb_array", camera_name="top")
    options = {"handle_thickness": [0.018, 0.038], "valve_tilt": (0, 0), "valve_angle": 0}
    envs.reset(seed=[0, 0], options=options | {"gripper_position": (1.15, 0.5, 0.7)})
    thin, thick = (((frame[..., 0] > 120) & (frame[..., 1] < 50)).sum() for frame in envs.render())
    assert thick > 1.5 * thin > 0
    _, last, _ = play(envs, rlmanip.expert(envs), options=options)
    gaps = part(envs, last, "finger_positions").sum(axis=1) + 0.0018
    assert gaps == pytest.approx([0.018, 0.038], rel=0.15)


def test_only_the_pictures_tell_valves_apart():
    env, runs = gymnasium.make(PIXELS, depth=True), []
    for angle, x in ((0, 1.25), (2, 1.25), (0, 1.35)):
        options = {"valve_angle": angle, "valve_position": (x, 0.75, 0.53), "goal": 1}
        env.reset(options=options | {"gripper_position": (1.3, 0.75, 0.66)})
        runs.append(env.step(np.full(5, 0.1))[0])
    for other in runs[1:]:
        differing = {key for key in other if not np.array_equal(other[key], runs[0][key])}
        assert differing == {"head_image", "wrist_image", "head_depth", "wrist_depth"}
    assert set(runs[0]) - differing == {"observation", "desired_goal"}
    assert runs[0] in env.observation_space


def test_pictures_do_not_show_the_goal_and_match_the_full_model():
    arguments = {"render_mode": "depth_array", "camera_name": "head", "width": 48, "height": 48}
    env = gymnasium.make(PIXELS, depth=True, image_size=48, **arguments)
    first, second = (env.reset(seed=0, options={"valve_angle": 0, "goal": g})[0] for g in (1, -2))
    assert_same(first["head_image"], second["head_image"])
    depth = second["head_depth"][..., 0]
    is_drawn = depth < 3  # the floor and the robot's body are not
    assert is_drawn.mean() > 0.7
    assert (np.abs(depth - env.render())[is_drawn] < 0.02).mean() > 0.85


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: wrappers.HerReplayBuffer(gymnasium.make(PIXELS)), "needs a goal env"),
        (lambda: wrappers.HindsightRelabel(gymnasium.make(PIXELS)), "needs a goal env"),
        (lambda: rlmanip.expert(PIXELS), "reads the simulation"),
        (lambda: rlmanip.load_policy(VALVE)(gymnasium.make(PIXELS).reset()[0]), "cannot read"),
        (lambda: gymnasium.make(RANDOMIZED, split="test"), "split must be one of"),
    ],
)
def test_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
