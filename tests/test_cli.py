import csv
import json
import shutil
import subprocess
import sys

import gymnasium
import imageio.v3 as imageio
import minari
import numpy as np
import pytest
from scipy import stats

import rlmanip
from helpers import ROOT, SPARSE_IDS, VALVE
from rlmanip.cli import main
from rlmanip.cli.score import wilson_interval
from rlmanip.experiment.comparison import bootstrap


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(line, *words):
        main([*line.split(), *words])
        return capsys.readouterr().out

    return command


def test_list_and_baseline(run):
    listing = run("list")
    assert all(env_id in listing for env_id in SPARSE_IDS)
    assert "| 150 " in next(line for line in listing.splitlines() if "MultiTurn" in line)
    for script in (ROOT / "baselines").glob("*.py"):
        assert run("baseline", script.name) == script.read_text(encoding="utf-8")


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (7, 20), (995, 1000), (50, 50)])
def test_interval_is_wilsons(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(expected, abs=1e-9)


def test_eval_counts_what_the_plain_env_gives(run):
    env, policy, wins = gymnasium.make(VALVE, tolerance=0.02), rlmanip.load_policy(VALVE), 0
    for seed in range(5, 35):
        observation, _ = env.reset(seed=seed)
        for _ in range(50):
            observation, *_, info = env.step(policy(observation))
        wins += info["is_success"]
    assert 0 < wins < 30
    assert f"({wins} of 30;" in run(
        f"eval {VALVE} --episodes 30 --seed 5 --env-kwargs tolerance=0.02"
    )


def test_eval_under_other_physics_in_another_env_and_of_an_expert(run):
    assert "(4 of 4;" in run(
        "eval RLManip/FetchReach-v0 --episodes 4 --env-kwargs physics=reference"
    )
    assert "(4 of 4;" in run(
        f"eval {VALVE} --episodes 4 --env-id RLManip/FetchValveGraspedDense-v0"
    )
    assert "(0 of 4;" in run(f"eval {VALVE} --expert --episodes 4 --env-kwargs friction_torque=900")


@pytest.mark.parametrize("name", ["-a clip.mp4", "films/a.GIF"])
def test_video(name, run, tmp_path):
    run(f"video {VALVE} --episodes 1 --env-kwargs width=64 height=48", f"--out={name}")
    frames = (
        imageio.imread(tmp_path / name, index=...)
        if "GIF" in name
        else imageio.imread(tmp_path / name)
    )
    assert frames.shape[1:3] == (48, 64)
    assert (frames[0] != frames[-1]).any()


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs a virtual display")
def test_play_opens_a_window():
    words = f"-m rlmanip play {VALVE} --episodes 1 --env-kwargs max_episode_steps=5".split()
    process = subprocess.run(["xvfb-run", "-a", sys.executable, *words], capture_output=True)
    assert process.returncode == 0, process.stderr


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


@pytest.mark.parametrize("source", [VALVE, "RLManip/FetchValvePixels-v0 --expert"])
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


def fake_run(folder, seed, scores, env_id="A-v0", steps=(10, 20, 30), **flags):
    curve = [
        {"step": step, "seconds": step / 10, "success_rate": score, "mean_return": -score}
        for step, score in zip(steps, scores, strict=True)
    ]
    args = {"seed": seed, "exp_name": "ppo", "env_kwargs": {}, "run_dir": str(folder), **flags}
    result = {"format_version": 1, "env_id": env_id, "seed": seed, "args": args, "curve": curve}
    folder.mkdir(parents=True)
    result |= curve[-1] | {"steps": steps[-1], "train_seconds": 3}
    (folder / "result.json").write_text(json.dumps(result))


def test_plot_groups_by_what_differs_and_averages_seeds(run, tmp_path):
    fake_run(tmp_path / "r/1", 1, [0, 0.4, 0.8], reward="dense", gamma=0.9)
    fake_run(tmp_path / "r/2", 2, [0.2, 1], steps=(10, 50), reward="dense", gamma=0.9)
    fake_run(tmp_path / "r/x/3", 1, [0, 0, 0.1], reward="sparse", gamma=0.5)
    fake_run(tmp_path / "r/4", 1, [1, 1, 1], env_id="B-v0", exp_name="=$x^$")
    assert "| A-v0 | reward dense  | 2    | success_rate | 0.9 " in run("plot r r/1 --out f/a.png")
    with (tmp_path / "f/a.csv").open() as file:
        rows = list(csv.DictReader(file))
    dense = [[float(row[key]) for key in ("steps", "mean", "low", "high")] for row in rows[:3]]
    np.testing.assert_allclose(dense, [[10, 0.1, 0, 0.2], [20, 0.4, 0.4, 0.4], [30, 0.7, 0.6, 0.8]])
    assert {row["group"] for row in rows} == {"reward dense", "reward sparse", "'=$x^$"}
    assert (tmp_path / "f/a.pdf").read_bytes().startswith(b"%PDF")
    assert imageio.imread(tmp_path / "f/a.png").std() > 0
    assert "| gamma 0.5 | 1    | mean_return" in run(
        "plot r --group-by gamma --x seconds --y return"
    )


def test_bootstrap_band_agrees_with_scipy():
    scores = np.random.default_rng(0).exponential(size=20)
    expected = stats.bootstrap([scores], np.mean, method="percentile", rng=0).confidence_interval
    assert bootstrap(scores)[1:] == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("baseline ppo", "one of the baselines: actor_critic"),
        ("eval nowhere", "no policy file at nowhere"),
        ("eval RLManip/FetchValv-v0", "Did you mean RLManip/FetchValve-v0"),
        ("eval RLManip/FetchValvePixels-v0", "add --expert"),
        ("eval Pendulum-v1", "no policy ships for Pendulum-v1"),
        ("eval runs/RLManip_FetchValve-v0__ppo__1__17", "no policy file at runs"),
        ("eval Pendulum-v1 --expert", "only RLManip tasks"),
        (f"eval {VALVE} --episodes 0", "--episodes must be at least"),
        (f"eval {VALVE} --env-id RLManip/FetchPush-v0", "reads inputs of shape"),
        (f"eval {VALVE} --env-kwargs physics=reference", "no stock counterpart"),
        (f"video {VALVE} --out a.avi", "must end in .mp4 or .gif"),
        (f"video {VALVE} --out .", "exists already"),
        (f"record {VALVE} --minari no_version", "needs an id like"),
        (
            f"record {VALVE} --successes-only --env-kwargs max_episode_steps=1",
            "in a row have failed",
        ),
        ("plot .", "no finished run"),
        ("plot missing", "no folder missing"),
        ("sweep --scripts sarsa --env-ids Taxi-v4 --flags gamma", "name=value"),
        ("sweep --scripts sarsa --env-ids Taxi-v4 --flags seed=1,2", "may not set seed"),
    ],
)
def test_mistake_gets_one_message_and_leaves_no_file(line, message, run, tmp_path):
    with pytest.raises(SystemExit, match=message):
        run(line)
    assert not list(tmp_path.iterdir())
