import collections
import dataclasses
import errno
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import types
from unittest import mock

import gymnasium
import numpy as np
import pytest
import safetensors.numpy
import torch
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import ppo_continuous as ppo
from helpers import (
    ROOT,
    PowerCutError,
    as_words,
    outcome,
    python,
    resume,
    run_script,
    train,
    train_until,
)
from rlmanip import training
from rlmanip.errors import as_command
from rlmanip.training.run import Run
from rlmanip.training.scripts import find_script, version_of

FEW = {"eval_episodes": 2, "evaluations": 3, "num_envs": 4}
HER = FEW | dict(total_timesteps=600, learning_starts=150, buffer_size=250, batch_size=16)
PPO = FEW | {"total_timesteps": 600, "num_steps": 25}
FOLDER_AFTER_A_STOP = {"checkpoint.safetensors", "progress.json", "policy.safetensors"}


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
            | dict(total_timesteps=440, env_kwargs={"image_size": 8}, channels=1, buffer_size=4096),
        ),
        ("td3_her", "RLManip/FetchValve-v0", HER),
        ("sac_her", "RLManip/FetchValve-v0", HER),
    ],
)
def test_resumed_run_ends_as_an_unbroken_one(script, env_id, flags, tmp_path):
    module = importlib.import_module(script)
    train(module, tmp_path / "whole", env_id=env_id, **flags)
    folder = tmp_path / "broken"
    train_until(90, module, folder, env_id=env_id, **flags)
    train_until(330, module, folder, resume=True)
    assert json.loads((folder / "progress.json").read_text())["curve"]
    resume(module, folder)
    assert outcome(folder) == outcome(tmp_path / "whole")
    assert (folder / "checkpoint.safetensors").exists()
    assert not (folder / "progress.json").exists()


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
    train(ppo, tmp_path / "whole", **flags)
    words = as_words(**flags, checkpoint_seconds=0)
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


@pytest.fixture(scope="module")
def first_stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    train_until(200, ppo, folder, gamma=0.96, **PPO)
    return folder


@pytest.fixture
def stopped(first_stopped, tmp_path):
    """The checkpoint of a stopped run."""
    return shutil.copytree(first_stopped, tmp_path / "stopped") / "checkpoint.safetensors"


def test_a_full_disk_keeps_the_last_checkpoint(stopped):
    before = stopped.read_bytes()
    fsync = os.fsync

    def small_files_fit(descriptor):
        if os.fstat(descriptor).st_size >= len(before) - 1000:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with mock.patch("os.fsync", small_files_fit), pytest.raises(ValueError, match="No space left"):
        resume(ppo, stopped.parent)
    assert stopped.read_bytes() == before
    assert not list(stopped.parent.glob(".*.partial*"))
    assert resume(ppo, stopped.parent)["steps"] == 600


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.read_bytes()[:-9], "damaged"),
        (lambda path: path.with_name("policy.safetensors").read_bytes(), "not a checkpoint"),
        (lambda path: b"\x80\x04cos\nsystem\n.", "damaged"),
        (
            lambda _: safetensors.numpy.save({}, {"rlmanip_checkpoint": '{"format_version": 9}'}),
            "newer RLManip",
        ),
    ],
)
def test_unreadable_checkpoint_is_named_and_left_alone(spoil, message, stopped):
    content = spoil(stopped)
    stopped.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        resume(ppo, stopped.parent)
    assert stopped.read_bytes() == content


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--resume", "--gamma", "0.5"], "has --gamma 0.96, not 0.5"),
        ([], "already holds a run"),
    ],
)
def test_only_the_same_run_may_use_its_folder(flags, message, stopped):
    with pytest.raises(SystemExit, match=message):
        run_script("ppo_continuous", "--run-dir", stopped.parent, *flags)


