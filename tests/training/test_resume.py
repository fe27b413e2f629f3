import collections
import errno
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import torch
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import ppo_continuous as ppo
from helpers import ROOT, python, run_script
from rlmanip.errors import as_command
from rlmanip.training import checkpoint
from rlmanip.training.flags import TorchFlags, main
from rlmanip.training.run import Run
from rlmanip.training.scripts import find_script, version_of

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
            "valve_vision",
            "RLManip/FetchValvePixels-v0",
            FEW
            | dict(total_timesteps=440, env_kwargs={"image_size": 8}, channels=1, buffer_size=64),
        ),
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
    args = module.Args(env_id, run_dir=tmp_path / "broken", **flags)
    for step in (90, 330):
        stop_at(step, module.train, args)
        args.resume = True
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
        process = start(folder, *words, *["--resume"] * bool(logs))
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
    args = ppo.Args(run_dir=tmp_path, **PPO)
    stop_at(200, ppo.train, args)
    args.resume = True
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
    assert not list(args.run_dir.glob(".*.partial*"))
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


def as_changed(stopped, folder, change):
    """A copy of the stopped run, whose record `change` has edited."""
    shutil.copytree(stopped[0].run_dir, folder)
    record = json.loads((folder / "progress.json").read_text())
    change(record)
    (folder / "progress.json").write_text(json.dumps(record))
    return "ppo_continuous", "--resume", "--run-dir", folder


def test_run_of_an_edited_script_records_both_versions(stopped, tmp_path):
    def by_an_earlier_version(record):
        record["script"] = {"name": "ppo_continuous", "version": "earlier"}

    run_script(*as_changed(stopped, tmp_path / "run", by_an_earlier_version))
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert result["script"]["version"] == "earlier+" + version_of(find_script("ppo_continuous"))


def test_flag_that_the_release_lacked_may_not_change_its_run(stopped, tmp_path):
    command = as_changed(stopped, tmp_path / "run", lambda record: record["args"].pop("aids"))
    with pytest.raises(SystemExit, match="has --aids True, not False"):
        run_script(*command, "--no-aids")


def test_edited_flag_in_a_record_gets_one_line(stopped, tmp_path):
    command = as_changed(stopped, tmp_path / "run", lambda record: record["args"].update(gamma="x"))
    with pytest.raises(SystemExit, match=r"--gamma must be .* not 'x'"):
        run_script(*command)


def test_resuming_a_finished_run_changes_nothing(tmp_path):
    args = ppo.Args(run_dir=tmp_path, **PPO)
    ppo.train(args)
    args.resume = True
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with mock.patch.object(Run, "rounds") as rounds, pytest.raises(SystemExit) as stop:
        ppo.train(args)
    assert stop.value.code == 0
    rounds.assert_not_called()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_folder_without_a_run_is_not_resumed(tmp_path):
    with pytest.raises(SystemExit, match=r"no run in .*typo to resume"):
        run_script("ppo_continuous", "--resume", "--run-dir", tmp_path / "typo")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_from_the_release", [False, True])
def test_another_script_with_the_same_flags_may_not_resume(is_from_the_release, tmp_path):
    flags = "--run-dir", tmp_path, "--total-timesteps", 1000, "--exp-name", "q_learning"
    with mock.patch.object(Run, "finish", side_effect=PowerCutError), pytest.raises(PowerCutError):
        run_script("q_learning", *flags)
    if is_from_the_release:
        record = json.loads((tmp_path / "progress.json").read_text())
        del record["script"]
        (tmp_path / "progress.json").write_text(json.dumps(record))
    with pytest.raises(SystemExit, match="another script, q_learning"):
        run_script("sarsa", "--resume", "--run-dir", tmp_path)
    run_script("q_learning", "--resume", "--run-dir", tmp_path)
    assert (tmp_path / "result.json").exists()


def test_a_live_folder_is_locked(tmp_path):
    process = start(tmp_path, "--total-timesteps", "100000000")
    try:
        wait_for(tmp_path / "progress.json", process)
        with pytest.raises(SystemExit, match="in use by a run that is still going"):
            run_script("ppo_continuous", "--resume", "--run-dir", tmp_path)
    finally:
        process.kill()
        process.communicate()


def test_resuming_imports_only_a_module_that_is_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "sent_along.py").write_text("open('ran', 'w').close()")
    stop_at(200, ppo.train, ppo.Args(run_dir="run", **PPO))
    progress = tmp_path / "run/progress.json"
    progress.write_text(progress.read_text().replace('"RLManip/', '"sent_along:RLManip/'))
    with pytest.raises(SystemExit, match=r"--env-id sent_along:RLManip/FetchValve-v0$"):
        run_script("ppo_continuous", "--resume", "--run-dir", "run")
    assert not (tmp_path / "ran").exists()
    typed = "--env-id", "sent_along:RLManip/FetchValve-v0"
    run_script("ppo_continuous", "--resume", "--run-dir", "run", *typed)
    assert (tmp_path / "run/result.json").exists()


