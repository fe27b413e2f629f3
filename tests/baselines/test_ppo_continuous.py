import json

import gymnasium
import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ppo_continuous as ppo
import rlmanip
from helpers import (
    ROOT,
    VALVE,
    as_words,
    make_args,
    play,
    python,
    run_script,
    train,
    train_and_look,
)
from rlmanip.training.evaluation import EVALUATION_SEED, training_seed

SCRIPT = ROOT / "baselines/ppo_continuous.py"
BRIEF = {"total_timesteps": 400, "num_envs": 4, "num_steps": 50, "eval_episodes": 4}
BRIEF_FLAGS = as_words(**BRIEF)
CLEANRL_TAGS = {
    *(f"charts/{tag}" for tag in ("episodic_return", "episodic_length", "learning_rate", "SPS")),
    *(f"losses/{tag}" for tag in ("value_loss", "policy_loss", "entropy", "explained_variance")),
    *(f"losses/{tag}" for tag in ("old_approx_kl", "approx_kl", "clipfrac")),
    "eval/episodic_return",
}


def test_advantages_match_a_hand_calculation():
    column = lambda *values: torch.tensor(values, dtype=torch.float64)[:, None]  # noqa: E731
    rollout = ppo.Rollout(
        None, None, column(1, 2, 3, 4), None, column(0, 0, 1, 0), column(0, 1, 0, 0)
    )
    advantage = ppo.estimate_advantages(rollout, column(1, 1, 1, 1), column(2, 4, 6, 8), 0.5, 0.5)
    # Errors: 1, 3 (bootstrapped at the time limit), 2 (terminal, so not), 7.
    assert advantage.flatten().tolist() == [1 + 0.25 * 3, 3, 2, 7]


def test_normalizer_equals_the_moments_of_all_its_data():
    normalizer, data = ppo.Normalizer(3, 1e-6), torch.randn(100, 3) * torch.arange(100)[:, None] + 5
    for batch in data.split([1, 30, 69]):
        normalizer.update(batch)
    torch.testing.assert_close(normalizer.mean, data.mean(0))
    torch.testing.assert_close(normalizer.std, data.std(0, correction=0))


@pytest.mark.parametrize(("ends", "value"), [(False, 1 / (1 - 0.8)), (True, 1)])
def test_value_looks_past_a_time_limit_but_not_past_an_end(ends, value, tmp_path):
    flags = BRIEF | {"total_timesteps": 8000, "gamma": 0.8, "learning_rate": 0.01, "evaluations": 1}
    flags |= {"env_id": "Treadmill-v0", "env_kwargs": {"ends": ends}}
    result, parts = train_and_look(ppo, tmp_path, **flags)
    agent = parts["agent"]
    assert agent.value(agent.normalize(torch.zeros(1, 1))).item() == pytest.approx(value, rel=0.03)
    assert (result["success_rate"], result["mean_return"]) == (None, 1 if ends else 3)


def test_script_fills_a_run_folder_whose_policy_gives_its_result(tmp_path):
    flags = "--env-kwargs", "reward_type=dense", "damping=0.3", "--capture-video", "--track"
    process = python(SCRIPT, *BRIEF_FLAGS, *flags, cwd=tmp_path, env={"WANDB_MODE": "offline"})
    assert process.returncode == 0, process.stderr
    defaults = make_args(ppo)
    aids = f"{defaults.curriculum} curriculum, {defaults.episode_steps}-step episodes"
    assert f"Aids: {aids}, goal-delta inputs." in process.stdout
    assert "Success rate" in process.stdout
    assert "100%" in process.stderr

    (folder,) = (tmp_path / "runs").iterdir()
    result = json.loads((folder / "result.json").read_text())
    assert (result["env_id"], result["seed"], result["steps"]) == (VALVE, 1, 400)
    assert [point["step"] for point in result["curve"]] == [200, 400]
    assert result["curve"][-1]["seconds"] == result["train_seconds"] > 0
    assert result["args"]["learning_rate"] == defaults.learning_rate
    assert result["versions"]["torch"].startswith(torch.__version__[:4])

    policy = rlmanip.load_policy(folder)
    assert policy.env_kwargs == result["env_kwargs"] == {"reward_type": "dense", "damping": 0.3}
    env, returns = gymnasium.make(policy.env_id, **policy.env_kwargs), np.zeros(20)
    for episode in range(20):
        observation, _ = env.reset(seed=EVALUATION_SEED + episode)
        for _ in range(50):
            observation, reward, *_ = env.step(policy(observation))
            returns[episode] += reward
    assert returns.mean() == pytest.approx(result["mean_return"])

    assert set(EventAccumulator(str(folder)).Reload().Tags()["scalars"]) >= CLEANRL_TAGS
    assert imageio.imread(folder / "learning_curve.png").std() > 0
    assert imageio.imread(folder / "videos/step-000000400.mp4").shape == (51, 480, 480, 3)
    (tracked,) = folder.glob("wandb/offline-run-*/*.wandb")
    assert b"losses/value_loss" in tracked.read_bytes()