def as_changed(stopped, folder, change):
    """A copy of the stopped run, whose record `change` has edited."""
    shutil.copytree(stopped.parent, folder)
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
    train(ppo, tmp_path, **PPO)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with mock.patch.object(ppo, "collect") as collect, pytest.raises(SystemExit) as stop:
        resume(ppo, tmp_path)
    assert stop.value.code == 0
    collect.assert_not_called()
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
    train_until(200, ppo, "run", **PPO)
    progress = tmp_path / "run/progress.json"
    progress.write_text(progress.read_text().replace('"RLManip/', '"sent_along:RLManip/'))
    with pytest.raises(SystemExit, match=r"--env-id sent_along:RLManip/FetchValve-v0$"):
        run_script("ppo_continuous", "--resume", "--run-dir", "run")
    assert not (tmp_path / "ran").exists()
    typed = "--env-id", "sent_along:RLManip/FetchValve-v0"
    run_script("ppo_continuous", "--resume", "--run-dir", "run", *typed)
    assert (tmp_path / "run/result.json").exists()


@dataclasses.dataclass
class BareArgs:
    env_id: str = "Pendulum-v1"
    env_kwargs: training.EnvKwargs = dataclasses.field(default_factory=dict)
    seed: int = 1
    run: training.RunFlags = dataclasses.field(default_factory=training.RunFlags)


def train_temperature(args):
    """Learns as SAC does its temperature, beside other kinds of part. Returns them."""
    training.start_torch(args.seed)
    envs = training.Monitor(gymnasium.make_vec(training.env_spec(args), 4))
    envs.reset(seed=0)
    log_alpha = torch.zeros((), requires_grad=True)
    pair = [torch.zeros(2, requires_grad=True)]
    optimizer = torch.optim.Adam([log_alpha, *pair], 0.1)
    counts = {"updates": 0}
    recent = collections.deque(maxlen=3)
    state = dict(log_alpha=log_alpha, pair=pair, optimizer=optimizer, counts=counts, recent=recent)
    with Run(args, torch.nn.Linear(3, 1), envs, 200, state) as run:
        while envs.steps < 200:
            envs.step(np.zeros((4, 1)))
            optimizer.zero_grad()
            (log_alpha + pair[0] - torch.randn(2)).square().sum().backward()
            optimizer.step()
            counts["updates"] += 1
            recent.append(log_alpha.item())
            run.end_iteration()
        run.finish()
    return log_alpha.item(), pair[0].tolist(), counts, list(recent)


def test_bare_tensors_and_containers_resume(tmp_path):
    script = types.SimpleNamespace(Args=BareArgs, train=train_temperature)
    flags = {"eval_episodes": 1, "evaluations": 1}
    whole = train(script, tmp_path / "whole", **flags)
    train_until(100, script, tmp_path / "broken", **flags)
    assert resume(script, tmp_path / "broken") == whole
    assert whole[2] == {"updates": 50}


@pytest.mark.parametrize(
    ("state", "message"), [({"alpha": 0.5}, "put it in a dict"), ({"envs": []}, "rename it")]
)
def test_part_that_cannot_be_kept_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        Run(BareArgs(), torch.nn.Linear(3, 1), state=state)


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
    train(ppo, tmp_path / "whole", **PPO)
    interrupt = mock.patch(
        "rlmanip.training.evaluator.evaluate",
        side_effect=lambda *_: signal.raise_signal(signal.SIGINT),
    )
    with interrupt, pytest.raises(SystemExit) as stop:
        train(ppo, tmp_path / "broken", **PPO)
    assert stop.value.code == 130
    resume(ppo, tmp_path / "broken")
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


def test_tensorboard_drops_what_was_logged_after_the_checkpoint(stopped):
    earlier = stopped.read_bytes()
    train_until(400, ppo, stopped.parent, resume=True)
    stopped.write_bytes(earlier)
    resume(ppo, stopped.parent)
    events = EventAccumulator(str(stopped.parent)).Reload().Tensors("losses/value_loss")
    assert [event.step for event in events] == [100, 200, 300, 400, 500, 600]


def test_checkpoint_is_as_readable_as_the_other_files(stopped):
    assert stopped.stat().st_mode == stopped.with_name("progress.json").stat().st_mode


def test_hint_is_quoted_for_the_systems_shell(monkeypatch):
    assert as_command(["--run-dir", "my runs"]) == "--run-dir 'my runs'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert as_command(["--run-dir", "my runs\\a"]) == '--run-dir "my runs\\a"'