def train_temperature(args, keeps_late):
    """Learns as SAC does its temperature, beside other kinds of part. Returns them."""
    torch.manual_seed(0)
    run = Run(args, 200, 4)
    log_alpha, pair = torch.zeros((), requires_grad=True), [torch.zeros(2, requires_grad=True)]
    optimizer = torch.optim.Adam([log_alpha, *pair], 0.1)
    counts, recent = {"updates": 0}, collections.deque(maxlen=3)
    actor = torch.nn.Sequential(torch.nn.Linear(3, 1))
    run.keep(actor, log_alpha)
    if not keeps_late:
        run.keep(pair, optimizer, counts, recent)
    with run:
        if keeps_late:
            run.keep(pair, optimizer, counts, recent)
        for _ in run.rounds(actor):
            run.envs.step(np.zeros((4, 1)))
            optimizer.zero_grad()
            (log_alpha + pair[0] - torch.randn(2)).square().sum().backward()
            optimizer.step()
            counts["updates"] += 1
            recent.append(log_alpha.item())
        run.finish(actor)
    return log_alpha.item(), pair[0].tolist(), counts, list(recent)


@pytest.mark.parametrize("keeps_late", [False, True])
def test_bare_tensors_and_containers_resume_wherever_they_are_kept(keeps_late, tmp_path):
    flags = {"env_id": "Pendulum-v1", "eval_episodes": 1, "evaluations": 1}
    whole = train_temperature(TorchFlags(run_dir=tmp_path / "whole", **flags), keeps_late)
    args = TorchFlags(run_dir=tmp_path / "broken", checkpoint_seconds=0, **flags)
    stop_at(100, lambda args: train_temperature(args, keeps_late), args)
    args.resume, args.checkpoint_seconds = True, 99
    assert train_temperature(args, keeps_late) == whole
    assert whole[2] == {"updates": 50}


def test_a_number_cannot_be_kept():
    with pytest.raises(ValueError, match="put it in a dict"):
        Run(TorchFlags("Pendulum-v1"), 10, 1).keep(0.5)


SLOW_ENV = """
import pathlib, time, gymnasium
from gymnasium.envs.classic_control import PendulumEnv

class Slow(PendulumEnv):
    def step(self, action):
        pathlib.Path("stepping").touch()
        time.sleep(0.01)
        return super().step(action)

gymnasium.register("Slow-v0", Slow)
"""


@pytest.mark.parametrize("is_evaluating", [True, False], ids=["evaluating", "in a long round"])
def test_a_signal_is_obeyed_at_any_moment(is_evaluating, tmp_path, monkeypatch):
    """Either piece of work would take hours."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slow.py").write_text(SLOW_ENV)
    steps = 2 if is_evaluating else 1_000_000
    flags = f"--env-id slow:Slow-v0 --num-envs 1 --num-minibatches 1 --num-steps {steps}"
    process = start("run", *flags.split(), "--total-timesteps", "4", "--eval-episodes", "100")
    wait_for(tmp_path / ("run/policy.safetensors" if is_evaluating else "stepping"), process)
    process.send_signal(signal.SIGINT)
    assert "--resume --run-dir run --env-id slow:Slow-v0" in process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert (tmp_path / "run/checkpoint.safetensors").exists() == is_evaluating


def test_evaluation_that_a_stop_broke_off_is_made_on_resuming(tmp_path):
    ppo.train(ppo.Args(run_dir=tmp_path / "whole", **PPO))
    args = ppo.Args(run_dir=tmp_path / "broken", **PPO)
    interrupt = mock.patch(
        "rlmanip.training.run.evaluate", side_effect=lambda *_: signal.raise_signal(signal.SIGINT)
    )
    with interrupt, pytest.raises(SystemExit) as stop:
        ppo.train(args)
    assert stop.value.code == 130
    args.resume = True
    ppo.train(args)
    assert outcome(args.run_dir) == outcome(tmp_path / "whole")


def test_tensorboard_drops_what_was_logged_after_the_checkpoint(stopped):
    args, path = stopped
    earlier = path.read_bytes()
    stop_at(400, ppo.train, args)
    path.write_bytes(earlier)
    ppo.train(args)
    events = EventAccumulator(str(args.run_dir)).Reload().Tensors("losses/value_loss")
    assert [event.step for event in events] == [100, 200, 300, 400, 500, 600]


def test_checkpoint_is_as_readable_as_the_other_files(stopped):
    _, path = stopped
    assert path.stat().st_mode == path.with_name("progress.json").stat().st_mode


def test_hint_is_quoted_for_the_systems_shell(monkeypatch):
    assert as_command(["--run-dir", "my runs"]) == "--run-dir 'my runs'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert as_command(["--run-dir", "my runs\\a"]) == '--run-dir "my runs\\a"'