def test_training_needs_no_opengl_and_loading_no_torch(tmp_path):
    (tmp_path / "OpenGL.py").write_text("raise SystemExit('OpenGL was imported')")
    (tmp_path / "own_envs.py").write_text(
        "import rlmanip; rlmanip.register('Own/Tap-v0', 'rlmanip.envs.tasks.valve:Valve')"
    )
    flags = "--env-id", "own_envs:Own/TapDense-v0", "--run-dir", "my run", "--no-cuda"
    process = python(SCRIPT, *BRIEF_FLAGS, *flags, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert process.returncode == 0, process.stderr
    program = (
        "import rlmanip, sys; rlmanip.load_policy('my run'); assert 'torch' not in sys.modules"
    )
    assert python("-c", program, cwd=tmp_path).returncode == 0


def test_a_seed_fixes_the_run(tmp_path):
    files = []
    for index, (seed, evaluations) in enumerate([(3, 1), (3, 2), (4, 1)]):
        folder = tmp_path / str(index)
        train(ppo, folder, seed=seed, evaluations=evaluations, **BRIEF)
        files.append((folder / "policy.safetensors").read_bytes())
    assert files[0] == files[1] != files[2]


def test_evaluation_seeds_are_never_trained_on():
    seeds = [
        0,
        1,
        2,
        18_999,
        19_000,
        2**32 - 1,
        *np.random.default_rng(0).integers(2**32, size=999),
    ]
    assert max(map(training_seed, seeds)) + 65_536 < EVALUATION_SEED
    assert training_seed(2) - training_seed(1) > 65_536


def test_learns_a_foreign_goal_env_with_another_reward(tmp_path):
    flags = {"total_timesteps": 10_000, "num_steps": 32, "reward": "dense", "clip_vloss": True}
    result = train(ppo, tmp_path, env_id="Point-v0", target_kl=0.1, **flags)
    assert result["success_rate"] > 0.9


def test_learns_to_reach(tmp_path):
    train(ppo, tmp_path, env_id="RLManip/FetchReach-v0", evaluations=1)
    envs = gymnasium.make_vec("RLManip/FetchReach-v0", 200)
    assert play(envs, rlmanip.load_policy(tmp_path))[2]["is_success"].mean() >= 0.98


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env-id RLManip/FetchValv-v0", "Did you mean RLManip/FetchValve-v0?"),
        ("--env-id fetchvalve-v0", "Did you mean RLManip/FetchValve-v0?"),
        ("--env-id RLManip/FetchPush", "Did you mean RLManip/FetchPush-v0?"),
        ("--env-id Pendulm-v1", "Did you mean Pendulum-v1?"),
        ("--env-id FetchPickAndPlace-v2", "Use RLManip/FetchPickAndPlace-v0"),
        ("--env-id nowhere:Env-v0", "cannot import"),
        ("--env-id CartPole-v1", "Use ppo_discrete.py"),
        ("--env-id Pendulum-v1 --reward dense", "needs a goal env"),
        ("--env-id Point-v0 --curriculum thesis", "needs an RLManip env"),
        ("--env-kwargs dampng=1", "Did you mean 'damping'?"),
        ("--num-envs 0", "--num-envs must be at least 1"),
        ("--gamma 1.5", "--gamma must be"),
        ("--num-envs 1 --num-steps 2", "--num-minibatches"),
    ],
)
def test_mistake_gets_one_message_and_leaves_no_folder(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        run_script("ppo_continuous", *flags.split())
    assert message in stop.value.code
    assert not list(tmp_path.iterdir())


def test_stock_id_that_cannot_be_built_names_the_cause_and_our_id(tmp_path):
    process = python(SCRIPT, "--env-id", "FetchPushDense-v4", cwd=tmp_path)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert "MuJoCo 3.12" in line
    assert "RLManip/FetchPushDense-v0" in line


def test_used_run_folder_is_not_overwritten(tmp_path):
    (tmp_path / "result.json").write_text("precious")
    with pytest.raises(ValueError, match="already holds a run"):
        train(ppo, tmp_path, **BRIEF)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "key", "least"),
    [
        (VALVE, "success_rate", 0.99),
        ("RLManip/FetchValveGrasped-v0", "success_rate", 0.99),
        ("RLManip/FetchPush-v0", "success_rate", 0.98),
        ("RLManip/FetchPickAndPlace-v0", "success_rate", 0.98),
        ("Pendulum-v1", "mean_return", -200),
        ("InvertedPendulum-v5", "mean_return", 950),
        ("Hopper-v5", "mean_return", 1500),
    ],
)
def test_default_flags_solve(env_id, key, least, tmp_path):
    assert train(ppo, tmp_path, env_id=env_id, seed=11)[key] >= least
