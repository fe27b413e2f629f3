import json
import zipfile
from unittest import mock

import gymnasium
import numpy as np
import pytest

import actor_critic
import q_learning
import rlmanip
import sarsa
from helpers import ROOT, play, python, run_script, win_rate
from rlmanip import training

ALL = pytest.mark.parametrize("script", [q_learning, sarsa, actor_critic])
BY_VALUE = pytest.mark.parametrize("script", [q_learning, sarsa])


def train(script, env_id, folder, **flags):
    words = ["--env-id", env_id, "--run-dir", str(folder), "--evaluations", "1"]
    for flag, value in flags.items():
        words += [f"--{flag}", *map(str, value if isinstance(value, tuple) else [value])]
    return script.train(training.parse_args(script.Args, script.defaults_for, words))


def resume(script, folder, *words):
    run_script(script.__name__, "--resume", "--run-dir", folder, *words)
    return json.loads((folder / "result.json").read_text())


def table_in(folder):
    layers = rlmanip.load_policy(folder).layers
    return next(arrays["table"] for kind, arrays in layers if kind == "lookup")


def stop_after(iterations):
    """A power cut, just after a checkpoint, if there is one at every iteration."""
    original = training.Run.end_iteration
    counts = iter(range(1, iterations))

    def end_iteration(run):
        original(run)
        next(counts)

    return mock.patch.object(training.Run, "end_iteration", end_iteration)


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
    result = train(script, "Treadmill-v0", tmp_path, env_kwargs=f"ends={ends}", **flags)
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
        (q_learning, "Treadmill-v0", {"env_kwargs": "discrete=true"}),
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


SHORT = {"total_timesteps": 400, "num_envs": 4, "eval_episodes": 1}
GRASPED = "RLManip/FetchValveGrasped-v0"
SMALL_GRID = {"bins": (2,), "tilings": 2}


@pytest.mark.parametrize(
    ("script", "env_id", "flags"),
    [
        (q_learning, GRASPED, {"curriculum": "adaptive", "bins": (5,)}),
        (sarsa, "FrozenLake-v1", {"initial_value": 1}),
        (sarsa, "CartPole-v1", SMALL_GRID),
        (actor_critic, "Pendulum-v1", SMALL_GRID),
    ],
)
def test_stopped_run_goes_on_to_the_tables_of_an_unbroken_one(
    script, env_id, flags, tmp_path, capsys
):
    unbroken = train(script, env_id, tmp_path / "unbroken", **SHORT, **flags)
    with stop_after(37), pytest.raises(StopIteration):
        train(script, env_id, tmp_path / "stopped", checkpoint_seconds=0, **SHORT, **flags)
    resumed = resume(script, tmp_path / "stopped", "--checkpoint-seconds", 30)
    assert "Resuming at step 148." in capsys.readouterr().out
    assert (resumed["values"], resumed["aids"]) == (unbroken["values"], unbroken["aids"])
    assert np.array_equal(table_in(tmp_path / "stopped"), table_in(tmp_path / "unbroken"))


def test_finished_run_trains_further(tmp_path):
    steady = {"start_e": 0.5, "end_e": 0.5, "learning_rate": 1, "end_learning_rate": 1}
    train(sarsa, "CliffWalking-v1", tmp_path / "long", **SHORT | steady | {"total_timesteps": 800})
    train(sarsa, "CliffWalking-v1", tmp_path / "short", **SHORT | steady)
    result = resume(sarsa, tmp_path / "short", "--total-timesteps", 800)
    assert [point["step"] for point in result["curve"]] == [400, 800]
    assert np.array_equal(table_in(tmp_path / "short"), table_in(tmp_path / "long"))


@pytest.mark.parametrize("name", ["q_learning", "sarsa", "value_iteration"])
def test_stopped_run_of_the_first_release_starts_again(name, tmp_path):
    with zipfile.ZipFile(ROOT / "tests/release/0.1.0.zip") as archive:
        released = json.loads(archive.read(f"finished/{name}/result.json"))
    (tmp_path / "progress.json").write_text(json.dumps(released | {"curve": []}))
    run_script(name, "--resume", "--run-dir", tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["steps"] == released["steps"]
    if name == "q_learning":  # contacts amplify rounding, so its values hold on one machine only
        flags = ["--env-id", released["env_id"]]
        for flag in ("total_timesteps", "num_envs", "evaluations", "eval_episodes"):
            flags += ["--" + flag.replace("_", "-"), str(released["args"][flag])]
        run_script(name, "--run-dir", tmp_path / "anew", *flags)
        released = json.loads((tmp_path / "anew/result.json").read_text())
    assert result["values"] == pytest.approx(released["values"], abs=0.01)


@pytest.mark.parametrize(
    ("script", "env_id", "flags"),
    [
        (q_learning, GRASPED, {"learning_rate": 0, "end_learning_rate": 0}),
        (actor_critic, "CliffWalking-v1", {"policy_lr": 0}),
    ],
)
def test_init_from_takes_over_the_table(script, env_id, flags, tmp_path):
    first = tmp_path / "first"
    train(sarsa, env_id, first, **SHORT)
    result = train(script, env_id, tmp_path / "second", init_from=first, **SHORT, **flags)
    assert "a start from a trained policy" in result["aids"]
    assert table_in(first).any()
    assert np.array_equal(table_in(tmp_path / "second"), table_in(first))


def test_init_from_another_kind_of_table_is_refused(tmp_path):
    first = tmp_path / "first"
    train(sarsa, "MountainCar-v0", first, **SHORT, **SMALL_GRID)
    for env_id, flags, message in [
        ("MountainCar-v0", {"init_from": first}, "its table has the shape"),
        ("MountainCar-v0", {"init_from": first, "high": (1,), **SMALL_GRID}, "grid lies elsewhere"),
        (GRASPED, {"init_from": GRASPED}, "holds no table"),
    ]:
        with pytest.raises(ValueError, match=message):
            train(sarsa, env_id, tmp_path / "second", **SHORT, **flags)
    assert list(tmp_path.iterdir()) == [first]


def test_defaults_fit_the_env():
    args = training.parse_args(sarsa.Args, sarsa.defaults_for, ["--env-id", GRASPED])
    assert (args.tilings, args.bins, args.action_levels) == (1, (63,), "grip-and-turn")
    args = training.parse_args(sarsa.Args, sarsa.defaults_for, ["--env-id", "Pendulum-v1"])
    assert (args.tilings, args.bins, args.action_levels) == (16, (15,), (3,))


def test_script_needs_no_torch_and_survives_a_legacy_console(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    flags = "--total-timesteps", "5000", "--evaluations", "1", "--run-dir", tmp_path / "run"
    variables = {"PYTHONPATH": str(tmp_path), "PYTHONIOENCODING": "cp1252"}
    process = python(ROOT / "baselines/sarsa.py", *flags, env=variables)
    assert process.returncode == 0, process.stderr
    assert process.stdout.endswith("H ? ? G\n")
