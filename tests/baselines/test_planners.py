"""Policy and value iteration, against the tables of Vermedal (2019) and against brute force."""

import itertools
import json

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import policy_iteration
import rlmanip
import value_iteration
from helpers import ROOT, python, win_rate
from rlmanip.tabular import Model
from rlmanip.training import RunFlags
from rlmanip.training.transition_model import ModelEnvs

BOTH = pytest.mark.parametrize("script", [policy_iteration, value_iteration])
LAKE = Model(gymnasium.make("FrozenLake-v1").unwrapped.P)
# Policies, and values in thousandths. The goal's value is 0, where the thesis prints 1.
TABLES = {
    "4.1": ("←←←← ←←←← ←←←← ←←←←", "0 0 0 0  0 0 0 0  0 0 0 0  0 0 0 0"),
    "4.2": ("←←←← ←←←← ←←←← ←←↓←", "0 0 38 19  0 0 77 0  0 0 192 0  0 0 500 0"),
    "4.3": ("←↓→↑ ←←←← ←↓←← ←↓→←", "0 61 184 184  0 0 184 0  0 237 368 0  0 342 684 0"),
    "4.4": ("↓→→↑ ←←←← ↓↓←← ←→→←", "144 114 227 227  174 0 227 0  205 409 455 0  0 568 727 0"),
    "4.5": ("←↑→↑ ←←←← ↑↓←← ←→↓←", "750 542 333 333  750 0 333 0  750 750 667 0  0 833 917 0"),
    "4.6": ("←↑←↑ ←←←← ↑↓←← ←→↓←", "780 658 536 536  780 0 415 0  780 780 707 0  0 854 927 0"),
    "4.7": ("←↑↑↑ ←←←← ↑↓←← ←→↓←", "823 823 823 823  823 0 529 0  823 823 765 0  0 882 941 0"),
    "4.8": ("←↑↑↑ ←←←← ↑↓←← ←→↓←", "823 823 823 823  823 0 529 0  823 823 765 0  0 882 941 0"),
    "4.9": ("←↑←↑ ←←←← ↑↓←← ←→↓←", "69 61 74 56  92 0 112 0  145 247 300 0  0 380 639 0"),
    "4.10": ("←↑↑↑ ←←←← ↑↓←← ←→↓←", "824 824 824 824  824 0 529 0  824 824 765 0  0 882 941 0"),
}


def table(name):
    arrows, values = TABLES[name]
    policy = ["←↓→↑".index(arrow) for arrow in arrows.replace(" ", "")]
    return np.array(policy), np.array(values.split(), float) / 1000


def solve(script, model, gamma):
    *_, (values, policy) = script.sweeps(model, gamma, 1e-10)
    return values, policy


def played_out(outcomes, policy, gamma):
    """A policy's values after 2^30 steps, from `P` alone."""
    step = np.eye(len(policy) + 1)  # its last entry carries the reward
    step[:-1, :-1] = 0
    for state, action in enumerate(policy):
        for chance, reached, reward, ends in outcomes[state][action]:
            step[state, reached] += chance * gamma * (not ends)
            step[state, -1] += chance * reward
    return np.linalg.matrix_power(step, 2**30)[:-1, -1]


class Tabled(gymnasium.Env):
    """An env from elsewhere that exposes `P`."""

    def __init__(self, table):
        self.P = table
        self.observation_space = gymnasium.spaces.Discrete(len(table))
        self.action_space = gymnasium.spaces.Discrete(len(table[0]))

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        _, self.state, reward, ends = self.P[self.state][action][0]
        return self.state, reward, ends, False, {}


gymnasium.register("Tabled-v0", Tabled)


@pytest.mark.parametrize("name", [f"4.{number}" for number in range(1, 8)])
def test_values_of_the_policies_printed_in_the_thesis(name):
    policy, expected = table(name)
    values = policy_iteration.evaluate(LAKE, np.eye(4)[:, policy], policy_iteration.ALMOST_ONE)
    assert values == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    ("script", "gamma", "name"),
    [
        (policy_iteration, 1, "4.8"),
        (policy_iteration, 0.9, "4.9"),
        (value_iteration, 0.9, "4.9"),
        (value_iteration, 1, "4.10"),
    ],
)
def test_final_tables_of_the_thesis(script, gamma, name):
    (values, policy), (expected_policy, expected) = solve(script, LAKE, gamma), table(name)
    assert values == pytest.approx(expected, abs=0.001)
    untied = [0, 1, 2, 3, 4, 8, 9, 10, 13, 14]
    assert policy[untied].tolist() == expected_policy[untied].tolist()


def test_errata():
    assert solve(value_iteration, LAKE, 0.1)[0][14] == pytest.approx(0.345, abs=0.001)
    assert (solve(value_iteration, LAKE, 0.9)[1] != solve(value_iteration, LAKE, 0.5)[1]).any()


@BOTH
def test_saved_policy_really_wins_82_percent(script, tmp_path):
    result = script.train(script.Args(run=RunFlags(run_dir=tmp_path, eval_episodes=1)))
    policy = rlmanip.load_policy(tmp_path)
    assert [policy(state) for state in range(16)] == result["policy"]
    assert win_rate(result["policy"], 1000) == pytest.approx(0.824, abs=0.001)
    assert win_rate(result["policy"], 100) == pytest.approx(0.740, abs=0.001)


