"""A reported score is what happened, and `rlmanip eval` finds the same."""

import json
import re

import gymnasium
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlmanip
from helpers import PointEnv, run_script
from rlmanip.cli import main
from rlmanip.training.envs import make_plain
from rlmanip.training.evaluation import evaluate

RUNS = [
    ("q_learning", "--env-id MountainCar-v0 --env-kwargs max_episode_steps=1200"),
    ("sarsa", "--env-id Taxi-v4 --env-kwargs is_rainy=true"),
    ("actor_critic", "--env-id FrozenLake-v1 --total-timesteps 20000"),
    ("q_learning", "--env-id Blackjack-v1"),
    ("ppo_discrete", "--env-id CliffWalkingSlippery-v1"),
    ("reinforce", "--env-id CartPole-v1 --env-kwargs max_episode_steps=30"),
    ("cacla_predictive", "--noise 0.3"),
    ("cacla", "--env-id RLManip/FetchReachDense-v0 --no-aids --env-kwargs tolerance=0.15"),
    ("ppo_continuous", "--env-id RLManip/FetchPush-v0 --env-kwargs terminate_on_success=yes"),
    ("td3_her", "--env-id Point-v0"),
    ("sac_her", "--env-id Point-v0"),
]


@pytest.mark.parametrize(("script", "line"), RUNS)
def test_eval_of_a_run_folder_agrees_with_its_result(script, line, tmp_path, capsys):
    seed = RUNS.index((script, line))
    episodes = int(np.random.default_rng(seed).integers(1, 5))
    flags = f"--total-timesteps 256 --num-envs 4 --evaluations 1 --seed {seed} {line}"
    run_script(script, "--run-dir", tmp_path, "--eval-episodes", episodes, *flags.split())
    capsys.readouterr()
    main(["eval", str(tmp_path), "--episodes", str(5 * episodes)])
    printed, result = capsys.readouterr().out, json.loads((tmp_path / "result.json").read_text())
    assert f"Return: {result['mean_return']:.4g} " in printed
    if result["success_rate"] is not None:
        assert f"Success: {result['success_rate']:.1%} " in printed
    if "MountainCar" in line:
        assert result["mean_return"] == -1200


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        ("FrozenLake-v1", {}),
        ("Taxi-v4", {"is_rainy": True}),
        ("CliffWalkingSlippery-v1", {"max_episode_steps": 300}),
    ],
)
def test_batched_table_plays_the_episodes_of_gymnasiums_own_env(env_id, arguments):
    env = gymnasium.make(env_id, **arguments)
    table = np.random.default_rng(0).integers(env.action_space.n, size=env.observation_space.n)
    envs = make_plain(env_id, arguments, 30)
    states = [envs.reset(seed=11)[0]]
    for _ in range(300):
        states.append(envs.step(table[states[-1]])[4]["final_obs"])
    for index in range(30):
        path, ended = [env.reset(seed=11 + index)[0]], False
        while not ended:
            state, _, terminated, truncated, _ = env.step(table[path[-1]])
            path.append(state)
            ended = terminated or truncated
        assert path == [each[index] for each in states[: len(path)]]


class Passing(PointEnv):
    """Gives the flag only while it is true: at the start, and at step `at` of some episodes."""

    def __init__(self, at):
        super().__init__()
        self.at = at

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"is_success": True}

    def step(self, action):
        is_success = self.steps + 1 == self.at and self.goal[0] > 0
        return *super().step(action)[:4], {"is_success": True} if is_success else {}


gymnasium.register("Passing-v0", Passing)


@pytest.mark.parametrize("num_envs", [1, 7])
def test_success_is_the_last_steps_even_if_the_flag_is_then_left_out(num_envs):
    def rate(at):
        envs = make_plain("Passing-v0", {"at": at}, num_envs)
        return evaluate(lambda _: np.zeros((num_envs, 2)), envs, 200).success_rate

    assert rate(at=2) == 0
    assert rate(at=4) == pytest.approx(0.5, abs=0.1)


def test_training_charts_count_episodes_without_the_flag_as_failures(tmp_path):
    flags = "--env-id Passing-v0 --env-kwargs at=4 --num-envs 1 --total-timesteps 800"
    run_script("cacla", "--run-dir", tmp_path, "--evaluations", 1, *flags.split())
    rates = EventAccumulator(str(tmp_path)).Reload().Scalars("charts/success_rate")
    assert np.mean([event.value for event in rates]) == pytest.approx(0.5, abs=0.12)


def test_episode_that_never_ends_is_cut_and_said_to_be(tmp_path, capsys):
    flags = "--env-id CliffWalking-v1 --total-timesteps 1 --evaluations 1 --learning-rate 0"
    run_script("ppo_discrete", "--run-dir", tmp_path, *flags.split())
    assert re.search("10,000 episodes had not ended after 1,000 steps", capsys.readouterr().out)
    env, policy = gymnasium.make("CliffWalking-v1"), rlmanip.load_policy(tmp_path)
    state, total = env.reset()[0], 0
    for _ in range(1000):
        state, reward, *_ = env.step(policy(state))
        total += reward
    assert json.loads((tmp_path / "result.json").read_text())["mean_return"] == total
