import errno
import importlib
import json
import os
import signal
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy

import ppo_continuous as ppo
from helpers import ROOT, python
from rlmanip.experiment import checkpoint
from rlmanip.experiment.flags import main
from rlmanip.experiment.run import Run

FEW = {"eval_episodes": 2, "evaluations": 3, "num_envs": 4, "checkpoint_seconds": 0}
PPO = FEW | {"total_timesteps": 600, "num_steps": 25}
FOLDER_AFTER_A_STOP = {"checkpoint.safetensors", "progress.json", "policy.safetensors"}


class PowerCutError(Exception):
    pass


def stop_at(step, train, args):
    """Trains until the first checkpoint at or after `step` is written."""
    save = checkpoint.save

    def save_and_fail(path, parts):
        if parts[0].steps >= step:
            save(path, parts)
            raise PowerCutError

    with mock.patch.object(checkpoint, "save", save_and_fail), pytest.raises(PowerCutError):
        train(args)


def outcome(folder):
    curve = json.loads((folder / "result.json").read_text())["curve"]
    scores = [(point["step"], point["mean_return"]) for point in curve]
    return (folder / "policy.safetensors").read_bytes(), scores


@pytest.mark.parametrize(
    ("script", "env_id", "flags"),
    [
        ("ppo_continuous", "RLManip/FetchPush-v0", PPO),
        ("ppo_continuous", "Hopper-v5", PPO),
        ("ppo_discrete", "CartPole-v1", PPO),
        ("ppo_discrete", "FrozenLake-v1", PPO),
        ("reinforce", "CartPole-v1", FEW | {"total_timesteps": 900}),
        ("cacla", "RLManip/FetchValveGrasped-v0", FEW | {"total_timesteps": 600}),
        ("cacla_predictive", "RLManip/Docking-v0", FEW | {"total_timesteps": 600}),
        (
            "td3_her",
            "RLManip/FetchValve-v0",
            FEW | dict(total_timesteps=600, learning_starts=150, buffer_size=250, batch_size=16),
        ),
    ],
)
def test_resumed_run_ends_as_an_unbroken_one(script, env_id, flags, tmp_path):
    module = importlib.import_module(script)
    whole = module.Args(env_id, run_dir=tmp_path / "whole", **flags | {"checkpoint_seconds": 99})
    module.train(whole)
    args = module.Args(env_id, run_dir=tmp_path / "broken", resume=True, **flags)
    for step in (90, 330):
        stop_at(step, module.train, args)
    assert json.loads((args.run_dir / "progress.json").read_text())["curve"]
    args.checkpoint_seconds = 99
    module.train(args)
    assert outcome(args.run_dir) == outcome(whole.run_dir)
    assert not (args.run_dir / "checkpoint.safetensors").exists()


def start(folder, *flags):
    command = [sys.executable, ROOT / "baselines/ppo_continuous.py", "--run-dir", folder, *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None
        time.sleep(0.005)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_checkpoint_and_says_how_to_go_on(number, tmp_path):
    process = start(tmp_path, "--evaluations", "1000", "--eval-episodes", "1")
    wait_for(tmp_path / "policy.safetensors", process)
    process.send_signal(number)
    assert f"--resume --run-dir {tmp_path}" in process.communicate()[0]
    assert process.returncode == 128 + number
    assert {path.name for path in tmp_path.iterdir()} > FOLDER_AFTER_A_STOP


@pytest.mark.parametrize("kills", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_killed_at_random_moments(kills, tmp_path):
    flags = PPO | {"total_timesteps": 2000 + 1000 * kills, "evaluations": 10}
    ppo.train(ppo.Args(run_dir=tmp_path / "whole", **flags))
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    folder = tmp_path / "killed"
    for delay in np.random.default_rng(0).uniform(0, 0.2, kills):
        logs = set(folder.glob("events.out.*"))
        process = start(folder, "--resume", *words)
        while set(folder.glob("events.out.*")) == logs:
            assert process.poll() is None
            time.sleep(0.005)
        time.sleep(delay)
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    # The folder knows its flags.
    process = python(ROOT / "baselines/ppo_continuous.py", "--resume", "--run-dir", folder)
    assert process.returncode == 0, process.stderr
    assert outcome(folder) == outcome(tmp_path / "whole")


@pytest.fixture
def stopped(tmp_path):
    args = ppo.Args(run_dir=tmp_path, resume=True, **PPO)
    stop_at(200, ppo.train, args)
    return args, tmp_path / "checkpoint.safetensors"


def test_a_full_disk_keeps_the_last_checkpoint(stopped):
    args, path = stopped
    before, fsync = path.read_bytes(), os.fsync

    def small_files_fit(descriptor):
        if os.fstat(descriptor).st_size > 100_000:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with mock.patch("os.fsync", small_files_fit), pytest.raises(ValueError, match="No space left"):
        ppo.train(args)
    assert path.read_bytes() == before
    assert not list(args.run_dir.glob("*.partial*"))
    assert ppo.train(args)["steps"] == 600


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.read_bytes()[:-9], "damaged"),
        (lambda path: path.with_name("policy.safetensors").read_bytes(), "not a checkpoint"),
        (lambda path: b"\x80\x04cos\nsystem\n.", "damaged"),
        (
            lambda _: safetensors.numpy.save({}, {"rlmanip_checkpoint": '{"format_version": 2}'}),
            "newer RLManip",
        ),
    ],
)
def test_unreadable_checkpoint_is_named_and_left_alone(spoil, message, stopped):
    args, path = stopped
    path.write_bytes(content := spoil(path))
    with pytest.raises(ValueError, match=message):
        ppo.train(args)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--resume", "--gamma", "0.5"], "has --gamma 0.96, not 0.5"),
        ([], "already holds a run"),
    ],
)
def test_only_the_same_run_may_use_its_folder(flags, message, stopped, monkeypatch):
    monkeypatch.setattr("sys.argv", ["ppo", "--run-dir", str(stopped[0].run_dir), *flags])
    with pytest.raises(SystemExit, match=message):
        main(ppo.train, ppo.Args)


def test_resuming_a_finished_run_changes_nothing(tmp_path):
    args = ppo.Args(run_dir=tmp_path, resume=True, **PPO)
    ppo.train(args)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with mock.patch.object(Run, "rounds") as rounds, pytest.raises(SystemExit, match="0"):
        ppo.train(args)
    rounds.assert_not_called()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
