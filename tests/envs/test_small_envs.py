"""Docking, and the thesis's CartPole."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

import rlmanip  # noqa: F401


def docking_success(policy):
    env, wins = gymnasium.make("RLManip/Docking-v0"), 0
    for seed in range(100):
        (observation, _), ended = env.reset(seed=seed), False
        while not ended:
            observation, _, terminated, truncated, info = env.step(policy(observation))
            ended = terminated or truncated
        wins += info["is_success"]
    return wins


def test_docking_passes_the_checker():
    check_env(gymnasium.make("RLManip/Docking-v0").unwrapped)


def test_docking_moves_and_sees_in_the_robots_own_frame():
    env = gymnasium.make("RLManip/Docking-v0", render_mode="rgb_array")
    env.reset()
    env.unwrapped.pose = -1.0, 0.0, np.pi / 2  # the dock is on its right
    observation, reward, *_ = env.step([0, -1, 0])
    assert observation == pytest.approx([0, -0.9, -np.pi / 2], abs=1e-6)
    assert reward == pytest.approx(-np.hypot(0.9, np.pi / 4) - 0.2)
    assert env.render()[200, 280 - 135].tolist() == [70, 130, 180]


def test_docking_takes_steering_and_a_gentle_arrival():
    rng = np.random.default_rng(0)
    assert docking_success(lambda seen: seen * (5, 5, 2.5)) == 100
    assert docking_success(np.sign) == 0
    assert docking_success(lambda _: rng.uniform(-1, 1, 3)) == 0


def test_thesis_cartpole_pays_less_away_from_the_centre():
    ours, usual = gymnasium.make("RLManip/ThesisCartPole-v0"), gymnasium.make("CartPole-v1")
    ours.reset(seed=0)
    usual.reset(seed=0)
    for _ in range(8):
        (observation, reward, *_), expected = ours.step(1), usual.step(1)[0]
        assert observation.tolist() == expected.tolist()
        assert reward == pytest.approx(1 - 0.01 * abs(expected[0]))
        assert reward < 1
    assert ours.spec.max_episode_steps == 500


@pytest.mark.parametrize(
    ("env_id", "entry_point"),
    [
        ("RLManip/Docking-v0", "rlmanip.envs.docking:Docking"),
        ("RLManip/ThesisCartPole-v0", "rlmanip.envs.cartpole:ThesisCartPole"),
    ],
)
def test_spec_that_the_first_release_stored_still_opens(env_id, entry_point):
    stored = json.loads(gymnasium.spec(env_id).to_json()) | {"entry_point": entry_point}
    env = gymnasium.make(EnvSpec.from_json(json.dumps(stored)))
    assert type(env.unwrapped) is type(gymnasium.make(env_id).unwrapped)
