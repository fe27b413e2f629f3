"""`--action-delay`, `--sensor-noise` and `--sensor-bias`, in scripts and commands."""

import importlib
import json

import gymnasium
import numpy as np
import pytest

import ppo_continuous
import rlmanip
import td3_her
from helpers import VALVE, outcome, resume, train, train_until
from rlmanip import training
from rlmanip.cli import main
from rlmanip.cli.sweep import settings
from rlmanip.errors import UsageError
from rlmanip.wrappers import ActionDelay, SensorNoise, vector
from rlmanip.wrappers.layers import find_layer

REACH = "RLManip/FetchReach-v0"
TYPED = "--action-delay 0 2 --sensor-noise *_position=0.003 --sensor-bias gripper_position=0.01"
NEURAL = ["ppo_continuous", "td3_her", "sac_her", "reinforce", "cacla", "cacla_predictive"]
TABULAR = ["actor_critic", "q_learning", "sarsa"]


def parse(words, script=ppo_continuous):
    defaults_for = getattr(script, "defaults_for", None)
    return training.parse_args(script.Args, defaults_for, ["--env-id", REACH, *words])


@pytest.mark.parametrize("name", NEURAL + TABULAR)
def test_script_trains_behind_the_wrappers(name):
    script = importlib.import_module(name)
    args = parse([*TYPED.split(), "--num-envs", "2"], script)
    envs = script.make_envs(args) if name in TABULAR else script.make_envs(args, 1000)
    sensor = find_layer(envs, vector.SensorNoise)
    assert find_layer(envs, vector.ActionDelay).delay == (0, 2)
    assert (sensor.noise, sensor.bias) == ({"gripper_position": 0.003}, {"gripper_position": 0.01})


@pytest.mark.parametrize(
    ("line", "delay", "noise"),
    [
        ("--action-delay 1 --sensor-noise a=1 b=2e-3", 1, {"a": 1, "b": 0.002}),
        ("--sensor-noise a=1,b=.5 --action_delay=3 --sensor-noise c=0", 3, dict(a=1, b=0.5, c=0)),
        ('--action-delay 0 0 --sensor-noise {"a":1}', 0, {"a": 1}),
        ("--action-delay [1,2] --sensor-noise none", (1, 2), {}),
    ],
)
def test_spellings(line, delay, noise):
    args = parse(line.split())
    assert (args.action_delay, args.sensor_noise) == (delay, noise)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--action-delay", "pair"),
        ("--action-delay 2 1", "pair"),
        ("--action-delay 0.5", "integer"),
        ("--sensor-noise", "name=number"),
        ("--sensor-noise 0.1", "name=number"),
        ("--sensor-noise m=3mm", "number"),
        ("--sensor-bias m=-1", "between"),
        ("--sensor-noise m=1 --sensor-noise m=2", "twice"),
        ("--sensor-noise valve_angle=1", "gripper_position"),
    ],
)
def test_mistake_is_named(line, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["eval", REACH, *line.split()])
    assert stop.value.code
    assert message in f"{stop.value.code} {capsys.readouterr().err}"


def test_sweep_varies_them():
    lines = settings(["action-delay=0,0 2", "sensor-noise.m=0.003", "sensor_noise.rad=0.02"])
    lines += settings(["sensor-noise=none,m=1 rad=2"])
    both = {"m": 0.003, "rad": 0.02}
    expected = [(0, both), ((0, 2), both), (0, {}), (0, {"m": 1, "rad": 2})]
    assert [(args.action_delay, args.sensor_noise) for args in map(parse, lines)] == expected


def test_hindsight_run_resumes_exactly_and_is_evaluated_without_them(tmp_path, capsys):
    flags = dict(env_id=REACH, total_timesteps=400, learning_starts=200, num_envs=4, batch_size=16)
    flags |= dict(hidden_size=8, evaluations=1, eval_episodes=1, action_delay=[0, 2])
    flags |= dict(sensor_noise={"*": 0.1}, sensor_bias={"gripper_position": 0.1})
    result = train(td3_her, tmp_path / "whole", **flags)
    assert "not in its evaluations: --action-delay 0 2 --sensor" in capsys.readouterr().out
    assert result["args"].items() >= flags.items()
    train_until(212, td3_her, tmp_path / "cut", **flags)
    with pytest.raises(UsageError, match="--action-delay"):
        resume(td3_her, tmp_path / "cut", action_delay=1)
    resume(td3_her, tmp_path / "cut")
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")

    policy = rlmanip.load_policy(tmp_path / "whole")
    plain = training.evaluate(policy, gymnasium.make_vec(REACH, 5), 5)
    assert result["mean_return"] == plain.mean_return
    capsys.readouterr()
    main(["eval", str(tmp_path / "whole"), "--episodes", "5"])
    assert "Imperfections" not in capsys.readouterr().out


def test_eval_counts_what_the_wrapped_env_gives(capsys):
    env = SensorNoise(ActionDelay(gymnasium.make(VALVE), (0, 2)), {"valve_angle": 0.02})
    policy, wins = rlmanip.load_policy(VALVE), 0
    for seed in range(12):
        observation, _ = env.reset(seed=seed)
        for _ in range(50):
            observation, *_, info = env.step(policy(observation))
        wins += info["is_success"]
    assert 0 < wins < 12
    typed = "--action-delay 0 2 --sensor-noise valve_angle=0.02"
    main(f"eval {VALVE} --episodes 12 --seed 0 {typed}".split())
    printed = capsys.readouterr().out
    assert f"Imperfections: {typed}\n" in printed
    assert f"({wins} of 12;" in printed


def test_recording_names_its_imperfections_and_replays_under_them(tmp_path):
    main(f"record {REACH} --expert --episodes 1 --out {tmp_path}/a.npz {TYPED}".split())
    data = np.load(tmp_path / "a.npz")
    about = json.loads(data["about"].item())
    env = ActionDelay(gymnasium.make(REACH), about["action_delay"])
    env = SensorNoise(env, about["sensor_noise"], about["sensor_bias"])
    env.reset(seed=int(data["seeds"][0]))
    replayed = [env.step(action)[0]["observation"] for action in data["action"]]
    np.testing.assert_array_equal(replayed, data["next_observation"])
