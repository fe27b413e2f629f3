import json
import signal
from unittest import mock

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv

from helpers import VALVE, python, run_script
from rlmanip.cli import record as record_module


def test_recorded_steps_replay_in_the_plain_env(run):
    flags = "--episodes 12 --noise 0.6 --successes-only"
    flags += " --env-kwargs terminate_on_success=true max_episode_steps=22"
    assert "Saved 12 of " in run(f"record {VALVE} --expert {flags}")
    data = np.load("demonstrations.npz")
    about = json.loads(data["about"].item())
    env = gymnasium.make(about["env_id"], **about["env_kwargs"])
    assert data["seeds"].max() > 11  # some were left out
    for number, seed in enumerate(data["seeds"].tolist()):
        observation, _ = env.reset(seed=seed)
        for row in np.flatnonzero(data["episode"] == number):
            np.testing.assert_array_equal(data["observation"][row], observation["observation"])
            observation, reward, terminated, _, info = env.step(data["action"][row])
            np.testing.assert_array_equal(
                data["next_achieved_goal"][row], observation["achieved_goal"]
            )
            assert (reward, terminated) == (data["reward"][row], data["terminated"][row])
        assert info["is_success"]


@pytest.mark.parametrize(
    "source",
    [
        VALVE,
        "RLManip/FetchValvePixels-v0 --expert",
        "RLManip/PandaValveTilted-v0 --expert --env-kwargs control=torque motor_gain=[0.8,1.2]",
    ],
)
def test_recorded_minari_data_set_replays(source, run, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    line = f"record {source} --episodes 2 --minari valve/demo-v0 --env-kwargs damping=0.3"
    run(line)
    data = minari.load_dataset("valve/demo-v0")
    env = data.recover_environment()
    env.reset(seed=1)
    last = [env.step(action)[0] for action in data[1].actions][-1]
    np.testing.assert_equal(last, {key: rows[-1] for key, rows in data[1].observations.items()})
    with pytest.raises(SystemExit, match="exists already"):
        run(line)


@pytest.mark.parametrize("env_id", ["Taxi-v4", "Blackjack-v1", "CliffWalking-v1"])
def test_recorded_episodes_of_other_envs_replay_from_their_seeds(
    env_id, run, tmp_path, monkeypatch
):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    run_script(
        "sarsa",
        "--env-id",
        env_id,
        "--run-dir",
        "run",
        *"--total-timesteps 1 --eval-episodes 1".split(),
    )
    run("record run --episodes 20")
    run("record run --episodes 20 --minari other/demo-v0")
    data, stored = np.load("demonstrations.npz"), minari.load_dataset("other/demo-v0")
    env = gymnasium.make(env_id)
    for number, seed in enumerate(data["seeds"].tolist()):
        rows = np.flatnonzero(data["episode"] == number)
        seen = [env.reset(seed=seed)[0], *(env.step(action)[0] for action in data["action"][rows])]
        np.testing.assert_array_equal(seen[:-1], data["observation"][rows])
        np.testing.assert_array_equal(seen, np.transpose(stored[number].observations))
        assert data["terminated"][rows[-1]] or data["truncated"][rows[-1]]


def while_recording(event):
    """Something happens once three episodes have been played."""
    play = record_module.play_episodes

    def play_with_event(*arguments):
        for number, episode in enumerate(play(*arguments)):
            if number == 3:
                event()
            yield episode

    return mock.patch.object(record_module, "play_episodes", play_with_event)


def test_file_that_appears_while_recording_is_kept(run, tmp_path):
    with while_recording(lambda: (tmp_path / "a.npz").write_text("mine")):
        assert run(f"record {VALVE} --episodes 5 --out a.npz").endswith("to a-2.npz\n")
    assert (tmp_path / "a.npz").read_text() == "mine"
    assert len(np.load("a-2.npz")["seeds"]) == 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopped_recording_saves_its_finished_episodes(number, run):
    with while_recording(lambda: signal.raise_signal(number)), pytest.raises(SystemExit) as stop:
        run(f"record {VALVE} --episodes 5")
    assert stop.value.code == 128 + number
    assert np.load("demonstrations.npz")["seeds"].tolist() == [0, 1, 2]


def test_recording_for_minari_needs_no_jax(tmp_path):
    (tmp_path / "jax.py").write_text("raise ImportError('no jax')")
    words = f"-m rlmanip record {VALVE} --episodes 1 --minari valve/lean-v0".split()
    process = python(*words, cwd=tmp_path, env={"MINARI_DATASETS_PATH": str(tmp_path)})
    assert process.returncode == 0, process.stderr


def test_env_that_minari_cannot_name_is_refused_before_recording(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    monkeypatch.setitem(gymnasium.registry, "ByClass-v0", EnvSpec("ByClass-v0", FrozenLakeEnv))
    run_script("value_iteration", "--run-dir", "r")
    with pytest.raises(SystemExit, match='entry_point="module:Class"'):
        run("record r --env-id ByClass-v0 --minari mine/lake-v0")
    assert not (tmp_path / "sets/mine").exists()