@BOTH
@pytest.mark.parametrize("seed", range(12))
def test_no_policy_of_a_random_problem_is_better(script, seed):
    """Ties abound, and some policies never end, either for free or at a cost."""
    rng, gamma = np.random.default_rng(seed), (1, 1, 0.8)[seed % 3]
    cost = -float(seed % 2)

    def outcomes():
        chances = [[1.0], [0.5, 0.5], [1 / 3] * 3][rng.integers(3)]
        ends = rng.random(len(chances)) < 0.2
        return [
            (chance, rng.integers(4), rng.integers(2) if end else cost, end)
            for chance, end in zip(chances, ends, strict=True)
        ]

    problem = [[outcomes(), outcomes(), [(1.0, 0, -3.0, True)]] for _ in range(4)]
    every = [played_out(problem, each, gamma) for each in itertools.product(range(3), repeat=4)]
    values, policy = solve(script, Model(problem), gamma)
    assert values == pytest.approx(np.max(every, axis=0), abs=1e-5)
    assert played_out(problem, policy, gamma) == pytest.approx(values, abs=1e-5)


@BOTH
@pytest.mark.parametrize(("frozen", "slippery"), [(0.8, True), (0.97, True), (0.8, False)])
def test_policy_on_a_larger_lake_earns_its_values(script, frozen, slippery):
    lake = generate_random_map(14, frozen, seed=3)
    outcomes = gymnasium.make("FrozenLake-v1", desc=lake, is_slippery=slippery).unwrapped.P
    values, policy = solve(script, Model(outcomes), 1)
    assert played_out(outcomes, policy, 1) == pytest.approx(values, abs=1e-5)
    assert values[0] > 0.001


def test_planners_agree_on_10000_states():
    lake = generate_random_map(100, 0.95, seed=0)
    model = Model(gymnasium.make("FrozenLake-v1", desc=lake).unwrapped.P)
    values = solve(policy_iteration, model, 1)[0]
    assert solve(value_iteration, model, 1)[0] == pytest.approx(values, abs=1e-4)
    assert values[0] > 0.1


@pytest.mark.parametrize("initial_action", [None, 0, 3])
def test_cliff_from_a_policy_that_never_ends(initial_action, tmp_path):
    run = RunFlags(run_dir=tmp_path)
    args = policy_iteration.Args("CliffWalking-v1", initial_action=initial_action, run=run)
    result = policy_iteration.train(args)
    assert result["values"][36] == pytest.approx(-13) == result["mean_return"]


@BOTH
def test_an_env_of_ones_own(script, tmp_path):
    stay, walk, leave = (1.0, 0, 0, False), (1.0, 1, 0, False), (1.0, 1, 5, True)
    problem = [[[stay], [walk]], [[stay], [leave]]]
    args = script.Args("Tabled-v0", {"table": problem}, run=RunFlags(run_dir=tmp_path))
    result = script.train(args)
    assert (result["policy"], result["mean_return"]) == ([1, 1], 5)


@BOTH
@pytest.mark.parametrize(
    ("env_id", "problem", "message"),
    [
        ("CartPole-v1", None, "env.unwrapped.P"),
        ("Blackjack-v1", None, "env.unwrapped.P"),
        ("Tabled-v0", [[[(1.0, 0, 1, False)]]], "gamma below 1"),
        ("Tabled-v0", [[[(0.5, 0, 1, False)]]], r"P\[0\]\[0\] needs probabilities that sum to 1"),
        ("Tabled-v0", [[[(1.0, 7, 1, False)]]], "known next states"),
        ("Tabled-v0", [[[(1.0, 0)]]], "must list"),
    ],
)
def test_mistake_is_named(script, env_id, problem, message, tmp_path):
    arguments = {"table": problem} if problem else {}
    with pytest.raises(ValueError, match=message):
        script.train(script.Args(env_id, arguments, max_sweeps=500, run=RunFlags(run_dir=tmp_path)))


@BOTH
def test_a_start_from_a_policy_is_refused(script, tmp_path):
    with pytest.raises(ValueError, match="drop --init-from"):
        script.train(script.Args(run=RunFlags(run_dir=tmp_path, init_from="runs/other")))
    assert not list(tmp_path.iterdir())


def test_script_shows_each_sweep_and_needs_no_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    flags = "--run-dir", tmp_path / "run", "--initial-action", "0", "--show-sweeps"
    variables = {"PYTHONPATH": str(tmp_path), "PYTHONIOENCODING": "utf-8"}
    process = python(ROOT / "baselines/policy_iteration.py", *flags, env=variables)
    assert process.returncode == 0, process.stderr
    assert "Sweep 2\n\n0.000 0.000 0.038 0.019\n" in process.stdout
    assert process.stdout.endswith("H → ↓ G\n")
    assert len(list((tmp_path / "run/sweeps").glob("*.png"))) == process.stdout.count("Sweep ")
    assert (tmp_path / "run/grid.png").stat().st_size > 5000
    assert len(json.loads((tmp_path / "run/result.json").read_text())["values"]) == 16


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "CliffWalkingSlippery-v1", "Taxi-v4"])
def test_batched_toy_text_plays_as_gymnasiums_own(env_id):
    batched = ModelEnvs(gymnasium.make(env_id, max_episode_steps=12), 20)
    looped = gymnasium.make_vec(
        env_id, 20, "sync", {"autoreset_mode": "SameStep"}, max_episode_steps=12
    )
    means = []
    for envs in (batched, looped):
        envs.reset(seed=0)
        envs.action_space.seed(1)
        steps = np.array([envs.step(envs.action_space.sample())[:4] for _ in range(600)])
        means.append(steps.mean(axis=(0, 2)))
    assert means[0] == pytest.approx(means[1], rel=0.1, abs=0.005)
