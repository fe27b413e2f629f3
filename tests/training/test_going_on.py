"""A finished run trains further, and a new run starts from a saved policy."""

import importlib
import json
import re
import shutil

import gymnasium
import numpy as np
import pytest

import ppo_continuous as ppo
import rlmanip
import sac_her
import td3_her
from helpers import PIXELS, ROOT, VALVE, make_args, resume, run_script, train, train_until
from rlmanip.errors import UsageError

REACH = "RLManip/FetchReach-v0"
SLIDE = "RLManip/FetchSlide-v0"
FEW = dict(total_timesteps=192, num_envs=4, evaluations=2, eval_episodes=1, hidden_size=8)
HER = dict(env_id="Point-v0", learning_starts=50, batch_size=16)
SCRIPTS = {
    "ppo_continuous": dict(num_steps=12, env_kwargs={"max_episode_steps": 10}),
    "ppo_discrete": dict(num_steps=12),
    "reinforce": {},
    "cacla": dict(env_id="Point-v0"),
    "cacla_predictive": {},
    "td3_her": HER,
    "sac_her": HER,
    "valve_vision": dict(
        env_id=PIXELS, env_kwargs=dict(image_size=8, max_episode_steps=2), channels=1, batch_size=4
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_finished_run_trains_further(name, tmp_path):
    script = importlib.import_module(name)
    first = train(script, tmp_path, **FEW | SCRIPTS[name])
    before = rlmanip.load_policy(tmp_path).graph
    with pytest.raises(UsageError, match="has --total-timesteps 192, not 100"):
        resume(script, tmp_path, total_timesteps=100)
    second = resume(script, tmp_path, total_timesteps=384)
    assert second["curve"][: len(first["curve"])] == first["curve"]
    steps = [point["step"] for point in second["curve"]]
    assert steps == sorted(set(steps))
    assert second["steps"] >= second["args"]["total_timesteps"] == 384
    assert second["train_seconds"] > first["train_seconds"]
    assert second["run_id"] == first["run_id"]
    assert json.loads((tmp_path / "result.json").read_text())["steps"] == second["steps"]
    assert rlmanip.load_policy(tmp_path).graph != before


def one_update(script):
    """Flags for a run that is as brief as it can be."""
    flags = dict(total_timesteps=16, num_envs=2, episode_steps=4, evaluations=8, eval_episodes=1)
    if script is ppo:
        return flags | dict(num_steps=4, num_minibatches=1, update_epochs=1)
    return flags | dict(learning_starts=8, batch_size=8)


def assert_starts_as(source, script, folder, **flags):
    """The run's first policy, before it has learned anything, acts as the source does."""
    policy = rlmanip.load_policy(source)
    flags |= one_update(script) | dict(env_id=policy.env_id, init_from=source)
    if script is ppo:
        flags |= dict(learning_rate=0, norm_obs=False)
    train_until(2, script, folder, **flags)
    observation, _ = gymnasium.make_vec(policy.env_id, 8).reset(seed=0)
    actions = rlmanip.load_policy(folder)(observation)
    np.testing.assert_allclose(actions, policy(observation), atol=1e-4)
    record = json.loads((folder / "progress.json").read_text())
    assert "a start from a trained policy" in record["aids"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(ROOT / "tests/release/0.1.0.zip", folder)
    return folder / "finished"


@pytest.mark.parametrize("script", [ppo, td3_her, sac_her], ids=["ppo", "td3", "sac"])
def test_run_starts_from_a_folder_or_a_file(script, tmp_path):
    source = tmp_path / "source"
    train(script, source, env_id=REACH, seed=2, **one_update(script) | {"evaluations": 1})
    assert_starts_as(source, script, tmp_path / "a")
    assert_starts_as(source / "policy.safetensors", script, tmp_path / "b")
    shutil.rmtree(source)
    assert resume(script, tmp_path / "a")["steps"] == 16


@pytest.mark.parametrize(("script", "source"), [(ppo, VALVE), (td3_her, SLIDE)])
def test_run_starts_from_a_shipped_policy(script, source, tmp_path):
    assert_starts_as(source, script, tmp_path)


@pytest.mark.parametrize(
    ("script", "name"), [(ppo, "ppo_continuous_pendulum"), (td3_her, "td3_her")]
)
def test_run_starts_from_one_of_the_release(script, name, release, tmp_path):
    saved = json.loads((release / name / "result.json").read_text())["args"]
    flags = {flag: saved[flag] for flag in ("num_layers", "hidden_size", "activation")}
    assert_starts_as(release / name, script, tmp_path, **flags)


def test_first_evaluation_is_about_as_good_as_the_sources(tmp_path):
    flags = dict(env_id=REACH, init_from=REACH, total_timesteps=40_000, evaluations=20)
    train_until(2000, ppo, tmp_path, eval_episodes=50, **flags)
    assert json.loads((tmp_path / "progress.json").read_text())["curve"][0]["success_rate"] > 0.9


@pytest.mark.parametrize(
    ("script", "source", "flags", "message"),
    [
        (ppo, REACH, {"hidden_size": 7}, "has the shape"),
        (ppo, REACH, {"activation": "tanh"}, "acts differently"),
        (ppo, REACH, {"num_layers": 5}, "has the shape"),
        (ppo, VALVE, {}, "reads inputs of shape"),
        (ppo, "nowhere", {}, "no policy file"),
        (td3_her, REACH, {}, "cannot start from"),
        (sac_her, SLIDE, {"env_id": SLIDE}, "has the shape"),
    ],
)
def test_wrong_network_is_refused_and_leaves_no_folder(script, source, flags, message, tmp_path):
    flags = one_update(script) | {"env_id": REACH, "init_from": source} | flags
    with pytest.raises(UsageError, match=message):
        train(script, tmp_path / "run", **flags)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("script", [ppo, td3_her, sac_her], ids=["ppo", "td3", "sac"])
def test_help_shows_the_values_in_force_for_the_typed_env(script, capsys):
    with pytest.raises(SystemExit):
        run_script(script.__name__, "--env-id", REACH, "--help")
    shown = re.search(r"--total-timesteps.*?default:\W*(\d+)", capsys.readouterr().out, re.DOTALL)
    assert int(shown[1]) == make_args(script, env_id=REACH).total_timesteps
    assert int(shown[1]) != script.Args().total_timesteps
