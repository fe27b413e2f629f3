"""ValveTilted's starts, handles, friction and stops."""

import functools
import itertools

import gymnasium
import numpy as np
import pytest

import rlmanip
from helpers import part, play

IDS = ["RLManip/FetchValveTilted-v0", "RLManip/PandaValveTilted-v0"]
STOPS = {"t_bar": (-np.pi, np.pi), "lever": (0, np.pi / 2), "handwheel": (-np.pi, np.pi)}
STEM = "valve:stem"


@functools.cache
def make(env_id=IDS[1], count=200, **arguments):
    return gymnasium.make_vec(env_id, count, max_episode_steps=-1, **arguments)


def tilts(envs, observation):
    return np.arccos(part(envs, observation, "valve_axis")[:, 2].clip(-1, 1))


def twist_the_stem(envs, torques, steps):
    """With the gripper well away. Returns the angles and the speeds."""
    sim = envs.batch.sim
    sim.joint_output("qfrc_applied", [STEM])[:, 0] = torques
    for _ in range(steps):
        envs.step(np.zeros(envs.action_space.shape))
    return sim.qpos[STEM][:, 0].copy(), sim.qvel[STEM][:, 0].copy()


@pytest.mark.parametrize(
    ("env_id", "control", "resets"),
    [
        *itertools.product(IDS, ["pose", "tool"], [2]),
        pytest.param(IDS[0], "pose", 50, marks=pytest.mark.slow),
        pytest.param(IDS[0], "tool", 50, marks=pytest.mark.slow),
        pytest.param(IDS[1], "pose", 50, marks=pytest.mark.slow),
        pytest.param(IDS[1], "tool", 50, marks=pytest.mark.slow),
    ],
)
def test_every_start_is_unsolved_free_and_within_reach(env_id, control, resets):
    envs = make(env_id, control=control)
    for seed in range(0, 200 * resets, 200):
        observation, info = envs.reset(seed=seed)
        assert not info["is_success"].any()
        assert not list(envs.batch.sim.overlaps(envs.batch.everyone))
        kinds = part(envs, observation, "handle_kind").argmax(axis=1)
        low, high = np.array(list(STOPS.values()))[kinds].T
        for angles in observation["achieved_goal"][:, 0], observation["desired_goal"][:, 0]:
            assert ((angles > low - 1e-6) & (angles < high + 1e-6)).all()
        at_the_valve = {
            "gripper_position": part(envs, observation, "valve_position").astype(float),
            "gripper_aim": -envs.batch.sim.body_matrix["valve:mount"][:, 2::3],
        }
        assert envs.batch.controller.can_reach(at_the_valve).all()


def test_stems_point_from_upright_to_level_towards_the_robot_with_every_handle():
    envs = make(IDS[1], control="pose")
    observation, _ = envs.reset(seed=0)
    quartiles = np.quantile(tilts(envs, observation), [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quartiles, np.linspace(0, np.pi / 2, 5), atol=0.12)
    assert (part(envs, observation, "valve_axis")[:, 0] <= 0).all()
    shares = part(envs, observation, "handle_kind").mean(axis=0)
    np.testing.assert_allclose(shares, 1 / 3, atol=0.1)


@pytest.mark.parametrize(
    ("handle", "tilt"), [("t_bar", 0), ("lever", (0.5, 0.7)), ("handwheel", np.pi / 2)]
)
def test_chosen_handle_at_its_tilt_is_turned_by_the_expert_and_has_its_stops(handle, tilt):
    envs = make(count=6, handle=handle, tilt=tilt)
    first, _, info = play(envs, rlmanip.expert(envs))
    assert info["is_success"].all()
    assert (part(envs, first, "handle_kind") == np.eye(3)[list(STOPS).index(handle)]).all()
    np.testing.assert_allclose(tilts(envs, first), np.mean(tilt), atol=np.ptp(tilt) / 2 + 1e-3)
    solids = {"t_bar": "valve:handle", "lever": "valve:lever", "handwheel": "valve:handwheel"}
    touched = {geom for *pair, _ in envs.batch.sim.overlaps(envs.batch.everyone) for geom in pair}
    assert touched & set(solids.values()) == {solids[handle]}

    envs.reset(seed=0)
    angles, _ = twist_the_stem(envs, [-12, 12] * 3, 10)  # as hard as any wrist here
    np.testing.assert_allclose(angles, STOPS[handle] * 3, atol=0.005)


@pytest.mark.parametrize(
    ("arguments", "breakaway", "running"),
    [
        ({}, 0.8, 0.5),
        ({"physics": "reference"}, 0.8, 0.5),
        ({"friction_torque": 1, "breakaway_ratio": 3}, 3, 1),
        ({"breakaway_ratio": 1}, 0.5, 0.5),
    ],
    ids=str,
)
def test_stem_needs_more_torque_to_start_than_to_go_on(arguments, breakaway, running):
    envs = make(count=2, handle="t_bar", **arguments)
    envs.reset(seed=0, options={"valve_angle": -3})
    angles, _ = twist_the_stem(envs, [0.95 * breakaway, 1.1 * breakaway], 3)
    assert angles[0] == pytest.approx(-3, abs=1e-3)
    assert angles[1] > -2.99
    envs.batch.sim.qvel[STEM][:] = 1
    _, speeds = twist_the_stem(envs, [running + 0.4, 0.9 * running], 10)
    np.testing.assert_allclose(speeds, [1, 0], atol=0.01)  # its damping is 0.4 N m s/rad


def test_reset_options_take_effect_with_a_handle_that_can_go_there():
    envs = make(IDS[1], control="pose")
    rng = np.random.default_rng(0)
    given = {"valve_tilt": rng.uniform(0, np.pi / 2, 200), "goal": rng.uniform(-3, 3, 200)}
    observation, info = envs.reset(seed=0, options=given)
    np.testing.assert_allclose(tilts(envs, observation), given["valve_tilt"], atol=1e-3)
    np.testing.assert_allclose(observation["desired_goal"][:, 0], given["goal"], atol=1e-6)
    assert not info["is_success"].any()
    is_lever = part(envs, observation, "handle_kind")[:, 1] == 1
    assert 0 < given["goal"][is_lever].min() < given["goal"][is_lever].max() < np.pi / 2

    observation, _ = envs.reset(seed=0, options={"valve_angle": -1, "goal": 1})
    assert (observation["achieved_goal"] == -1).all()
    assert not part(envs, observation, "handle_kind")[:, 1].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": 2}, "goal .* between .0.0. and .1.5708."),
        ({"valve_tilt": 90}, "valve_tilt .* out of reach"),
        ({"valve_position": (1.3, 0.75, 0.53)}, "Unknown reset option"),
    ],
)
def test_start_that_a_lever_cannot_have_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make(count=6, handle="lever", tilt=(0.5, 0.7)).reset(options=options)
