import gymnasium
import numpy as np
import pytest

import actor_critic
import q_learning
import rlmanip
import sarsa
from helpers import ROOT, play, python, win_rate

ALL = pytest.mark.parametrize("script", [q_learning, sarsa, actor_critic])
BY_VALUE = pytest.mark.parametrize("script", [q_learning, sarsa])


def train(script, env_id, folder, **flags):
    return script.train(script.Args(env_id, run_dir=folder, **{"evaluations": 1} | flags))


@BY_VALUE
def test_update_is_the_textbooks_and_a_crowd_does_not_overshoot(script):
    q = np.array([[1.0, 2.0], [3.0, 4.0]])
    script.update(q, np.array([[0], [1], [1]]), np.array([1, 0, 0]), np.array([12, 5, 9]), 0.9)
    assert q.ravel() == pytest.approx([1, 2 + 0.9 * 10, 7, 4])
    script.update(q, np.array([[0, 1]]), np.array([0]), 10.0, 0.5)  # two tiles, summing to 8
    assert q[:, 0].tolist() == [1.5, 7.5]


@BY_VALUE
def test_exploration_has_the_stated_chances(script):
    rng, scores = np.random.default_rng(0), np.tile([1.0, 3.0, 3.0, 2.0], (100_000, 1))
    greedy = np.bincount(script.epsilon_greedy(scores, 0.2, rng)) / len(scores)
    assert greedy == pytest.approx([0.05, 0.45, 0.45, 0.05], abs=0.005)
    weights = np.exp(scores[0] / 2)
    soft = np.bincount(script.softmax(scores, 2, rng)) / len(scores)
    assert soft == pytest.approx(weights / weights.sum(), abs=0.005)


@pytest.mark.parametrize(
    ("script", "exploration"),
    [
        *(
            (script, kind)
            for script in (q_learning, sarsa)
            for kind in ("epsilon-greedy", "softmax")
        ),
        (actor_critic, "softmax"),
    ],
)
def test_within_3_points_of_the_optimum_on_frozen_lake(script, exploration, tmp_path):
    result = train(script, "FrozenLake-v1", tmp_path, seed=17, exploration=exploration)
    assert win_rate(result["policy"], 100) > 0.744 - 0.03
    assert result["mean_return"] == pytest.approx(win_rate(result["policy"], 100), abs=0.02)
    if script is not actor_critic:
        assert win_rate(result["policy"], 1000) > 0.824 - 0.03


def test_on_the_cliff_q_learning_takes_the_edge_and_sarsa_keeps_clear(tmp_path):
    flags = {"start_e": 0.1, "end_e": 0.1, "total_timesteps": 1_000_000, "eval_episodes": 1}
    rows, falls = {}, {}
    for script in (q_learning, sarsa):
        policy = train(script, "CliffWalking-v1", tmp_path / script.__name__, **flags)["policy"]
        env, rng = gymnasium.make("CliffWalking-v1"), np.random.default_rng(0)
        path = [env.reset()[0]]
        while path[-1] != 47 and len(path) < 30:
            path.append(env.step(policy[path[-1]])[0])
        assert path[-1] == 47
        rows[script], falls[script], state = min(path) // 12, 0, env.reset()[0]
        for _ in range(5000):
            state, reward, ends, *_ = env.step(
                rng.integers(4) if rng.random() < 0.1 else policy[state]
            )
            falls[script] += reward == -100
            state = env.reset()[0] if ends else state
    assert rows[q_learning] == 2 > rows[sarsa]
    assert falls[q_learning] > 3 * falls[sarsa]


@ALL
@pytest.mark.parametrize(("ends", "value"), [(False, 1 / (1 - 0.8)), (True, 1)])
def test_value_looks_past_a_time_limit_but_not_past_an_end(script, ends, value, tmp_path):
    flags = {"gamma": 0.8, "total_timesteps": 2000, "num_envs": 4, "bins": (1,), "tilings": 1}
    result = train(script, "Treadmill-v0", tmp_path, env_kwargs={"ends": ends}, **flags)
    assert result["values"] == pytest.approx([value], rel=0.01)


def test_q_learning_turns_a_held_valve(tmp_path):
    env_id = "RLManip/FetchValveGrasped-v0"
    result = train(q_learning, env_id, tmp_path, seed=17, eval_episodes=1)
    assert "only grip-and-turn actions" in result["aids"]
    envs = gymnasium.make_vec(env_id, 200)
    assert play(envs, rlmanip.load_policy(tmp_path))[2]["is_success"].mean() >= 0.9


@pytest.mark.slow
def test_sarsa_with_tiles_solves_mountain_car(tmp_path):
    assert train(sarsa, "MountainCar-v0", tmp_path, seed=17, eval_episodes=20)["mean_return"] > -110


@pytest.mark.parametrize(
    ("script", "env_id", "flags"),
    [
        (sarsa, "Blackjack-v1", {}),
        (q_learning, "CartPole-v1", {"bins": (3, 3, 5, 5), "tilings": 2}),
        (actor_critic, "Pendulum-v1", {"bins": (4,), "exploration": "epsilon-greedy"}),
        (sarsa, "Point-v0", {"low": (-1,), "high": (1,)}),
        (q_learning, "Treadmill-v0", {"env_kwargs": {"discrete": True}}),
    ],
)
def test_saved_policy_acts_in_the_raw_env(script, env_id, flags, tmp_path):
    train(script, env_id, tmp_path, total_timesteps=500, eval_episodes=2, **flags)
    policy = rlmanip.load_policy(tmp_path)
    env = gymnasium.make(env_id, **policy.env_kwargs)
    assert policy(env.reset(seed=0)[0]) in env.action_space


@pytest.mark.parametrize(
    ("env_id", "flags", "message"),
    [
        ("Ant-v5", {}, "cells: use fewer entries or bins"),
        ("MountainCar-v0", {"bins": (2, 3, 4)}, "bins must be one finite number, or 2"),
        ("MountainCar-v0", {"entries": (2,)}, "--entries must be indices"),
        ("Pendulum-v1", {"action_levels": (0,)}, "count of levels"),
    ],
)
def test_mistake_is_named(env_id, flags, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(q_learning, env_id, tmp_path / "run", **flags)
    assert not list(tmp_path.iterdir())


def test_script_needs_no_torch_and_survives_a_legacy_console(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    flags = "--total-timesteps", "5000", "--evaluations", "1", "--run-dir", tmp_path / "run"
    variables = {"PYTHONPATH": str(tmp_path), "PYTHONIOENCODING": "cp1252"}
    process = python(ROOT / "baselines/sarsa.py", *flags, env=variables)
    assert process.returncode == 0, process.stderr
    assert process.stdout.endswith("H ? ? G\n")
